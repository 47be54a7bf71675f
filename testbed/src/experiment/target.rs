//! The `[[target]]` tables.

use std::fmt;
use std::num::NonZeroU32;

use analysis::Label;
use serde::{Deserialize, Serialize};
use trial::units::{Bandwidth, Size};
use trial::{Error, Result};

/// Kernels round a limit down to whole pages, and one of no pages can mean no limit.
const LEAST_MEMORY: Size = Size(64 << 10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    #[default]
    Local,
}

/// One flat table for every kind, because serde loses the position of an error in a tagged enum.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TargetSettings {
    pub(crate) kind: Kind,
    pub(crate) label: Option<String>,
    pub(crate) memory: Option<Size>,
    #[serde(default)]
    pub(crate) disk: Disk,
    /// Whether a trial without evictions is invalid. By default it is, if memory is limited.
    pub(crate) pressure: Option<bool>,
}

impl TargetSettings {
    pub(super) fn check(&self) -> Result<()> {
        self.label.as_deref().map(Label::check_name).transpose()?;
        if let Some(memory) = self.memory.filter(|&memory| memory < LEAST_MEMORY) {
            return Err(Error::input(format!(
                "{memory} of memory is too little; give a unit, as in \"128MiB\""
            )));
        }
        Ok(())
    }
}

/// A throttle on reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Disk {
    pub(crate) iops: Option<NonZeroU32>,
    pub(crate) bandwidth: Option<Bandwidth>,
}

impl Disk {
    pub(crate) fn is_throttled(self) -> bool {
        self != Self::default()
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.iops, self.bandwidth) {
            (None, None) => f.write_str("unthrottled"),
            (Some(iops), None) => write!(f, "{iops} IOPS"),
            (None, Some(bandwidth)) => write!(f, "{bandwidth}"),
            (Some(iops), Some(bandwidth)) => write!(f, "{iops} IOPS, {bandwidth}"),
        }
    }
}
