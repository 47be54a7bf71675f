//! A verdict for each benchmark and metric, with false alarms controlled across all of them.

use serde::Serialize;
use statrs::distribution::{DiscreteCDF, Hypergeometric};
use trial::{Better, Metric};

use crate::results::Repeats;
use crate::stats::{Welch, holm_cutoff};
use crate::wording::relative_change;
use crate::{Counts, Estimate, FAILED_TRIALS, Results, Spread};

/// The chances of any false alarm about a mean, and about a spread, in a family of metrics.
///
/// Headline metrics are a family of their own, so that counters take no power from them. Together
/// the two stay under 5% even where noise is not normal or repeats stop early.
struct Levels {
    mean: f64,
    spread: f64,
}

const HEADLINES: Levels = Levels { mean: 0.02, spread: 0.03 };
const COUNTERS: Levels = Levels { mean: 0.005, spread: 0.005 };

/// Scatter under this share of the threshold cannot hide or fake a change that matters.
const NEGLIGIBLE_SCATTER: f64 = 0.2;
const FEWEST_TO_JUDGE: usize = 2;
/// Advice beyond this is of no use.
const MOST_REPEATS_ADVISED: f64 = 1000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    Regression,
    Improvement,
    Inconclusive,
    /// The interval excludes every change that matters.
    NoChange,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Judgement {
    pub benchmark: String,
    pub metric: String,
    pub unit: String,
    pub better: Better,
    pub headline: bool,
    pub verdict: Verdict,
    /// Whether it surely moved. A metric without a better direction that did is `inconclusive`.
    pub changed: bool,
    /// B's mean less A's.
    pub difference: Option<f64>,
    /// B's mean over A's, less one.
    pub change: Option<f64>,
    /// Of the change, at 95%.
    pub interval: Option<[f64; 2]>,
    pub p_value: Option<f64>,
    pub spread: Spread,
    /// On each side, to settle an inconclusive verdict; at most 1,000.
    pub repeats_needed: Option<u32>,
    pub too_few_trials: bool,
    pub a: Option<Estimate>,
    pub b: Option<Estimate>,
    pub trials: [Counts; 2],
}

struct Case {
    values: [Vec<f64>; 2],
    test: Option<Welch>,
    judgement: Judgement,
}

pub(super) fn judge(a: &Results, b: &Results, threshold: f64) -> Vec<Judgement> {
    let mut cases: Vec<Case> = a.in_common_with(b).flat_map(|(a, b)| cases(a, b)).collect();
    for (headline, levels) in [(true, HEADLINES), (false, COUNTERS)] {
        let in_family = |case: &Case| case.judgement.headline == headline && case.test.is_some();
        let p_values: Vec<f64> = cases
            .iter()
            .filter(|case| in_family(case))
            .filter_map(Case::cautious_p_value)
            .collect();
        let cutoff = holm_cutoff(p_values.iter().copied(), levels.mean);
        let each = Levels {
            mean: levels.mean / p_values.len() as f64,
            spread: levels.spread / p_values.len() as f64,
        };
        cases
            .iter_mut()
            .filter(|case| in_family(case))
            .for_each(|case| case.decide(cutoff, &each, threshold));
    }
    cases.into_iter().map(|case| case.judgement).collect()
}

/// Any failure is a regression from none. Where A fails too, B must surely fail more often.
fn fails_more([a, b]: [Counts; 2]) -> bool {
    let [measured, failed, of_b] =
        [a.valid + b.valid, a.failed + b.failed, b.valid + b.failed].map(|count| count as u64);
    // Fisher's exact test.
    let is_sure = || {
        Hypergeometric::new(measured + failed, failed, of_b)
            .is_ok_and(|draws| draws.sf(b.failed as u64 - 1) < HEADLINES.mean)
    };
    a.valid > 0 && b.failed > 0 && (a.failed == 0 || b.valid == 0 || is_sure())
}

fn cases(a: &Repeats, b: &Repeats) -> Vec<Case> {
    let trials = [a.counts(), b.counts()];
    let broke = fails_more(trials);
    let mut metrics = b.metrics();
    metrics.extend(a.metrics());
    let mut cases = Vec::new();
    for (name, metric) in metrics {
        let mut case = Case::new(a, name, metric, [a.values(name), b.values(name)], trials);
        if broke && trials[1].valid == 0 && metric.headline {
            case.judgement.verdict = Verdict::Regression;
        }
        // A counter that one system lacks is no loss.
        if metric.headline || case.values.iter().all(|values| !values.is_empty()) {
            cases.push(case);
        }
    }
    let is_unjudged = trials.iter().any(|counts| counts.valid < FEWEST_TO_JUDGE)
        && !cases.iter().any(|case| case.judgement.headline);
    if broke || is_unjudged {
        let failures = trials.map(|counts| vec![counts.failed as f64]);
        let mut case = Case::new(
            a,
            FAILED_TRIALS,
            &Metric::headline(0.0, "", Better::Lower),
            failures,
            trials,
        );
        if broke {
            (case.judgement.verdict, case.judgement.too_few_trials) = (Verdict::Regression, false);
        }
        cases.push(case);
    }
    cases
}

impl Case {
    fn new(
        of: &Repeats,
        name: &str,
        metric: &Metric,
        values: [Vec<f64>; 2],
        trials: [Counts; 2],
    ) -> Self {
        let test = Welch::new(&values[0], &values[1]);
        let [a, b] = values.each_ref().map(|values| Estimate::of(values));
        let judgement = Judgement {
            benchmark: of.benchmark.name.clone(),
            metric: name.to_owned(),
            unit: metric.unit.clone(),
            better: metric.better,
            headline: metric.headline,
            verdict: Verdict::Inconclusive,
            changed: false,
            difference: a.zip(b).map(|(a, b)| b.mean - a.mean),
            change: a.zip(b).and_then(|(a, b)| relative_change(a.mean, b.mean)),
            interval: None,
            p_value: test.map(|test| test.p_value),
            spread: Spread::Inconclusive,
            repeats_needed: None,
            too_few_trials: values.iter().any(|values| values.len() < FEWEST_TO_JUDGE),
            a,
            b,
            trials,
        };
        Self { values, test, judgement }
    }

    /// Noise with two peaks fools Welch's test about twice as often as it should, and nearly
    /// always with samples that overlap. So those must be twice as convincing.
    fn cautious_p_value(&self) -> Option<f64> {
        let [a, b] = &self.values;
        let reaches = |low: &[f64], high: &[f64]| {
            low.iter().copied().reduce(f64::max) >= high.iter().copied().reduce(f64::min)
        };
        Some(self.test?.p_value * if reaches(a, b) && reaches(b, a) { 2.0 } else { 1.0 })
    }

    fn decide(&mut self, cutoff: f64, levels: &Levels, threshold: f64) {
        let is_significant = self.cautious_p_value().is_some_and(|p_value| p_value <= cutoff);
        let (Some(test), [a, b], judgement) = (self.test, &self.values, &mut self.judgement) else {
            return;
        };
        let interval = test.interval();
        let is_small = interval.iter().all(|bound| bound.abs() < threshold);
        // With a wild outlier, the means and the logarithms can disagree even on the direction.
        let agrees =
            judgement.difference.is_some_and(|difference| (difference > 0.0) == test.rose());
        judgement.changed = !is_small && agrees && is_significant;
        judgement.verdict = match (judgement.changed, judgement.better, test.rose()) {
            _ if is_small => Verdict::NoChange,
            (false, ..) | (_, Better::None, _) => Verdict::Inconclusive,
            (_, Better::Higher, true) | (_, Better::Lower, false) => Verdict::Improvement,
            _ => Verdict::Regression,
        };
        if !is_small && !judgement.changed {
            let one_more = (a.len().min(b.len()) + 1) as f64;
            judgement.repeats_needed = Some(
                test.repeats_to_settle(threshold, levels.mean)
                    .max(one_more)
                    .min(MOST_REPEATS_ADVISED) as u32,
            );
        }
        judgement.interval = Some(interval).filter(|_| judgement.change.is_some());
        judgement.spread = Spread::of(a, b, &test, levels.spread, NEGLIGIBLE_SCATTER * threshold);
    }
}
