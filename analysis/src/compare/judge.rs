//! A verdict for each benchmark and metric, with false alarms controlled across all of them.

use std::collections::BTreeSet;

use serde::Serialize;
use statrs::distribution::{DiscreteCDF, Hypergeometric};
use trial::metrics::{Role, are_negligible};
use trial::{Better, Metric};

use crate::doubts::{self, Doubt};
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

/// Scatter or a shift under this share of the threshold cannot hide or fake a change that matters.
const NEGLIGIBLE: f64 = 0.2;
const FEWEST_TO_JUDGE: usize = 2;
/// Advice beyond this is of no use.
const MOST_REPEATS_ADVISED: f64 = 1000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Regression,
    Improvement,
    Inconclusive,
    /// The interval excludes every change that matters.
    NoChange,
}

#[derive(Clone, Debug, Serialize)]
pub struct Judgement {
    pub benchmark: String,
    pub metric: String,
    pub unit: String,
    pub better: Better,
    pub headline: bool,
    pub verdict: Verdict,
    /// Whether it surely moved. A metric without a better direction that did is `inconclusive`.
    pub changed: bool,
    /// Whether the change is real, but by its estimate under the threshold.
    pub small: bool,
    /// The verdict of the figures, where `doubts` made it `inconclusive`.
    pub withheld: Option<Verdict>,
    /// The codes of the warnings that took away a verdict on the mean or the spread.
    pub doubts: Vec<String>,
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
    /// On each side, whether this is a percentile that tells the timeout.
    pub at_timeout: [bool; 2],
    /// Whether the figures leave room for a change that matters, in the worse direction.
    #[serde(skip)]
    pub(super) may_be_worse: bool,
    /// Whether it got worse by its figures, whatever the doubts.
    #[serde(skip)]
    pub(super) looks_worse: bool,
}

struct Case<'a> {
    values: [Vec<f64>; 2],
    doubts: [&'a [Doubt<'a>]; 2],
    test: Option<Welch>,
    judgement: Judgement,
}

pub(super) fn judge(a: &Results, b: &Results, threshold: f64) -> Vec<Judgement> {
    let pairs: Vec<_> =
        a.in_common_with(b).map(|(a, b)| ([a, b], [a.doubts(), b.doubts()])).collect();
    let mut cases: Vec<Case> =
        pairs.iter().flat_map(|(pair, [a, b])| cases(*pair, [a, b])).collect();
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
    cases.into_iter().map(Case::heed_doubts).collect()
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

fn cases<'a>(pair: [&Repeats; 2], doubts: [&'a [Doubt<'a>]; 2]) -> Vec<Case<'a>> {
    let trials = pair.map(Repeats::counts);
    let broke = fails_more(trials);
    let [mut metrics, in_b] = pair.map(Repeats::metrics);
    for (name, metric) in in_b {
        let known = metrics.entry(name).or_insert(metric);
        if metric.headline && !known.headline {
            *known = metric;
        }
    }
    if !pair.iter().all(|side| side.costs_hold()) {
        metrics.retain(|name, _| !Role::Cost.is_of(name));
    }
    let mut cases = Vec::new();
    for (name, metric) in metrics {
        let mut case = Case::new(pair, name, metric, pair.map(|side| side.values(name)));
        if broke && trials[1].valid == 0 && metric.headline {
            case.judgement.verdict = Verdict::Regression;
        } else {
            case.doubts = doubts;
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
        let mut case =
            Case::new(pair, FAILED_TRIALS, &Metric::headline(0.0, "", Better::Lower), failures);
        if broke {
            (case.judgement.verdict, case.judgement.too_few_trials) = (Verdict::Regression, false);
        }
        cases.push(case);
    }
    cases
}

impl Case<'_> {
    fn new(pair: [&Repeats; 2], name: &str, metric: &Metric, values: [Vec<f64>; 2]) -> Self {
        let test = Welch::new(&values[0], &values[1]);
        let [a, b] = values.each_ref().map(|values| Estimate::of(values));
        let judgement = Judgement {
            benchmark: pair[0].benchmark.name.clone(),
            metric: name.to_owned(),
            unit: metric.unit.clone(),
            better: metric.better,
            headline: metric.headline,
            verdict: Verdict::Inconclusive,
            changed: false,
            small: false,
            withheld: None,
            doubts: Vec::new(),
            difference: a.zip(b).map(|(a, b)| b.mean - a.mean),
            change: a.zip(b).and_then(|(a, b)| relative_change(a.mean, b.mean)),
            interval: None,
            p_value: test.map(|test| test.p_value),
            spread: Spread::Inconclusive,
            repeats_needed: None,
            too_few_trials: values.iter().any(|values| values.len() < FEWEST_TO_JUDGE),
            a,
            b,
            trials: pair.map(Repeats::counts),
            at_timeout: pair.map(|side| side.is_at_timeout(name)),
            may_be_worse: true,
            looks_worse: false,
        };
        Self { values, doubts: [&[], &[]], test, judgement }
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
        let is_negligible = are_negligible(&judgement.metric, a.iter().chain(b));
        let is_within = is_negligible || interval.iter().all(|bound| bound.abs() < threshold);
        // With a wild outlier, the means and the logarithms can disagree even on the direction.
        let agrees =
            judgement.difference.is_some_and(|difference| (difference > 0.0) == test.rose());
        judgement.changed = !is_within && agrees && is_significant;
        let size = judgement
            .difference
            .zip(judgement.a)
            .map(|(difference, a)| (difference / a.mean).abs());
        let worth_telling = if is_within { NEGLIGIBLE * threshold } else { 0.0 };
        judgement.small = agrees
            && is_significant
            && size.is_some_and(|size| (worth_telling..threshold).contains(&size));
        judgement.may_be_worse = match judgement.better {
            _ if is_within => false,
            Better::Higher => interval[0] <= -threshold,
            Better::Lower => interval[1] >= threshold,
            _ => true,
        };
        judgement.verdict = match (judgement.changed, judgement.better, test.rose()) {
            _ if is_within => Verdict::NoChange,
            _ if judgement.small => Verdict::Inconclusive,
            (false, ..) | (_, Better::None, _) => Verdict::Inconclusive,
            (_, Better::Higher, true) | (_, Better::Lower, false) => Verdict::Improvement,
            _ => Verdict::Regression,
        };
        if !is_within && !judgement.changed {
            let one_more = (a.len().min(b.len()) + 1) as f64;
            judgement.repeats_needed = Some(
                test.repeats_to_settle(threshold, levels.mean)
                    .max(one_more)
                    .min(MOST_REPEATS_ADVISED) as u32,
            );
        }
        judgement.interval = Some(interval).filter(|_| judgement.change.is_some());
        judgement.spread = match is_negligible {
            true => Spread::Same,
            false => Spread::of(a, b, &test, levels.spread, NEGLIGIBLE * threshold),
        };
    }

    /// Takes away each verdict that a doubt about the trials could account for.
    fn heed_doubts(self) -> Judgement {
        let Self { doubts: [a, b], mut judgement, .. } = self;
        let metric = &judgement.metric;
        let those = |bears: &dyn Fn(&Doubt) -> bool| {
            doubts::codes_of(a.iter().chain(b).filter(|doubt| bears(doubt)))
        };
        let of_mean = match judgement.verdict {
            Verdict::Regression | Verdict::Improvement => doubts::that_may_shift(metric, [a, b]),
            _ => those(&|doubt| doubt.may_hide(metric)),
        };
        let of_spread = match judgement.spread {
            Spread::Wider | Spread::Narrower => those(&|doubt| doubt.may_scatter(metric)),
            _ => Vec::new(),
        };
        judgement.looks_worse =
            judgement.verdict == Verdict::Regression || judgement.spread == Spread::Wider;
        if !of_mean.is_empty() {
            judgement.withheld =
                Some(judgement.verdict).filter(|&verdict| verdict != Verdict::Inconclusive);
            (judgement.verdict, judgement.repeats_needed) = (Verdict::Inconclusive, None);
            (judgement.changed, judgement.small, judgement.may_be_worse) = (false, false, true);
        }
        if !of_spread.is_empty() {
            judgement.may_be_worse |= judgement.spread == Spread::Wider;
            judgement.spread = Spread::Inconclusive;
        }
        judgement.doubts =
            Vec::from_iter(BTreeSet::from_iter(of_mean.into_iter().chain(of_spread)));
        judgement
    }
}
