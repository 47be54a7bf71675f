//! One figure on both sides, and its verdict.

use serde::Serialize;
use trial::metrics::by_stretch;
use trial::units::Share;
use trial::{Better, Result, codes};

use super::criteria::{Area, Criterion, Part};
use crate::profile::{ProfileDifference, Subsystem};
use crate::results::{Repeat, Repeats};
use crate::stats::{Test, mean};
use crate::wording::relative_change;
use crate::{Conclusion, Store, Verdict, doubts};

/// The chance of passing a loss that a pass claims to rule out.
const FALSE_PASS: f64 = 0.05;
/// The chance of taking noise for a change. A false alarm also needs noise as large as the threshold,
/// which counts seldom have and times often do.
const COUNTED_LEVEL: f64 = 0.05;
const TIMED_LEVEL: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outlook {
    Worse,
    NoWorse,
    Open,
}

#[derive(Clone, Debug, Serialize)]
pub struct Figure {
    pub area: Area,
    pub part: Part,
    pub metric: String,
    /// What it is, in words.
    pub name: String,
    pub old: f64,
    pub new: f64,
    /// The new over the old, less one, and its 95% interval.
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// The loss that matters.
    pub threshold: f64,
    /// `safe`, `regression` or `cannot-tell`; and the same as an outlook.
    pub conclusion: Conclusion,
    pub outlook: Outlook,
    /// Whether it surely got better, by the threshold or more.
    #[serde(rename = "gain")]
    pub is_gain: bool,
    /// The codes of the warnings that took its verdict away.
    pub doubts: Vec<String>,
    /// Its metric in the store.
    #[serde(skip)]
    pub stored_as: String,
    #[serde(skip)]
    pub(super) criterion: Criterion,
    /// Where its instructions went.
    #[serde(skip)]
    pub(crate) profile: Option<ProfileDifference>,
}

/// A side's trials, with the name that a criterion's metric has in them.
type Side<'a> = (&'a Repeats, String);

impl Figure {
    /// `None` unless both sides have it. `threshold` takes the place of any but a tail's own.
    pub(super) fn new(
        store: &Store,
        (part, criterion): (Part, Criterion),
        pair: [&Repeats; 2],
        threshold: Option<Share>,
    ) -> Result<Option<Self>> {
        let [Some(old), Some(new)] = pair.map(|repeats| {
            let name = criterion.stored_names().find(|name| !repeats.values(name).is_empty())?;
            Some((repeats, name))
        }) else {
            return Ok(None);
        };
        let (stored_as, sides) = (old.1.clone(), [old, new]);
        let given = threshold.filter(|_| criterion.area != Area::Latency);
        let threshold = given.map_or(criterion.threshold, |share| share.0);
        let samples = match part {
            Part::Disk => paired_stretches(store, &sides)?,
            _ => sides.each_ref().map(|(repeats, name)| repeats.values(name)),
        };
        let [old, new] = match part {
            Part::Disk => paired_means(&sides),
            _ => samples.each_ref().map(|values| mean(values)),
        };
        let (test, better) = (
            Test::new(&samples[0], &samples[1], part.is_timed()),
            criterion.metric.with_value(0.0).better,
        );
        let level = if part.is_timed() { TIMED_LEVEL } else { COUNTED_LEVEL };
        let verdict =
            test.map_or(Verdict::Inconclusive, |test| test.verdict(better, threshold, level));
        let passes = test.is_some_and(|test| {
            let loss = if better == Better::Higher { -test.change } else { test.change };
            // If only the threshold were ruled out, a loss just under it could never be settled.
            let most = if criterion.area == Area::Latency && part.is_timed() { 4.0 } else { 2.0 }
                * threshold;
            loss < threshold && test.rules_out(better, most, FALSE_PASS)
        });

        let profiles = store
            .profiles(pair[0])?
            .remove(&stored_as)
            .zip(store.profiles(pair[1])?.remove(&stored_as));
        let profile = profiles
            .map(|both| ProfileDifference::new(&pair[0].benchmark.name, &stored_as, both.into()));
        let [of_old, of_new] = pair.map(Repeats::doubts);
        let mut doubts = match verdict {
            Verdict::Regression => doubts::that_may_shift(&stored_as, [&of_old, &of_new]),
            _ => doubts::codes_of(
                of_old.iter().chain(&of_new).filter(|doubt| doubt.may_hide(&stored_as)),
            ),
        };
        // Another copy routine counts otherwise, so the verdict must be the same without it.
        let copying = profile
            .as_ref()
            .and_then(|profile| profile.of(Subsystem::Copying))
            .filter(|cost| cost.changed);
        let is_loss = |growth: f64| growth >= threshold * old;
        let rests_on_copying =
            copying.is_some_and(|cost| is_loss(new - old) != is_loss(new - old - cost.growth()));
        doubts.extend(rests_on_copying.then(|| codes::COPY_ROUTINE.into()));
        let (conclusion, outlook) = match verdict {
            Verdict::Regression if doubts.is_empty() => (Conclusion::Regression, Outlook::Worse),
            _ if passes && doubts.is_empty() => (Conclusion::Safe, Outlook::NoWorse),
            _ => (Conclusion::CannotTell, Outlook::Open),
        };
        Ok(Some(Self {
            area: criterion.area,
            part,
            metric: criterion.public_name(),
            name: criterion.name.clone(),
            old,
            new,
            change: relative_change(old, new),
            interval: test.map(|test| test.welch.interval()).filter(|_| old > 0.0),
            threshold,
            conclusion,
            outlook,
            is_gain: verdict == Verdict::Improvement && conclusion == Conclusion::Safe,
            doubts,
            stored_as,
            criterion,
            profile,
        }))
    }

    pub(crate) fn is_main(&self) -> bool {
        self.criterion.is_main
    }

    /// What turns a value into the unit that is shown, and that unit.
    pub(crate) fn unit(&self) -> (f64, &'static str) {
        self.criterion.unit
    }

    /// How much worse it got, in thresholds.
    pub(super) fn severity(&self) -> f64 {
        let sign =
            if self.criterion.metric.with_value(0.0).better == Better::Higher { -1.0 } else { 1.0 };
        sign * self.change.unwrap_or(0.0) / self.threshold
    }
}

/// The valid trials that had the same requests.
fn paired_trials<'a>(
    [(old, _), (new, _)]: &[Side<'a>; 2],
) -> impl Iterator<Item = [&'a Repeat; 2]> {
    old.valid().filter_map(|own| Some([own, new.valid().find(|other| other.number == own.number)?]))
}

fn paired_means(sides: &[Side; 2]) -> [f64; 2] {
    [0, 1].map(|side| {
        let values =
            paired_trials(sides).filter_map(|both| both[side].measurement.value(&sides[side].1));
        mean(&Vec::from_iter(values))
    })
}

/// Samples for a paired test of the stretches, in which both sides had the same requests. The old side's
/// are all its mean, and the new side's scatter about its own as the stretches' ratios do.
fn paired_stretches(store: &Store, sides: &[Side; 2]) -> Result<[Vec<f64>; 2]> {
    let mut ratios = Vec::new();
    for [old, new] in paired_trials(sides) {
        let stretches = |trial, name: &str| {
            let series = store.details(trial)?.series.remove(&by_stretch(name));
            Ok::<_, trial::Error>(series.map_or(Vec::new(), |series| series.values))
        };
        let both = stretches(old, &sides[0].1)?.into_iter().zip(stretches(new, &sides[1].1)?);
        ratios.extend(
            both.filter_map(|(old, new)| Some((new? / old?).ln()))
                .filter(|ratio| ratio.is_finite()),
        );
    }
    let ([old, new], middle) = (paired_means(sides), mean(&ratios));
    Ok([vec![old; ratios.len()], ratios.iter().map(|ratio| new * (ratio - middle).exp()).collect()])
}
