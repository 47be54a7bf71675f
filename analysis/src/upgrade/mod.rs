//! Is an upgrade safe? Capacity and tail latency decide, and the rest says why.

mod cause;
mod sequential;
mod text;

use serde::Serialize;
use trial::metrics::{self, Description};
use trial::units::Share;
use trial::{LeftOut, Result, Warning, codes};

pub use sequential::{FEWEST_ROUNDS, Outlook};

use crate::caveats::Caveats;
use crate::doubts::Doubt;
use crate::environment::ChangedSetting;
use crate::results::Repeats;
use crate::stats::{Welch, mean};
use crate::wording::{percent, relative_change};
use crate::{Conclusion, Results, Store, doubts};
use sequential::Tolerance;

/// A tail moves by tens of percent between identical trials, and users notice it by multiples.
/// Under 50 ms it is mostly the emulator's and the host's doing.
pub(crate) const TAIL: Tolerance = Tolerance { matters: 1.5, ruled_out: 3.0, floor: 50_000.0 };
/// One failure may be the host's doing.
pub(crate) const FAILURES_THAT_COUNT: usize = 2;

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

impl Figure {
    fn new(
        metric: &Description,
        pair: [&Repeats; 2],
        tolerance: Option<Tolerance>,
    ) -> Option<Self> {
        let name = metric.name();
        let [old, new] = pair.map(|side| side.values(name));
        let [own, others] = pair.map(Repeats::doubts);
        let better = metric.with_value(0.0).better;
        let outlook = tolerance.map(|tolerance| sequential::outlook(&old, &new, better, tolerance));
        // A tail that only the new side has at the timeout is no less a loss for that.
        let doubts = match outlook {
            None => Vec::new(),
            Some(Outlook::Worse) => doubts::that_may_shift(name, [&own, &others]),
            _ => doubts::codes_of(own.iter().chain(&others).filter(|doubt| doubt.may_hide(name))),
        };
        (!old.is_empty() && !new.is_empty()).then(|| Self {
            metric: name.into(),
            old: mean(&old),
            new: mean(&new),
            change: relative_change(mean(&old), mean(&new)),
            interval: Welch::new(&old, &new).map(|test| test.interval()),
            outlook: outlook.map(|outlook| if doubts.is_empty() { outlook } else { Outlook::Open }),
            doubts,
        })
    }

    fn of_capacity(pair: [&Repeats; 2], Share(threshold): Share) -> Option<Self> {
        let [matters, ruled_out] =
            [threshold, (2.0 * threshold).min(0.99)].map(|loss| 1.0 / (1.0 - loss));
        Self::new(&metrics::CAPACITY, pair, Some(Tolerance { matters, ruled_out, floor: 0.0 }))
    }
}

impl Weighing {
    /// `threshold` is the loss of capacity that matters.
    pub fn new(old: &Results, new: &Results, threshold: Share) -> Self {
        let none = Repeats::default();
        let pair = [old, new].map(|results| web_trials(results).unwrap_or(&none));
        let deciding = [
            Figure::of_capacity(pair, threshold),
            Figure::new(&metrics::LATENCY_P99, pair, Some(TAIL)),
        ];
        let all_are = |wanted| {
            deciding.iter().all(|one| one.as_ref().is_some_and(|one| one.outlook == Some(wanted)))
        };
        let is_worse =
            deciding.iter().flatten().any(|figure| figure.outlook == Some(Outlook::Worse));
        let [of_old, of_new] = pair.map(Repeats::counts);
        let fails = of_new.failed >= FAILURES_THAT_COUNT
            && of_old.failed == 0
            && of_old.valid >= FAILURES_THAT_COUNT;
        let worry = worry(pair).filter(|_| all_are(Outlook::NoWorse));
        let conclusion = match () {
            () if is_worse || fails => Conclusion::Regression,
            () if all_are(Outlook::NoWorse) && worry.is_none() => Conclusion::Safe,
            () => Conclusion::CannotTell,
        };
        let [capacities, others] = pair.map(|side| side.values(metrics::CAPACITY.name()));
        let explaining = [metrics::CAPACITY_READS, metrics::CAPACITY_READ_KIB];
        let explaining = explaining.iter().map(|metric| Figure::new(metric, pair, None));
        Self {
            conclusion,
            figures: deciding.into_iter().chain(explaining).flatten().collect(),
            rounds: of_old.valid.min(of_new.valid),
            failure: first_cause(pair[1]).filter(|_| fails),
            threshold: threshold.0,
            worry,
            trouble: pair.into_iter().find_map(first_cause),
            rounds_needed: Welch::new(&capacities, &others)
                .map(|test| test.repeats_to_settle(2.0 * threshold.0, 0.002)),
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
        let pair = web_trials(old).zip(equal.and_then(web_trials));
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
            with_equal_settings: pair.and_then(|pair| Figure::of_capacity(pair.into(), threshold)),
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
        if let Some(crash) =
            cause::crash(old, new).filter(|_| upgrade.weighing.conclusion == Conclusion::Safe)
        {
            upgrade.weighing.conclusion = Conclusion::CannotTell;
            upgrade.would_settle = Some(format!(
                "the web trials pass, but the new kernel failed in the catalogue ({crash}); `coldserve probe cache` shows where"
            ));
        }
        let is_too_much = omissions.iter().any(|&(_, is_too_much)| is_too_much);
        let gap = is_too_much
            .then(|| "trials that leave out less of the log, or a log of only the rest".into());
        let gap = gap.or_else(|| {
            let grave = upgrade.caveats.first().filter(|_| caveats.leave_no_pass());
            grave.map(|clause| format!("knowing why {clause}"))
        });
        if let (Some(gap), Conclusion::Safe) = (gap, upgrade.weighing.conclusion) {
            (upgrade.weighing.conclusion, upgrade.would_settle) =
                (Conclusion::CannotTell, Some(gap));
        }
        match upgrade.weighing.conclusion {
            Conclusion::Regression => upgrade.cause = Some(upgrade.cause_in_words()),
            Conclusion::CannotTell => {
                _ = upgrade.would_settle.get_or_insert(upgrade.weighing.remedy())
            }
            _ => {}
        }
        upgrade.sentences = upgrade.in_sentences();
        upgrade.summary = upgrade.sentences.join(" ");
        Ok(upgrade)
    }
}
