//! Do identical runs agree?

mod settling;
mod shape;
mod text;

use serde::Serialize;
use trial::metrics::are_negligible;
use trial::units::{Share, figure};
use trial::{Result, Warning};

use crate::caveats::Caveats;
use crate::counters::{self, Correlation};
use crate::doubts::{self, Doubt};
use crate::results::Repeats;
use crate::stats::chance_of_less_scatter;
use crate::wording::{listed, signed_percent};
use crate::{Conclusion, Counts, Estimate, FAILED_TRIALS, Results, RunId, Store};
use settling::{Drift, drifts};

const FEWEST_TO_JUDGE: usize = 3;
/// How sure it must be that the variation is above the threshold, or below it.
const CONFIDENCE: f64 = 0.9;
/// The chance of calling any settled trial of a label unsettled.
const DRIFT_LEVEL: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stability {
    Stable,
    Unstable,
    Inconclusive,
}

#[derive(Clone, Debug, Serialize)]
pub struct CheckResult {
    pub benchmark: String,
    pub metric: String,
    pub verdict: Stability,
    /// Why it is unstable.
    pub reasons: Vec<String>,
    /// The verdict of the figures, where `doubts` made it `inconclusive`.
    pub withheld: Option<Stability>,
    /// The codes of the warnings that took a verdict away.
    pub doubts: Vec<String>,
    pub too_few_trials: bool,
    pub estimate: Option<Estimate>,
    pub trials: Counts,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// The verdict, in words.
    pub summary: String,
    pub conclusion: Conclusion,
    pub label: String,
    pub run: RunId,
    pub trials: Counts,
    /// The most variation between repeats that is still stable.
    pub threshold: f64,
    pub results: Vec<CheckResult>,
    pub correlations: Vec<Correlation>,
    pub warnings: Vec<Warning>,
    /// What else is amiss with the trials, and cost no verdict.
    pub remarks: Vec<Warning>,
    #[serde(skip)]
    caveats: Caveats,
    #[serde(skip)]
    served_nothing: bool,
}

impl Check {
    pub fn new(store: &Store, results: &Results, threshold: Option<Share>) -> Result<Self> {
        let threshold = threshold.unwrap_or(results.usual_threshold(&store.environment(results)?));
        let mut check = Self {
            summary: String::new(),
            conclusion: Conclusion::CannotTell,
            warnings: Vec::new(),
            remarks: Vec::new(),
            caveats: caveats(store, results)?,
            served_nothing: results.served_nothing(),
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
            let (judged, doubts) = (judge(repeats, &drifts, threshold.0), repeats.doubts());
            check.results.extend(judged.into_iter().map(|result| result.heeding(&doubts)));
        }
        let withholding: Vec<_> = check.results.iter().flat_map(|result| &result.doubts).collect();
        (check.warnings, check.remarks) = check.caveats.warnings_and_remarks(&withholding);
        check.conclusion = check.conclude();
        check.summary = check.first_sentences();
        Ok(check)
    }

    fn is_judged(&self) -> bool {
        !self.results.is_empty()
            && !self.served_nothing
            && !self.results.iter().any(|result| result.too_few_trials)
    }

    fn conclude(&self) -> Conclusion {
        let any = |verdict| self.results.iter().any(|result| result.verdict == verdict);
        if any(Stability::Unstable) {
            Conclusion::Unstable
        } else if !self.is_judged() || self.caveats.leave_no_pass() || any(Stability::Inconclusive)
        {
            Conclusion::CannotTell
        } else {
            Conclusion::Stable
        }
    }
}

impl CheckResult {
    /// Takes the verdict away if a doubt about the trials could account for it.
    fn heeding(mut self, doubts: &[Doubt]) -> Self {
        let bears = |doubt: &&Doubt| match self.verdict {
            _ if self.metric == FAILED_TRIALS => false,
            Stability::Unstable => doubt.may_scatter(&self.metric),
            _ => doubt.may_hide(&self.metric),
        };
        self.doubts = doubts::codes_of(doubts.iter().filter(bears));
        if !self.doubts.is_empty() && self.verdict != Stability::Inconclusive {
            self.withheld = Some(std::mem::replace(&mut self.verdict, Stability::Inconclusive));
        }
        self
    }
}

fn caveats(store: &Store, results: &Results) -> Result<Caveats> {
    let (side, full) = ((&*results.label, results), store.full_counts(results)?);
    let mut caveats = Caveats::of(&[side]);
    let lacking = full.keys().filter(|benchmark| results.get(benchmark).is_none());
    let lacking: Vec<_> = lacking.map(|benchmark| benchmark.name.clone()).collect();
    // A run gives every label the same work. An import need not.
    caveats.add_missing_benchmarks(results.is_measured, &results.label, &lacking);
    caveats.add_missing_trials(side, &full);
    Ok(caveats)
}

fn judge(repeats: &Repeats, drifts: &[Drift], threshold: f64) -> Vec<CheckResult> {
    let trials = repeats.counts();
    let result = |metric: &str, verdict, reasons: Vec<String>, values: &[f64]| CheckResult {
        benchmark: repeats.benchmark.name.clone(),
        metric: metric.to_owned(),
        verdict: if reasons.is_empty() { verdict } else { Stability::Unstable },
        reasons,
        withheld: None,
        doubts: Vec::new(),
        too_few_trials: values.len() < FEWEST_TO_JUDGE,
        estimate: Estimate::of(values),
        trials,
    };
    let mut results = Vec::new();
    for (name, metric) in repeats.metrics() {
        let drifting: Vec<_> = drifts.iter().filter(|(series, ..)| series == name).collect();
        let values = repeats.values(name);
        let (verdict, mut reasons) = if metric.headline
            && !(values.len() >= FEWEST_TO_JUDGE && are_negligible(name, &values))
        {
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
