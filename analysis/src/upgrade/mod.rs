//! Is an upgrade safe? Capacity and tail latency decide, and the rest says why.

mod cause;
#[cfg(test)]
mod simulations;
mod text;

use serde::Serialize;
use trial::metrics::{self, Description};
use trial::units::Share;
use trial::{Better, LeftOut, Result, Warning, codes};

use crate::caveats::Caveats;
use crate::compare::{FAILURES_THAT_COUNT, Judge, TAIL_THRESHOLD};
use crate::doubts::Doubt;
use crate::environment::ChangedSetting;
use crate::results::Repeats;
use crate::wording::{percent, signed_percent};
use crate::{Conclusion, FAILED_TRIALS, FEWEST_ROUNDS, Judgement, Results, Store, Verdict, doubts};

/// The chance, over all looks, of passing a loss that a pass claims to rule out.
const FALSE_PASS: f64 = 0.05;
/// A pass rules out a tail three times as long.
const TAIL_RULED_OUT: f64 = 2.0;

/// The share of a log's requests for files, or of their bytes, that a safe verdict may leave out.
const MOST_LEFT_OUT: f64 = 0.05;
/// The same of its lines, of which every log has some for errors and other methods.
const MOST_SKIPPED: f64 = 1.0 / 3.0;

/// The shares of a log, from 0 to 1, that the trials stand for.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Coverage {
    /// Those that tell of a file that was sent.
    pub lines: f64,
    /// Of those.
    pub requests: f64,
    pub bytes: f64,
}

impl From<LeftOut> for Coverage {
    fn from(LeftOut { lines, requests, bytes }: LeftOut) -> Self {
        Self { lines: 1.0 - lines, requests: 1.0 - requests, bytes: 1.0 - bytes }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outlook {
    Worse,
    NoWorse,
    Open,
}

/// One metric of the web trials, on both sides.
#[derive(Clone, Debug, Serialize)]
pub struct Figure {
    pub metric: String,
    pub old: f64,
    pub new: f64,
    /// The new over the old, less one, and its 95% interval.
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// Only the figures that decide have one.
    pub outlook: Option<Outlook>,
    /// The codes of the warnings that took its outlook away.
    pub doubts: Vec<String>,
}

/// What the web trials of two systems say so far.
#[derive(Clone, Debug, Serialize)]
pub struct Weighing {
    pub conclusion: Conclusion,
    pub figures: Vec<Figure>,
    /// The valid trials of the side that has fewer.
    pub rounds: usize,
    /// Why the new side's trials failed, if that decided.
    pub failure: Option<String>,
    pub threshold: f64,
    /// A headline metric that got worse, in words.
    #[serde(skip)]
    loss: Option<String>,
    /// Why trials were not valid, or were doubted.
    #[serde(skip)]
    trouble: Option<String>,
    /// What keeps figures that are fine from being a pass.
    #[serde(skip)]
    worry: Option<String>,
    #[serde(skip)]
    rounds_needed: Option<f64>,
}

/// The answer, with its reasons.
#[derive(Clone, Debug, Serialize)]
pub struct Upgrade {
    /// The answer in a paragraph.
    pub summary: String,
    #[serde(flatten)]
    pub weighing: Weighing,
    /// The labels.
    pub old: String,
    pub new: String,
    pub changed_settings: Vec<ChangedSetting>,
    /// Those of them that the new system could not be given.
    pub unequal_settings: Vec<ChangedSetting>,
    /// The new system with the old one's settings, against the old.
    pub with_equal_settings: Option<Figure>,
    /// The faults that only the new system has, and that its server could meet.
    pub suspects: Vec<String>,
    /// Its other new faults.
    pub other_new_faults: Vec<String>,
    pub cause: Option<String>,
    pub not_tested: Vec<String>,
    pub would_settle: Option<String>,
    /// `None` without a log.
    pub coverage: Option<Coverage>,
    /// All that is amiss with the trials.
    pub warnings: Vec<Warning>,
    #[serde(skip)]
    caveats: Vec<String>,
    /// What differs besides the settings that were made equal.
    #[serde(skip)]
    other_change: Option<String>,
    /// Whether both sides were searched for known faults.
    #[serde(skip)]
    has_catalogue: bool,
    #[serde(skip)]
    pub(crate) sentences: Vec<String>,
}

/// The trials that an upgrade is judged by.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub old: &'a Results,
    pub new: &'a Results,
    /// The new system with the old one's settings.
    pub equal: Option<&'a Results>,
}

fn web_trials(results: &Results) -> Option<&Repeats> {
    results.benchmarks.iter().find(|repeats| repeats.benchmark.rate().is_some())
}

/// The loss of capacity that a pass rules out. If it were the threshold itself, a loss just under
/// that could never be settled.
fn ruled_out(threshold: f64) -> f64 {
    (2.0 * threshold).min(0.99)
}

impl Figure {
    fn new(result: &Judgement) -> Option<Self> {
        Some(Self {
            metric: result.metric.clone(),
            old: result.a?.mean,
            new: result.b?.mean,
            change: result.change,
            interval: result.interval,
            outlook: None,
            doubts: Vec::new(),
        })
    }

    /// A regression is the judge's verdict. A pass takes an estimated loss under `matters`, and
    /// that a loss of `most` is ruled out.
    fn deciding(self, result: &Judgement, pair: [&Repeats; 2], [matters, most]: [f64; 2]) -> Self {
        if result.verdict == Verdict::Regression {
            return Self { outlook: Some(Outlook::Worse), ..self };
        }
        let all = pair.map(Repeats::doubts).concat();
        let doubts = doubts::codes_of(all.iter().filter(|doubt| {
            doubt.may_hide(&self.metric) || result.doubts.iter().any(|code| code == doubt.code)
        }));
        let passes = result.test.is_some_and(|test| {
            let loss = if result.better == Better::Higher { -test.change } else { test.change };
            loss < matters && test.rules_out(result.better, most, FALSE_PASS)
        });
        let outlook = if passes && doubts.is_empty() { Outlook::NoWorse } else { Outlook::Open };
        Self { outlook: Some(outlook), doubts, ..self }
    }
}

impl Weighing {
    /// `threshold` is the loss of capacity that matters. The verdicts are those of `compare`: the
    /// catalogue has a single trial, so it takes no share of the chance of error there.
    pub fn new(old: &Results, new: &Results, Share(threshold): Share) -> Self {
        let none = Repeats::default();
        let pair = [old, new].map(|results| web_trials(results).unwrap_or(&none));
        let judge = Judge::new(old, new, threshold);
        let (results, tail) = (judge.metrics(&[pair]), &judge.tails(&[pair])[0]);
        let result = |name: &str| results.iter().find(|result| result.metric == name);
        let figure = |metric: Description| result(metric.name()).and_then(Figure::new);
        let capacity = result(metrics::CAPACITY.name());
        let deciding = [
            figure(metrics::CAPACITY).zip(capacity).map(|(figure, result)| {
                figure.deciding(result, pair, [threshold, ruled_out(threshold)])
            }),
            figure(metrics::LATENCY_P99)
                .map(|figure| figure.deciding(tail, pair, [TAIL_THRESHOLD, TAIL_RULED_OUT])),
        ];
        let passes = deciding
            .iter()
            .all(|one| one.as_ref().and_then(|one| one.outlook) == Some(Outlook::NoWorse));
        let loss = results.iter().find(|result| result.headline && result.is_worse());
        let worry = worry(pair).filter(|_| passes);
        let conclusion = match () {
            () if loss.is_some() || tail.verdict == Verdict::Regression => Conclusion::Regression,
            () if passes && worry.is_none() => Conclusion::Safe,
            () => Conclusion::CannotTell,
        };
        let explaining = [metrics::CAPACITY_READS, metrics::CAPACITY_READ_KIB].map(figure);
        Self {
            conclusion,
            figures: deciding.into_iter().chain(explaining).flatten().collect(),
            rounds: pair[0].counts().valid.min(pair[1].counts().valid),
            failure: first_cause(pair[1])
                .filter(|_| result(FAILED_TRIALS).is_some_and(Judgement::is_worse)),
            threshold,
            loss: loss.map(loss_in_words),
            worry,
            trouble: pair.into_iter().find_map(first_cause),
            rounds_needed: capacity
                .and_then(|result| result.test)
                .map(|test| test.welch.repeats_to_settle(ruled_out(threshold), 0.002)),
        }
    }

    pub fn figure(&self, metric: &Description) -> Option<&Figure> {
        self.figures.iter().find(|figure| figure.metric == metric.name())
    }

    /// Whether more rounds would not help, since the trials keep failing, the CPU is their limit, or
    /// the figures are already fine.
    pub fn is_hopeless(&self, rounds_tried: usize) -> bool {
        let is_cpu_bound =
            |figure: &Figure| figure.doubts.iter().any(|code| code == codes::EMULATED_CPU_BOUND);
        rounds_tried >= FEWEST_ROUNDS
            && (self.rounds == 0 || self.worry.is_some() || self.figures.iter().any(is_cpu_bound))
    }
}

fn loss_in_words(Judgement { metric, verdict, change, .. }: &Judgement) -> String {
    let size = change.map_or(String::new(), |change| format!(" ({})", signed_percent(change)));
    match verdict {
        Verdict::Regression => format!("a worse {metric}{size}"),
        _ => format!("a wider spread of {metric}"),
    }
}

/// What went wrong on the new side and not on the old, besides its figures.
fn worry([old, new]: [&Repeats; 2]) -> Option<String> {
    if new.counts().failed > 0 {
        return Some(format!("a trial failed: {}", first_cause(new).unwrap_or_default()));
    }
    let of_old = old.doubts();
    // A lone warning or lost request is more often the host's doing.
    let is_grave = |doubt: &Doubt| match doubt.code {
        codes::KERNEL_WARNING | codes::FAILED_REQUESTS => doubt.trials >= FAILURES_THAT_COUNT,
        code => code == codes::OUT_OF_MEMORY,
    };
    let is_new = |doubt: &Doubt| of_old.iter().all(|other| other.code != doubt.code);
    let doubt = new.doubts().into_iter().find(|doubt| is_grave(doubt) && is_new(doubt))?;
    Some(format!("trials had the warning {}", doubt.code))
}

fn first_cause(repeats: &Repeats) -> Option<String> {
    let cause = repeats.trials.iter().find_map(|trial| trial.measurement.cause.as_deref())?;
    cause.lines().next().map(Into::into)
}

/// What a log's model leaves out, each with whether that rules out `safe`.
fn omissions(LeftOut { lines, requests, bytes }: LeftOut) -> Vec<(String, bool)> {
    let of_files = format!(
        "{} of the log's requests for files, with {} of their bytes, which are too large or not served",
        percent(requests),
        percent(bytes)
    );
    let of_lines = format!("{} of the log's lines, in which no file was sent", percent(lines));
    let all = [(of_files, requests.max(bytes), MOST_LEFT_OUT), (of_lines, lines, MOST_SKIPPED)];
    let some = all.into_iter().filter(|&(_, share, _)| share > 0.0);
    some.map(|(words, share, most)| (words, share > most)).collect()
}

impl Upgrade {
    /// `not_tested` is what the caller knows that the trials left out, and `left_out` that of a log.
    pub fn new(
        store: &Store,
        sides: Sides,
        threshold: Share,
        mut not_tested: Vec<String>,
        left_out: Option<LeftOut>,
    ) -> Result<Self> {
        let Sides { old, new, equal } = sides;
        let environments = [store.environment(old)?, store.environment(new)?];
        let (suspects, other_new_faults) = cause::new_faults(old, new);
        not_tested.extend(cause::unassessed(old, new));
        let changed_settings = ChangedSetting::all_between(environments.each_ref());
        let unequal_settings = match equal {
            Some(equal) => {
                ChangedSetting::all_between([&environments[0], &store.environment(equal)?])
            }
            None => changed_settings.clone(),
        };
        let named =
            Vec::from_iter([old, new].into_iter().chain(equal).map(|side| (&*side.label, side)));
        let caveats = Caveats::of(&named);
        let (grave, others) = caveats.warnings_and_remarks(&[]);
        let omissions = left_out.map_or(Vec::new(), omissions);
        not_tested.extend(omissions.iter().map(|(words, _)| words.clone()));
        let mut upgrade = Self {
            coverage: left_out.map(Coverage::from),
            warnings: [grave, others].concat(),
            caveats: caveats.clauses(),
            summary: String::new(),
            weighing: Weighing::new(old, new, threshold),
            old: old.label.clone(),
            new: new.label.clone(),
            with_equal_settings: equal.and_then(|equal| {
                Weighing::new(old, equal, threshold).figure(&metrics::CAPACITY).cloned()
            }),
            suspects,
            other_new_faults,
            cause: None,
            not_tested,
            would_settle: None,
            other_change: cause::other_change(&environments, &changed_settings, &unequal_settings),
            has_catalogue: cause::has_catalogue(old, new),
            changed_settings,
            unequal_settings,
            sentences: Vec::new(),
        };
        let crash = cause::crash(old, new).map(|crash| {
            format!(
                "the web trials pass, but the new kernel failed in the catalogue ({crash}); `coldserve probe cache` shows where"
            )
        });
        let omission = (omissions.iter().any(|&(_, is_too_much)| is_too_much))
            .then(|| "trials that leave out less of the log, or a log of only the rest".into());
        let grave = upgrade.caveats.first().filter(|_| caveats.leave_no_pass());
        let gap = crash.or(omission).or(grave.map(|clause| format!("knowing why {clause}")));
        match upgrade.weighing.conclusion {
            Conclusion::Regression => upgrade.cause = Some(upgrade.cause_in_words()),
            Conclusion::CannotTell => upgrade.would_settle = Some(upgrade.weighing.remedy()),
            _ if gap.is_some() => {
                (upgrade.weighing.conclusion, upgrade.would_settle) = (Conclusion::CannotTell, gap)
            }
            _ => {}
        }
        upgrade.sentences = upgrade.in_sentences();
        upgrade.summary = upgrade.sentences.join(" ");
        Ok(upgrade)
    }
}
