use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::{Benchmark, Facts, codes};

/// A fault of the system under test, shown by a count and a contrast.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// Stable, for scripts: `small-file-eviction`.
    pub code: String,
    /// The conditions under which it shows, such as a send method.
    pub about: Facts,
    pub evidence: String,
    pub workaround: String,
    /// A command that makes the finding again.
    pub reproduce: Option<String>,
    /// The count over its control's.
    pub cost: Option<f64>,
    /// Which servers and settings suffer.
    pub hits: Option<String>,
    /// The kernel function that is suspected.
    pub look_at: Option<String>,
}

impl Finding {
    /// The key of `about` that names a server's send method.
    pub const SEND: &str = "send";
    /// The key of `about` that tells whether descriptors are `kept` or `reopened`.
    pub const DESCRIPTOR: &str = "descriptor";
    /// The key of `about` that names one of a scenario's cases.
    pub const CASE: &str = "case";
    /// The value of `about` that every server meets.
    pub const ANY: &str = "any";

    pub fn new(code: &str, about: Facts, evidence: impl Display, workaround: impl Display) -> Self {
        Self {
            code: code.to_owned(),
            about,
            evidence: evidence.to_string(),
            workaround: workaround.to_string(),
            reproduce: None,
            cost: None,
            hits: None,
            look_at: None,
        }
    }

    /// The name that this finding is assessed under.
    pub fn fault(&self) -> String {
        Self::fault_name(&self.code, self.about.get(Self::CASE).map(String::as_str))
    }

    pub fn fault_name(code: &str, case: Option<&str>) -> String {
        case.map_or(code.to_owned(), |case| format!("{code}/{case}"))
    }

    /// Whether it shows under that condition, such as `send` being `mmap`.
    pub fn shows_under(&self, key: &str, value: &str) -> bool {
        self.about.get(key).is_some_and(|own| own == value || own == Self::ANY)
    }

    /// Whether both name one fault under the same conditions, whatever their counts.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.code == other.code && self.about == other.about
    }

    /// Whether a web trial with these parameters does what brings the fault about, however it sends.
    pub fn is_provoked_by(&self, parameters: &Facts) -> bool {
        let advises = |advice: &str| parameters.get("advice").is_some_and(|own| own == advice);
        match &*self.code {
            "advice-hides-use" => advises("random"),
            "noreuse-protects-nothing" => advises("noreuse"),
            "willneed-cut-short" => advises("willneed"),
            "slow-to-adapt" => parameters.contains_key("drift"),
            "hot-set-lost-to-scan" | "vnode-limit-drops-small-files" | codes::WORSE_THAN_LRU => {
                true
            }
            code if codes::CACHE_PROBE_FINDINGS.contains(&code) => true,
            // Any other must say which servers it is about.
            _ => self.about.iter().any(|(key, value)| key != Self::CASE && value != Self::ANY),
        }
    }

    /// Whether a benchmark with these parameters meets the finding's conditions.
    pub fn applies_to(&self, parameters: &Facts) -> bool {
        self.is_provoked_by(parameters)
            && self.about.iter().all(|(key, value)| match key.as_str() {
                Self::CASE => true,
                _ if value == Self::ANY => parameters.contains_key(Benchmark::RATE),
                // A server that does not say whether it keeps descriptors might do either.
                Self::DESCRIPTOR => parameters
                    .get("open_files")
                    .is_none_or(|kept| (kept != "0") == (value == "kept")),
                _ => parameters.get(key) == Some(value),
            })
    }
}
