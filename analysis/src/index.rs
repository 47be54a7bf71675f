//! One figure for a label: how it does against a baseline over all headline metrics.

use trial::metrics::Role;
use trial::{Better, FaultRecord, Metric};

use crate::results::Repeats;
use crate::stats::mean;
use crate::{Estimate, Results};

/// A benchmark that varies by this much has half the weight of one that never does. Much steadier
/// ones weigh alike, or a rate far below saturation would outweigh the rate that shows capacity.
const HALVING_NOISE: f64 = 0.07;
const LEAST_NOISE: f64 = 0.01;

/// The weighted geometric mean of ratios to a baseline, turned so that above 1 is better.
///
/// Every label is weighed alike, or their indexes could not be set side by side.
pub(crate) struct Index<'a> {
    parts: Vec<Part<'a>>,
}

/// One of the baseline's benchmarks. Its metrics share its weight equally.
struct Part<'a> {
    baseline: &'a Repeats,
    metrics: Vec<(&'a str, &'a Metric)>,
    weight: f64,
}

impl<'a> Index<'a> {
    pub(crate) fn new(
        baseline: &'a Results,
        others: impl IntoIterator<Item = &'a Results>,
    ) -> Self {
        let all: Vec<_> = [baseline].into_iter().chain(others).collect();
        let does_work =
            |repeats: &Repeats| repeats.metrics().into_keys().any(|name| Role::Work.is_of(name));
        let has_web_trials = baseline.benchmarks.iter().any(does_work);
        // A probe shows a fault at its worst. The web trials show what it costs.
        let is_probe = |repeats: &Repeats| {
            // An imported probe has its costs only as metrics.
            repeats.valid().any(|trial| !trial.measurement.faults.is_empty())
                || repeats.metrics().keys().any(|name| name.starts_with(FaultRecord::COST_PREFIX))
        };
        let counts =
            |repeats: &&Repeats| !has_web_trials || !is_probe(repeats) || does_work(repeats);
        let parts = baseline
            .benchmarks
            .iter()
            .filter(counts)
            .filter_map(|repeats| Part::new(repeats, &all));
        Self { parts: parts.collect() }
    }

    /// `None` if any part has no ratio: leaving out the worst outcome of all would flatter the label.
    pub(crate) fn of(&self, results: &Results) -> Option<f64> {
        let term = |part: &Part| {
            Some(part.weight * part.log_ratio(results.get(&part.baseline.benchmark)?)?)
        };
        let weighted: f64 = self.parts.iter().map(term).sum::<Option<_>>()?;
        let weights: f64 = self.parts.iter().map(|part| part.weight).sum();
        Some((weighted / weights).exp()).filter(|index| index.is_finite())
    }
}

impl<'a> Part<'a> {
    fn new(baseline: &'a Repeats, all: &[&Results]) -> Option<Self> {
        let counts = |&(name, metric): &(&str, &Metric)| {
            metric.headline
                && metric.better != Better::None
                && !Role::Cost.is_of(name)
                && estimate(baseline, name, metric).is_some()
        };
        let metrics: Vec<_> = baseline.metrics().into_iter().filter(counts).collect();
        let variation = |repeats: &Repeats| {
            let each =
                metrics.iter().filter_map(|(name, metric)| estimate(repeats, name, metric)?.cv);
            Some(mean(&each.collect::<Vec<_>>())).filter(|variation| variation.is_finite())
        };
        let mut noise: Vec<f64> =
            all.iter().filter_map(|results| variation(results.get(&baseline.benchmark)?)).collect();
        noise.sort_by(f64::total_cmp);
        // The lower median, so that a label cannot hide a loss by also repeating badly.
        let noise = noise.get(noise.len().saturating_sub(1) / 2).unwrap_or(&HALVING_NOISE);
        let weight = 1.0 / (1.0 + (noise.max(LEAST_NOISE) / HALVING_NOISE).powi(2));
        (!metrics.is_empty()).then_some(Self { baseline, metrics, weight })
    }

    fn log_ratio(&self, repeats: &Repeats) -> Option<f64> {
        let (theirs, doubts) =
            (repeats.metrics(), [self.baseline, repeats].map(Repeats::doubts).concat());
        let log_ratio = |&(name, metric): &(&str, &Metric)| {
            let holds = theirs.get(name)?.means_the_same_as(metric)
                && !doubts.iter().any(|doubt| doubt.voids(name));
            let [a, b] =
                [self.baseline, repeats].map(|side| estimate(side, name, metric).filter(|_| holds));
            Some(
                (b?.mean / a?.mean).ln() * if metric.better == Better::Higher { 1.0 } else { -1.0 },
            )
        };
        Some(mean(&self.metrics.iter().map(log_ratio).collect::<Option<Vec<_>>>()?))
    }
}

/// `None` unless it is above zero. A share may rightly be zero, so it counts from one: all against
/// none is a ratio of two.
fn estimate(repeats: &Repeats, name: &str, metric: &Metric) -> Option<Estimate> {
    let origin = if metric.unit == "share" || name.ends_with("_share") { 1.0 } else { 0.0 };
    let values: Vec<f64> = repeats.values(name).into_iter().map(|value| origin + value).collect();
    Estimate::of(&values).filter(|estimate| estimate.mean > 0.0)
}
