//! Do identical runs agree?

mod shape;
mod text;

use serde::Serialize;
use trial::Result;
use trial::metrics::Role;
use trial::units::{Share, figure};

use crate::counters::{self, Correlation};
use crate::results::Repeats;
use crate::stats::chance_of_less_scatter;
use crate::wording::{listed, signed_percent};
use crate::{Counts, Estimate, FAILED_TRIALS, Results, RunId, Store};

const FEWEST_TO_JUDGE: usize = 3;
/// How sure it must be that the variation is above the threshold, or below it.
const CONFIDENCE: f64 = 0.9;
/// The chance of calling any settled trial of a label unsettled.
const DRIFT_LEVEL: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Stability {
    Stable,
    Unstable,
    Inconclusive,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CheckResult {
    pub benchmark: String,
    pub metric: String,
    pub verdict: Stability,
    /// Why it is unstable.
    pub reasons: Vec<String>,
    pub too_few_trials: bool,
    pub estimate: Option<Estimate>,
    pub trials: Counts,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The verdict, in words.
    pub summary: String,
    pub label: String,
    pub run: RunId,
    pub trials: Counts,
    /// The most variation between repeats that is still stable.
    pub threshold: f64,
    pub results: Vec<CheckResult>,
    pub correlations: Vec<Correlation>,
}

impl Check {
    pub fn new(store: &Store, results: &Results, threshold: Share) -> Result<Self> {
        let mut check = Self {
            summary: String::new(),
            label: results.label.clone(),
            run: results.run,
            trials: results.counts(),
            threshold: threshold.0,
            results: Vec::new(),
            correlations: results.benchmarks.iter().flat_map(counters::correlations).collect(),
        };
        for repeats in &results.benchmarks {
            let drifts =
                drifts(store, repeats, threshold.0, DRIFT_LEVEL / check.trials.valid as f64)?;
            check.results.extend(judge(repeats, &drifts, threshold.0));
        }
        check.summary = check.first_sentences();
        Ok(check)
    }

    /// False if anything is unstable, or has too few valid trials to tell.
    pub fn passes(&self) -> bool {
        !self.results.is_empty()
            && !self
                .results
                .iter()
                .any(|result| result.verdict == Stability::Unstable || result.too_few_trials)
    }
}

/// A series of one trial that was still moving: its name, the repeat, and the change.
type Drift = (String, u32, f64);

fn drifts(
    store: &Store,
    repeats: &Repeats,
    threshold: f64,
    level_per_trial: f64,
) -> Result<Vec<Drift>> {
    let mut drifts = Vec::new();
    for trial in repeats.valid() {
        let mut series = store.details(trial)?.series;
        let is_headline =
            |name: &str| trial.measurement.metrics.get(name).is_some_and(|metric| metric.headline);
        series.retain(|name, _| is_headline(name) || Role::ShowsWarming.is_of(name));
        let level = level_per_trial / series.len() as f64;
        for (name, series) in series {
            let values: Vec<f64> = series.values.into_iter().flatten().collect();
            drifts.extend(
                shape::drift(&values, 2.0 * threshold, level)
                    .map(|change| (name, trial.number, change)),
            );
        }
    }
    Ok(drifts)
}

fn judge(repeats: &Repeats, drifts: &[Drift], threshold: f64) -> Vec<CheckResult> {
    let trials = repeats.counts();
    let result = |metric: &str, verdict, reasons: Vec<String>, values: &[f64]| CheckResult {
        benchmark: repeats.benchmark.name.clone(),
        metric: metric.to_owned(),
        verdict: if reasons.is_empty() { verdict } else { Stability::Unstable },
        reasons,
        too_few_trials: values.len() < FEWEST_TO_JUDGE,
        estimate: Estimate::of(values),
        trials,
    };
    let mut results = Vec::new();
    for (name, metric) in repeats.metrics() {
        let drifting: Vec<_> = drifts.iter().filter(|(series, ..)| series == name).collect();
        let values = repeats.values(name);
        let (verdict, mut reasons) = if metric.headline {
            agreement(&values, threshold)
        } else {
            (Stability::Stable, Vec::new())
        };
        if !drifting.is_empty() {
            let each = drifting.iter().map(|(_, repeat, change)| {
                format!("repeat {repeat} by {}", signed_percent(*change))
            });
            reasons.push(format!(
                "had not settled when the warm-up ended (it moved in {})",
                listed(each, 3)
            ));
        }
        if metric.headline || !reasons.is_empty() {
            results.push(result(name, verdict, reasons, &values));
        }
    }
    if trials.failed > 0 || trials.valid < FEWEST_TO_JUDGE && results.is_empty() {
        let some_only = (trials.failed > 0 && trials.valid > 0)
            .then(|| format!("are {} of {}", trials.failed, trials.total()));
        results.push(result(
            FAILED_TRIALS,
            Stability::Inconclusive,
            Vec::from_iter(some_only),
            &[],
        ));
    }
    results
}

fn agreement(values: &[f64], threshold: f64) -> (Stability, Vec<String>) {
    let Some(estimate) = Estimate::of(values).filter(|_| values.len() >= FEWEST_TO_JUDGE) else {
        return (Stability::Inconclusive, Vec::new());
    };
    if let Some([low, high]) = shape::two_groups(values, threshold) {
        let group = |(count, mean): (usize, f64)| format!("{count} near {}", figure(mean));
        return (
            Stability::Unstable,
            vec![format!("falls into two groups, {} and {}", group(low), group(high))],
        );
    }
    // Without a coefficient the mean is zero: either all are, or they scatter around it.
    let variation = estimate.cv.unwrap_or(if values.iter().all(|&value| value == 0.0) {
        0.0
    } else {
        f64::INFINITY
    });
    match chance_of_less_scatter(variation / threshold, values.len()) {
        CONFIDENCE.. => {
            (Stability::Unstable, vec![format!("scatters by {}", estimate.cv_percent())])
        }
        chance if chance <= 1.0 - CONFIDENCE => (Stability::Stable, Vec::new()),
        _ => (Stability::Inconclusive, Vec::new()),
    }
}
