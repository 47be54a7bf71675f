use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::iter::Sum;

use serde::Serialize;
use trial::units::Share;
use trial::{Benchmark, Finding, Measurement, Metric, Status, Warning};

use crate::{Estimate, RunId};

/// One label's trials in one run.
#[derive(Clone, Debug, Default)]
pub struct Results {
    pub label: String,
    pub run: RunId,
    /// Sorted by [`Results::order`].
    pub(crate) benchmarks: Vec<Repeats>,
}

/// The trials of one benchmark: the unit that statistics are taken over.
#[derive(Clone, Debug, Default)]
pub(crate) struct Repeats {
    pub(crate) benchmark: Benchmark,
    pub(crate) trials: Vec<Repeat>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Repeat {
    pub(crate) id: i64,
    pub(crate) number: u32,
    pub(crate) measurement: Measurement,
}

/// How many trials had each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    pub valid: usize,
    pub invalid: usize,
    pub failed: usize,
}

impl Results {
    pub fn has(&self, benchmark: &Benchmark, repeat: u32) -> bool {
        self.measurement(benchmark, repeat).is_some()
    }

    /// Without its series and its environment.
    pub fn measurement(&self, benchmark: &Benchmark, repeat: u32) -> Option<&Measurement> {
        let trial = self.get(benchmark)?.trials.iter().find(|trial| trial.number == repeat)?;
        Some(&trial.measurement)
    }

    pub fn counts(&self) -> Counts {
        self.benchmarks.iter().map(Repeats::counts).sum()
    }

    /// What valid trials found about the system, each once.
    pub fn found(&self) -> Vec<&Finding> {
        let mut seen = BTreeSet::new();
        let trials = self.benchmarks.iter().flat_map(Repeats::valid);
        let findings = trials.flat_map(|trial| trial.measurement.findings());
        findings.filter(|found| seen.insert((&found.code, &found.about))).collect()
    }

    /// The same as [`Self::found`], in the form of warnings.
    pub fn findings(&self) -> Vec<&Warning> {
        let mut seen = BTreeSet::new();
        let warnings = self
            .benchmarks
            .iter()
            .flat_map(Repeats::valid)
            .flat_map(|trial| &trial.measurement.warnings);
        warnings
            .filter(|found| found.is_finding() && seen.insert((&found.code, &found.about)))
            .collect()
    }

    pub(crate) fn get(&self, benchmark: &Benchmark) -> Option<&Repeats> {
        let place =
            self.benchmarks.binary_search_by(|repeats| Self::order(&repeats.benchmark, benchmark));
        place.ok().map(|place| &self.benchmarks[place])
    }

    /// Sweep by sweep, each in order of rate.
    pub(crate) fn order(a: &Benchmark, b: &Benchmark) -> Ordering {
        match (a.rate(), b.rate()) {
            (None, None) => a.cmp(b),
            (rate_a, rate_b) => {
                let by_rate = rate_a
                    .unwrap_or(f64::NEG_INFINITY)
                    .total_cmp(&rate_b.unwrap_or(f64::NEG_INFINITY));
                a.sweep().cmp(&b.sweep()).then(by_rate).then_with(|| a.cmp(b))
            }
        }
    }

    pub(crate) fn in_common_with<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a Repeats, &'a Repeats)> {
        self.benchmarks.iter().filter_map(|own| Some((own, other.get(&own.benchmark)?)))
    }

    /// Whether more repeats are needed to know each headline metric's mean to within `precision`.
    pub fn is_imprecise(&self, benchmark: &Benchmark, precision: Share) -> bool {
        self.get(benchmark).is_some_and(|repeats| repeats.is_imprecise(precision))
    }
}

impl Repeats {
    pub(crate) fn valid(&self) -> impl Iterator<Item = &Repeat> {
        self.trials.iter().filter(|trial| trial.measurement.status == Status::Ok)
    }

    /// The metric's value in each valid trial that has it.
    pub(crate) fn values(&self, metric: &str) -> Vec<f64> {
        self.valid().filter_map(|trial| trial.measurement.value(metric)).collect()
    }

    /// Each metric of any valid trial, with one sample to tell its unit and direction.
    pub(crate) fn metrics(&self) -> BTreeMap<&str, &Metric> {
        let mut metrics = BTreeMap::new();
        for (name, metric) in self.valid().flat_map(|trial| &trial.measurement.metrics) {
            metrics.entry(name.as_str()).or_insert(metric);
        }
        metrics
    }

    /// With no valid trial there is no metric, and repeating a failure would not make one.
    pub(crate) fn is_imprecise(&self, precision: Share) -> bool {
        let is_precise = |estimate: Estimate| {
            estimate.reach().is_some_and(|reach| reach <= precision.0 * estimate.mean.abs())
        };
        self.metrics().into_iter().any(|(name, metric)| {
            metric.headline && !Estimate::of(&self.values(name)).is_some_and(is_precise)
        })
    }

    pub(crate) fn counts(&self) -> Counts {
        let count =
            |status| self.trials.iter().filter(|trial| trial.measurement.status == status).count();
        Counts {
            valid: count(Status::Ok),
            invalid: count(Status::Invalid),
            failed: count(Status::Failed),
        }
    }
}

impl Counts {
    pub fn total(self) -> usize {
        self.valid + self.invalid + self.failed
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, part| Self {
            valid: sum.valid + part.valid,
            invalid: sum.invalid + part.invalid,
            failed: sum.failed + part.failed,
        })
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} valid, {} invalid, {} failed", self.valid, self.invalid, self.failed)
    }
}
