use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::iter::Sum;

use serde::Serialize;
use trial::environment::CLOCK;
use trial::metrics::{self, INVALID_ATTEMPTS, Role};
use trial::units::Share;
use trial::{Benchmark, Better, Error, Facts, Finding, Measurement, Metric, Result, Status};

use crate::wording::counted;
use crate::{Estimate, RunId, unit};

/// One label's trials in one run.
#[derive(Clone, Debug, Default)]
pub struct Results {
    pub label: String,
    pub run: RunId,
    /// Sorted by [`Results::order`].
    pub(crate) benchmarks: Vec<Repeats>,
    pub(crate) is_unfinished: bool,
    /// Whether coldserve ran the trials, and so interleaved them with the rest of the run's.
    pub(crate) is_measured: bool,
    /// Whether the run judged its trials after each round, and stopped once it was sure.
    pub(crate) stops_early: bool,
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
pub struct Counts {
    pub valid: usize,
    pub invalid: usize,
    pub failed: usize,
    /// Invalid attempts that were tried again. They are no trials, and no part of the total.
    #[serde(skip)]
    pub repeated: usize,
}

/// The smallest change that matters, unless the user gives another.
pub const THRESHOLD: Share = Share(0.05);
/// Counts repeat within 0.2%, and kernels mostly get slower in steps of a percent or less.
pub const INSTRUCTIONS_THRESHOLD: Share = Share(0.005);

impl Results {
    /// A guest's counts have a threshold of their own where no other metric, such as a disk's, is judged with them.
    pub(crate) fn usual_threshold(&self, environment: &Facts) -> Share {
        let metrics = self.benchmarks.iter().flat_map(|repeats| repeats.metrics().into_values());
        let is_count = metrics
            .filter(|metric| metric.headline)
            .map(|metric| metrics::counts_instructions(&metric.unit));
        if environment.contains_key(CLOCK) && is_count.min() == Some(true) {
            INSTRUCTIONS_THRESHOLD
        } else {
            THRESHOLD
        }
    }

    pub(crate) fn counts_instructions(&self) -> bool {
        self.benchmarks.iter().any(Repeats::counts_instructions)
    }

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

    /// Whether the valid trials of some benchmark all got no work done.
    pub fn served_nothing(&self) -> bool {
        self.benchmarks.iter().any(Repeats::served_nothing)
    }

    /// The trials that failed by a kill for lack of memory, in sweeps that have valid trials too.
    pub fn killed_for_memory(&self) -> usize {
        let is_killed = |Repeat { measurement, .. }: &&Repeat| {
            measurement.status == Status::Failed && measurement.get(&metrics::OOM_KILLS) > Some(0.0)
        };
        let worked =
            self.sweeps().filter(|points| points.iter().any(|point| point.counts().valid > 0));
        worked.flatten().flat_map(|point| &point.trials).filter(is_killed).count()
    }

    /// For a run that has all its trials, and is kept open until they have been judged.
    pub fn into_finished(self) -> Self {
        Self { is_unfinished: false, ..self }
    }

    /// Without its other benchmarks.
    pub fn only(mut self, benchmark: &Benchmark) -> Self {
        self.benchmarks.retain(|repeats| repeats.benchmark == *benchmark);
        self
    }

    /// Lets a metric decide verdicts. `p99` stands for `latency_p99_us`.
    pub fn make_headline(all: &mut [Self], metric: &str) -> Result<()> {
        let name = metrics::full_name(metric);
        let trials = all
            .iter_mut()
            .flat_map(|results| &mut results.benchmarks)
            .flat_map(|repeats| &mut repeats.trials);
        let samples: Vec<_> =
            trials.filter_map(|trial| trial.measurement.metrics.get_mut(&name)).collect();
        if samples.is_empty() {
            return Err(Error::input(format!(
                "no trial has the metric {name:?}; `coldserve export` shows those that they have"
            )));
        }
        for sample in samples {
            if sample.better == Better::None {
                return Err(Error::input(format!(
                    "{name} has no better direction, so it cannot decide a verdict; choose another metric"
                )));
            }
            sample.headline = true;
        }
        Ok(())
    }

    /// The same results, with each metric in the first unit that any has for it, where it converts.
    pub(crate) fn in_like_units<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<Cow<'a, Self>> {
        let mut units = BTreeMap::<(&Benchmark, &str), &str>::new();
        let converted = |results: &'a Self| {
            let mut like = Cow::Borrowed(results);
            for (place, repeats) in results.benchmarks.iter().enumerate() {
                for (name, metric) in repeats.metrics() {
                    let to = *units.entry((&repeats.benchmark, name)).or_insert(&metric.unit);
                    let ratio =
                        (to != metric.unit).then(|| unit::ratio_for(name, &metric.unit, to));
                    let Some(Some(ratio)) = ratio else { continue };
                    for trial in &mut like.to_mut().benchmarks[place].trials {
                        if let Some(sample) = trial.measurement.metrics.get_mut(name) {
                            (sample.value, sample.unit) = (sample.value * ratio, to.into());
                        }
                    }
                }
            }
            like
        };
        all.into_iter().map(converted).collect()
    }

    /// What valid trials found about the system, each once.
    pub fn found(&self) -> Vec<&Finding> {
        let mut seen = BTreeSet::new();
        let trials = self.benchmarks.iter().flat_map(Repeats::valid);
        let findings = trials.flat_map(|trial| trial.measurement.findings());
        findings.filter(|found| seen.insert((&found.code, &found.about))).collect()
    }

    pub(crate) fn get(&self, benchmark: &Benchmark) -> Option<&Repeats> {
        let place =
            self.benchmarks.binary_search_by(|repeats| Self::order(&repeats.benchmark, benchmark));
        place.ok().map(|place| &self.benchmarks[place])
    }

    /// The points of each sweep. A benchmark without a rate is a sweep of one.
    pub(crate) fn sweeps(&self) -> impl Iterator<Item = &[Repeats]> {
        self.benchmarks.chunk_by(|a, b| a.benchmark.sweep() == b.benchmark.sweep())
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
    pub(crate) fn counts_instructions(&self) -> bool {
        self.metrics().values().any(|metric| metrics::counts_instructions(&metric.unit))
    }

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
        if !self.costs_hold() {
            metrics.retain(|name, _| !Role::Cost.is_of(name));
        }
        metrics
    }

    /// It takes every trial, because the cost of the better ones alone would flatter.
    pub(crate) fn costs_hold(&self) -> bool {
        self.valid().all(|trial| metrics::costs_hold(&trial.measurement))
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
        let attempts =
            self.trials.iter().filter_map(|trial| trial.measurement.get(&INVALID_ATTEMPTS));
        Counts {
            repeated: attempts.sum::<f64>() as usize,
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
            repeated: sum.repeated.saturating_add(part.repeated),
        })
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} valid, {} invalid, {} failed", self.valid, self.invalid, self.failed)?;
        match self.repeated {
            0 => Ok(()),
            count => write!(f, ", after {}", counted(count, "invalid attempt")),
        }
    }
}
