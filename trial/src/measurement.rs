use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::metrics::{Description, FAILED_SHARE};
use crate::{Facts, Finding, Metric, Series, Warning, codes};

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
    /// Text kept as evidence, such as the end of a console.
    pub attachments: Facts,
    /// Doubts, and a copy of each finding for readers of format 1.
    pub warnings: Vec<Warning>,
    findings: Vec<Finding>,
    pub environment: Facts,
}

impl Measurement {
    /// Records a metric. One that has no finite value, such as 0/0, is absent rather than zero.
    pub fn record(&mut self, name: &str, metric: Metric) {
        if metric.value.is_finite() {
            self.metrics.insert(name.to_owned(), metric);
        }
    }

    pub fn value(&self, metric: &str) -> Option<f64> {
        self.metrics.get(metric).map(|metric| metric.value)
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
        let warnings = self.warnings.iter().filter(|warning| !warning.is_finding());
        let mut doubts: BTreeSet<_> = warnings.map(|warning| warning.code.as_str()).collect();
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
        self.warnings.push(finding.to_warning());
        self.findings.push(finding);
    }

    /// Gives every finding the command that makes it again.
    pub fn set_reproduce(&mut self, command: impl Fn(&Finding) -> String) {
        self.warnings.retain(|warning| !warning.is_finding());
        for mut finding in std::mem::take(&mut self.findings) {
            finding.reproduce = Some(command(&finding));
            self.add_finding(finding);
        }
    }

    /// Changes the texts of its warnings and findings that may quote the user or a program.
    pub(crate) fn reword(&mut self, change: impl Fn(&str) -> String) {
        for warning in &mut self.warnings {
            (warning.message, warning.reproduce) =
                (change(&warning.message), warning.reproduce.as_deref().map(&change));
        }
        self.findings = self.warnings.iter().filter_map(Finding::from_warning).collect();
    }

    pub fn warn(&mut self, warning: Warning) {
        self.findings.extend(Finding::from_warning(&warning));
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
        self.attachments.extend(part.attachments);
        self.environment.extend(part.environment);
        self.warnings.extend(part.warnings);
        self.findings.extend(part.findings);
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
