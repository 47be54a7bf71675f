//! The vocabulary that every part of coldserve shares.
//!
//! A [`Trial`] is one measurement from a known state. Every kind of benchmark yields trials, so
//! storing, comparing and reporting are written once and know no kind of benchmark.

mod assessment;
pub mod codes;
pub mod emulation;
pub mod environment;
mod error;
mod finding;
mod measurement;
mod metric;
pub mod metrics;
mod profile;
pub mod redact;
mod shortfall;
mod understood;
pub mod units;
mod version;
mod warning;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use assessment::{Assessment, FaultRecord, State};
pub use error::{Context, Error, ErrorKind, Result};
pub use finding::Finding;
pub use measurement::{Breakdown, Measurement, Status};
pub use metric::{Better, Metric, Series};
pub use profile::Profile;
pub use shortfall::Shortfall;
pub use understood::{Layout, LeftOut, Understood};
pub use version::version_order;
pub use warning::Warning;

/// Named facts, in a stable order: a benchmark's parameters, a fingerprint, an environment.
pub type Facts = BTreeMap<String, String>;

/// What ran. Trials pool only when both the name and the parameters are equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Benchmark {
    /// For people, such as `web/event/sendfile-blocking/4000`. Code reads `parameters`.
    pub name: String,
    pub parameters: Facts,
}

impl Benchmark {
    /// The parameter that a sweep varies: requests offered a second.
    pub const RATE: &str = "rate";

    /// A command among the parameters is redacted, there and in the name.
    pub fn new(name: impl Into<String>, mut parameters: Facts) -> Self {
        Self { name: redact::facts_and_name(&mut parameters, name.into()), parameters }
    }

    /// A benchmark's name as text shows it. One that ends in the mean rate of some steps keeps
    /// every digit in the store and in JSON, because stored trials are known by it.
    pub fn shown(name: &str) -> String {
        let rounded = name.rsplit_once('/').and_then(|(stem, last)| {
            let rate =
                last.parse().ok().map(units::Rate).filter(|rate| rate.to_string() == last)?;
            Some(format!("{stem}/{}", rate.shown()))
        });
        rounded.unwrap_or_else(|| name.to_owned())
    }

    pub fn rate(&self) -> Option<f64> {
        self.parameters.get(Self::RATE)?.parse().ok()
    }

    /// This benchmark without its rate, which is what the points of one sweep have in common.
    pub fn sweep(&self) -> Benchmark {
        let mut sweep = self.clone();
        if self.rate().is_some()
            && let Some(rate) = sweep.parameters.remove(Self::RATE)
            && let Some(stem) = self.name.strip_suffix(&format!("/{rate}"))
        {
            sweep.name = stem.to_owned();
        }
        sweep
    }
}

/// One measurement and its key within a run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trial {
    pub label: String,
    pub benchmark: Benchmark,
    /// Counts from 1.
    pub repeat: u32,
    pub measurement: Measurement,
}

impl Trial {
    /// With nothing measured yet.
    pub fn new(label: impl Into<String>, benchmark: Benchmark, repeat: u32) -> Self {
        Self { label: label.into(), benchmark, repeat, measurement: Measurement::default() }
    }
}
