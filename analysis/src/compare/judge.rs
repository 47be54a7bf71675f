//! A verdict for each benchmark and metric, with false alarms controlled across all of them.

use std::collections::BTreeSet;

use serde::Serialize;
use statrs::distribution::{DiscreteCDF, Hypergeometric};
use trial::metrics::{LATENCY_P99, Role, are_negligible};
use trial::{Better, Metric};

use crate::doubts::{self, Doubt};
use crate::results::Repeats;
use crate::stats::{Test, holm_cutoff};
use crate::wording::relative_change;
use crate::{Counts, Estimate, FAILED_TRIALS, Results, Spread, Verdict};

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

/// A tail moves by tens of percent between identical trials, and users notice it by multiples. So
/// p99 latency is also judged on its own, with this as the rise that matters.
pub(crate) const TAIL_THRESHOLD: f64 = 0.5;
/// A lower p99 counts as this, since that much is mostly the emulator's and the host's doing.
const TAIL_FLOOR_US: f64 = 50_000.0;
/// One failure may be the host's doing.
pub(crate) const FAILURES_THAT_COUNT: usize = 2;

/// Scatter or a shift under this share of the threshold cannot hide or fake a change that matters.
const NEGLIGIBLE: f64 = 0.2;
const FEWEST_TO_JUDGE: usize = 2;
/// Advice beyond this is of no use.
const MOST_REPEATS_ADVISED: f64 = 1000.0;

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
    #[serde(skip)]
    pub(crate) test: Option<Test>,
}

#[derive(Clone, Copy)]
pub(crate) struct Judge {
    pub(crate) threshold: f64,
    /// Whether the trials were judged after every round.
    pub(crate) stops_early: bool,
}

struct Case<'a> {
    values: [Vec<f64>; 2],
    doubts: [&'a [Doubt<'a>]; 2],
    judgement: Judgement,
}

impl Judgement {
    /// Whether its mean regressed, or its spread is wider.
    pub(crate) fn is_worse(&self) -> bool {
        self.verdict == Verdict::Regression || self.spread == Spread::Wider
    }

    /// Takes away the verdict on its mean, for the doubt with this code.
    pub(super) fn withhold(&mut self, code: &str) {
        self.withheld =
            self.withheld.or(Some(self.verdict).filter(|&old| old != Verdict::Inconclusive));
        (self.verdict, self.repeats_needed) = (Verdict::Inconclusive, None);
        (self.changed, self.small, self.may_be_worse) = (false, false, true);
        self.doubts.push(code.into());
    }
}

impl Judge {
    pub(crate) fn new(a: &Results, b: &Results, threshold: f64) -> Self {
        Self { threshold, stops_early: a.stops_early || b.stops_early }
    }

    /// Every metric of these pairs of benchmarks.
    pub(crate) fn metrics(self, pairs: &[[&Repeats; 2]]) -> Vec<Judgement> {
        let doubts = Vec::from_iter(pairs.iter().map(|pair| pair.map(Repeats::doubts)));
        let cases = pairs.iter().zip(&doubts).flat_map(|(&pair, [a, b])| self.cases(pair, [a, b]));
        let mut cases = Vec::from_iter(cases);
        for (headline, levels) in [(true, HEADLINES), (false, COUNTERS)] {
            let family = cases.iter_mut().filter(|case| case.judgement.headline == headline);
            decide(family.collect(), levels, self.threshold);
        }
        cases.into_iter().map(Case::heed_doubts).collect()
    }

    /// Their tails of latency, as a family of their own.
    pub(crate) fn tails(self, pairs: &[[&Repeats; 2]]) -> Vec<Judgement> {
        let doubts = Vec::from_iter(pairs.iter().map(|pair| pair.map(Repeats::doubts)));
        let (name, metric) = (LATENCY_P99.name(), LATENCY_P99.with_value(0.0));
        let floored = |side: &Repeats| {
            side.values(name).iter().map(|value| value.max(TAIL_FLOOR_US)).collect()
        };
        let cases = pairs.iter().zip(&doubts).map(|(&pair, [a, b])| Case {
            doubts: [a, b],
            ..self.case(pair, name, &metric, pair.map(floored))
        });
        let mut cases = Vec::from_iter(cases);
        decide(cases.iter_mut().collect(), HEADLINES, TAIL_THRESHOLD);
        cases.into_iter().map(Case::heed_doubts).collect()
    }

    fn cases<'a>(self, pair: [&Repeats; 2], doubts: [&'a [Doubt<'a>]; 2]) -> Vec<Case<'a>> {
        let trials = pair.map(Repeats::counts);
        let may_have_broken = fails_more(trials);
        // A run that stops at its first verdict goes on past a lone failure.
        let broke = may_have_broken
            && (!self.stops_early || trials[0].valid.min(trials[1].failed) >= FAILURES_THAT_COUNT);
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
            let mut case = self.case(pair, name, metric, pair.map(|side| side.values(name)));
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
        if may_have_broken || is_unjudged {
            let failures = trials.map(|counts| vec![counts.failed as f64]);
            let mut case =
                self.case(pair, FAILED_TRIALS, &Metric::headline(0.0, "", Better::Lower), failures);
            case.judgement.too_few_trials = !may_have_broken;
            if broke {
                case.judgement.verdict = Verdict::Regression;
            }
            cases.push(case);
        }
        cases
    }

    fn case(
        self,
        pair: [&Repeats; 2],
        name: &str,
        metric: &Metric,
        values: [Vec<f64>; 2],
    ) -> Case<'static> {
        let test = Test::new(&values[0], &values[1], self.stops_early);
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
            p_value: test.map(|test| test.welch.p_value),
            spread: Spread::Inconclusive,
            repeats_needed: None,
            too_few_trials: values.iter().any(|values| values.len() < FEWEST_TO_JUDGE),
            a,
            b,
            trials: pair.map(Repeats::counts),
            at_timeout: pair.map(|side| side.is_at_timeout(name)),
            may_be_worse: true,
            looks_worse: false,
            test,
        };
        Case { values, doubts: [&[], &[]], judgement }
    }
}

/// Holm's method for the means, and Bonferroni's for the spreads.
fn decide(family: Vec<&mut Case>, levels: Levels, threshold: f64) {
    let tests = Vec::from_iter(family.iter().filter_map(|case| case.judgement.test));
    let cutoff = holm_cutoff(tests.iter().map(|test| test.p_value), levels.mean);
    let count = tests.len() as f64;
    let each = Levels { mean: levels.mean / count, spread: levels.spread / count };
    family.into_iter().for_each(|case| case.decide(cutoff, &each, threshold));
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

impl Case<'_> {
    fn decide(&mut self, cutoff: f64, levels: &Levels, threshold: f64) {
        let ([a, b], judgement) = (&self.values, &mut self.judgement);
        let Some(test) = judgement.test else { return };
        let is_negligible = are_negligible(&judgement.metric, a.iter().chain(b));
        (judgement.verdict, judgement.spread) = match is_negligible {
            true => (Verdict::NoChange, Spread::Same),
            false => (
                test.verdict(judgement.better, threshold, cutoff),
                Spread::of(a, b, &test.welch, levels.spread * test.share, NEGLIGIBLE * threshold),
            ),
        };
        let (is_within, is_real) = (judgement.verdict == Verdict::NoChange, test.is_real(cutoff));
        let worth_telling = if is_within { NEGLIGIBLE * threshold } else { 0.0 };
        judgement.changed = is_real && !is_within;
        judgement.small = is_real && (worth_telling..threshold).contains(&test.change.abs());
        judgement.may_be_worse = !is_within && test.may_lose(judgement.better, threshold);
        if !is_within && !is_real {
            let one_more = (a.len().min(b.len()) + 1) as f64;
            let needed = test.welch.repeats_to_settle(threshold, levels.mean);
            judgement.repeats_needed = Some(needed.max(one_more).min(MOST_REPEATS_ADVISED) as u32);
        }
        judgement.interval = judgement.change.map(|_| test.welch.interval());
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
        judgement.looks_worse = judgement.is_worse();
        of_mean.iter().for_each(|code| judgement.withhold(code));
        if !of_spread.is_empty() {
            judgement.may_be_worse |= judgement.spread == Spread::Wider;
            judgement.spread = Spread::Inconclusive;
        }
        judgement.doubts =
            Vec::from_iter(BTreeSet::from_iter(of_mean.into_iter().chain(of_spread)));
        judgement
    }
}
