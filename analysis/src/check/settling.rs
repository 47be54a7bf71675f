//! Which trials were still moving when their window opened.

use trial::metrics::{Role, SCHEDULED};
use trial::units::Span;
use trial::{Result, Series};

use super::shape;
use crate::Store;
use crate::results::Repeats;

/// The parameter of a benchmark whose rate follows steps or ramps.
const STEPS: &str = "steps";
/// That of one whose popularity moves. It begins with when.
const MOVES: &str = "drift";

/// A series of one trial that was still moving: its name, the repeat, and the change.
pub(super) type Drift = (String, u32, f64);

pub(super) fn drifts(
    store: &Store,
    repeats: &Repeats,
    threshold: f64,
    level_per_trial: f64,
) -> Result<Vec<Drift>> {
    let moves = repeats.benchmark.parameters.get(MOVES);
    let moves_at = moves.and_then(|times| times.split("..").next()?.parse::<Span>().ok());
    let steady_seconds = moves_at.map_or(usize::MAX, |at| at.0.as_secs() as usize);
    let mut drifts = Vec::new();
    for trial in repeats.valid() {
        let mut series = store.details(trial)?.series;
        series.values_mut().for_each(|series| series.values.truncate(steady_seconds));
        let schedule = series.remove(SCHEDULED.name());
        // Trials of format 1 did not keep their schedule.
        let is_unknown_ramp =
            schedule.is_none() && repeats.benchmark.parameters.contains_key(STEPS);
        let is_headline =
            |name: &str| trial.measurement.metrics.get(name).is_some_and(|metric| metric.headline);
        series.retain(|name, _| {
            (is_headline(name) || Role::ShowsWarming.is_of(name))
                && !(is_unknown_ramp && Role::FollowsRate.is_of(name))
        });
        let level = level_per_trial / series.len() as f64;
        for (name, series) in series {
            let schedule = schedule.as_ref().filter(|_| Role::FollowsRate.is_of(&name));
            let change = drift(&series, schedule, threshold, level);
            drifts.extend(change.map(|change| (name, trial.number, change)));
        }
    }
    Ok(drifts)
}

/// Under a schedule that rises or falls, what counts is the series for each request that fell due.
fn drift(series: &Series, schedule: Option<&Series>, threshold: f64, level: f64) -> Option<f64> {
    let known = |series: &Series| Vec::from_iter(series.values.iter().flatten().copied());
    let ramp = schedule.and_then(|schedule| Some((schedule, shape::change(&known(schedule))?)));
    let Some((schedule, ramp)) = ramp.filter(|(_, ramp)| ramp.abs() > threshold) else {
        return shape::drift(&known(series), 2.0 * threshold, level);
    };
    let seconds = series.values.iter().zip(&schedule.values);
    let ratios = seconds.filter_map(|(value, due)| Some((*value)? / (*due)?));
    let ratios: Vec<f64> = ratios.filter(|ratio| ratio.is_finite()).collect();
    // A server that saturates falls behind a rising rate, and catches up with a falling one.
    shape::drift(&ratios, 2.0 * threshold, level).filter(|change| change * ramp > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ramp_is_judged_against_its_schedule() {
        let drifts = |served: fn(f64, f64) -> f64, due: fn(f64) -> f64| {
            let series = |value: &dyn Fn(f64) -> f64| {
                Series::new("", (0..12).map(|second| Some(value(second.into()))))
            };
            drift(&series(&|second| served(second, due(second))), Some(&series(&due)), 0.05, 0.001)
                .is_some()
        };
        let (rising, flat) = (|second| 100.0 + 50.0 * second, |_| 300.0);
        assert!(!drifts(|_, due| due, rising));
        assert!(!drifts(|_, due| due.min(350.0), rising));
        assert!(drifts(|second, due| due * (0.5 + second / 24.0), rising));
        assert!(drifts(|second, due| due * (1.0 - second / 24.0), flat));
    }
}
