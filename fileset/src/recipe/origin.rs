//! What a recipe remembers of the log or table that its files came from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trial::units::Size;

/// How the lines of a log or a table fared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lines {
    /// Those skipped are among them, and empty ones are not.
    pub read: u64,
    /// By reason: how many, and the number of the first.
    pub skipped: BTreeMap<String, (u64, u64)>,
}

impl Lines {
    /// A sentence for each reason for which lines were skipped.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.skipped.iter().map(|(reason, (count, first))| {
            format!("skipped {count}, from line {first} on: {reason}")
        })
    }
}

/// How a set's files were taken from a log. Its recipe keeps this, so that a replay takes the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Selection {
    pub(crate) format: Option<String>,
    pub(crate) keeps_query: bool,
    /// Whether a query never makes another file, whatever the sizes say.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) drops_query: bool,
    /// The share of the files that are kept, chosen by the hashes of their names.
    pub(crate) sample: Option<f64>,
    pub(crate) largest: Option<Size>,
    /// Stored sets may be from before sizes were estimated and files told apart by their queries.
    #[serde(skip)]
    pub(crate) takes_lines_as_they_are: bool,
    /// Format 1 named a file by its target as it was logged, and knew no hosts.
    #[serde(skip)]
    pub(crate) is_of_format_1: bool,
}
