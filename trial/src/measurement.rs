use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::metrics::{Description, FAILED_SHARE};
use crate::{Facts, FaultRecord, Finding, Metric, Profile, Series, Warning, codes};

/// Ordered from best to worst.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Status {
    #[default]
    Ok,
    /// The instrument's fault.
    Invalid,
    /// The fault of the system under test.
    Failed,
}

/// Counts split two ways, such as outcomes (columns) by file size (rows).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Breakdown {
    pub columns: Vec<String>,
    pub rows: Vec<(String, Vec<u64>)>,
}

impl Breakdown {
    pub fn new(columns: Vec<String>, rows: Vec<(String, Vec<u64>)>) -> Self {
        Self { columns, rows }
    }
}

/// All that one trial yields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measurement {
    pub status: Status,
    /// Why the status is not `ok`.
    pub cause: Option<String>,
    pub metrics: BTreeMap<String, Metric>,
    pub series: BTreeMap<String, Series>,
    /// HdrHistogram's compressed V2 encoding, in base64.
    pub histograms: BTreeMap<String, String>,
    pub breakdowns: BTreeMap<String, Breakdown>,
    /// By the metric that each accounts for.
    pub profiles: BTreeMap<String, Profile>,
    /// Text kept as evidence, such as the end of a console.
    pub attachments: Facts,
    pub warnings: Vec<Warning>,
    pub findings: Vec<Finding>,
    /// The faults that the trial looked for, each by its code or as `CODE/CASE`.
    pub faults: BTreeMap<String, FaultRecord>,
    pub environment: Facts,
}

impl Measurement {
    /// Records a metric. One that has no finite value, such as 0/0, is absent rather than zero.
    pub fn record(&mut self, name: &str, metric: Metric) {
        if metric.value.is_finite() {
            self.metrics.insert(name.to_owned(), metric);
        }
    }

    /// A metric's value, or a fault's cost.
    pub fn value(&self, metric: &str) -> Option<f64> {
        let cost = || self.faults.get(metric.strip_prefix(FaultRecord::COST_PREFIX)?)?.cost();
        self.metrics.get(metric).map(|metric| metric.value).or_else(|| Some(cost()?.value))
    }

    /// Records one of the shared [`crate::metrics`].
    pub fn set(&mut self, metric: &Description, value: f64) {
        self.record(metric.name(), metric.with_value(value));
    }

    pub fn get(&self, metric: &Description) -> Option<f64> {
        self.value(metric.name())
    }

    /// The codes of all that is amiss with it, findings apart.
    pub fn doubts(&self) -> BTreeSet<&str> {
        let mut doubts: BTreeSet<_> = self.warnings.iter().map(|warning| &*warning.code).collect();
        doubts.extend(self.faults.values().flat_map(FaultRecord::doubts).map(|(code, ..)| code));
        if self.get(&FAILED_SHARE).is_some_and(|share| share > 0.0)
            && !doubts.contains(codes::NO_GOODPUT)
        {
            doubts.insert(codes::FAILED_REQUESTS);
        }
        doubts
    }

    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    pub fn add_finding(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// Gives every finding the command that makes it again.
    pub fn set_reproduce(&mut self, command: impl Fn(&Finding) -> String) {
        for finding in &mut self.findings {
            finding.reproduce = Some(command(finding));
        }
    }

    /// Changes each text that may quote the user or a program, attachments apart.
    pub(crate) fn reword(&mut self, change: impl Fn(&str) -> String) {
        let mut texts = Vec::from_iter(&mut self.cause);
        texts.extend(self.warnings.iter_mut().map(|warning| &mut warning.message));
        for finding in &mut self.findings {
            texts.extend([&mut finding.evidence].into_iter().chain(&mut finding.reproduce));
        }
        for record in self.faults.values_mut() {
            match record {
                FaultRecord::NotAssessed(reason) => texts.push(reason),
                FaultRecord::Assessed { open_under, .. } => {
                    texts.extend(open_under.iter_mut().map(|(_, reason)| reason));
                }
            }
        }
        texts.into_iter().for_each(|text| *text = change(text));
    }

    pub fn warn(&mut self, warning: Warning) {
        if warning.invalidates {
            self.worsen(Status::Invalid, &warning);
        }
        self.warnings.push(warning);
    }

    /// Adds a part that was measured elsewhere.
    pub fn absorb(&mut self, part: Self) {
        self.metrics.extend(part.metrics);
        self.series.extend(part.series);
        self.histograms.extend(part.histograms);
        self.breakdowns.extend(part.breakdowns);
        self.profiles.extend(part.profiles);
        self.attachments.extend(part.attachments);
        self.environment.extend(part.environment);
        self.warnings.extend(part.warnings);
        self.findings.extend(part.findings);
        part.faults.into_iter().for_each(|(fault, record)| self.add_fault(fault, record));
        self.worsen(part.status, part.cause.unwrap_or_default());
    }

    pub fn fail(&mut self, cause: impl fmt::Display) {
        self.worsen(Status::Failed, cause);
    }

    fn worsen(&mut self, status: Status, cause: impl fmt::Display) {
        if status > self.status {
            self.status = status;
            self.cause = Some(cause.to_string());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Better;

    #[test]
    fn a_failure_outranks_an_invalid_instrument_in_either_order() {
        let doubt = Warning::invalidating("lag", "late", "add threads");
        let mut measurement = Measurement::default();
        measurement.warn(doubt.clone());
        assert_eq!(measurement.status, Status::Invalid);
        measurement.fail("server died");
        measurement.warn(doubt);
        assert_eq!(measurement.status, Status::Failed);
        assert_eq!(measurement.cause.as_deref(), Some("server died"));
    }

    #[test]
    fn a_metric_without_a_value_is_absent() {
        let mut measurement = Measurement::default();
        measurement.record("ratio", Metric::headline(f64::NAN, "", Better::Lower));
        assert_eq!(measurement.value("ratio"), None);
    }
}
