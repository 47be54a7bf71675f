//! The error rates that docs/verdicts.md promises, in seeded simulations of 20 metrics.
//! `cargo test -p coldserve-analysis simulations -- --nocapture` prints them.

use trial::units::Share;
use trial::{Benchmark, Better, Metric};

use super::judge::{Judge, Judgement};
use crate::results::{Repeat, Repeats};
use crate::stats::noise::{Noise, share};
use crate::{Spread, Verdict};

const COMPARISONS: u32 = 1000;
const METRICS: usize = 20;

/// `value` gets whether it is for the one metric of B's that may differ. Trials are added to both
/// sides of a benchmark for as long as `more` asks it of either, as a run does.
fn simulate(
    more: impl Fn(&Repeats) -> bool,
    value: impl Fn(&mut Noise, bool) -> f64,
) -> Vec<Vec<Judgement>> {
    let mut noise = Noise::new(7);
    let comparison = |_| {
        let pair = |metric| {
            let benchmark = Benchmark::new(format!("{metric:02}"), Default::default());
            let mut pair =
                [0, 1].map(|_| Repeats { benchmark: benchmark.clone(), trials: Vec::new() });
            while pair.iter().any(&more) {
                for (side, repeats) in pair.iter_mut().enumerate() {
                    let mut trial = Repeat::default();
                    let value = value(&mut noise, (side, metric) == (1, 0));
                    trial.measurement.record("speed", Metric::headline(value, "", Better::Higher));
                    repeats.trials.push(trial);
                }
            }
            pair
        };
        let pairs = Vec::from_iter((0..METRICS).map(pair));
        let judge = Judge { threshold: 0.05, stops_early: false };
        judge.metrics(&Vec::from_iter(pairs.iter().map(<[_; 2]>::each_ref)))
    };
    (0..COMPARISONS).map(comparison).collect()
}

fn repeats(count: usize) -> impl Fn(&Repeats) -> bool {
    move |repeats| repeats.trials.len() < count
}

fn assert_few_false_alarms(noise: &str, comparisons: &[Vec<Judgement>]) {
    let alarm = |results: &Vec<Judgement>| {
        results.iter().any(|result| result.verdict < Verdict::Inconclusive)
    };
    assert!(share(&format!("false alarms, {noise}"), comparisons, alarm) <= 0.05);
    let flag = |results: &Vec<Judgement>| {
        results.iter().any(|result| matches!(result.spread, Spread::Wider | Spread::Narrower))
    };
    assert!(share(&format!("false flags of spread, {noise}"), comparisons, flag) <= 0.05);
}

#[test]
fn noise_of_any_shape_seldom_raises_an_alarm() {
    for count in [5, 10] {
        assert_few_false_alarms(
            &format!("{count} normal"),
            &simulate(repeats(count), |noise, _| 100.0 + 5.0 * noise.normal()),
        );
    }
    assert_few_false_alarms(
        "5 log-normal",
        &simulate(repeats(5), |noise, _| (0.3 * noise.normal()).exp()),
    );
    assert_few_false_alarms(
        "10 of two peaks",
        &simulate(repeats(10), |noise, _| noise.two_peaks()),
    );
}

#[test]
fn stopping_when_the_interval_is_narrow_seldom_raises_an_alarm() {
    let adaptive = |repeats: &Repeats| match repeats.trials.len() {
        0..3 => true,
        count => count < 15 && repeats.is_imprecise(Share(0.02)),
    };
    for percent in [1.0, 2.0, 3.0, 5.0] {
        let comparisons = simulate(adaptive, |noise, _| 100.0 + percent * noise.normal());
        assert_few_false_alarms(&format!("adaptive at {percent}%"), &comparisons);
    }
}

#[test]
fn quiet_benchmarks_are_called_unchanged() {
    let results = simulate(repeats(5), |noise, _| 100.0 + noise.normal()).concat();
    assert!(
        share("no-change at 1% noise", &results, |result| result.verdict == Verdict::NoChange)
            >= 0.9
    );
}

#[test]
fn a_drop_of_a_tenth_is_found() {
    let all = simulate(repeats(5), |noise, differs| {
        (100.0 + 2.0 * noise.normal()) * if differs { 0.9 } else { 1.0 }
    });
    assert!(
        share("10% drop found", &all, |results| results[0].verdict == Verdict::Regression) >= 0.9
    );
}

#[test]
fn a_wider_spread_is_found_and_a_shift_is_not_taken_for_one() {
    let all = simulate(repeats(10), |noise, differs| {
        100.0 + noise.normal() * if differs { 10.0 } else { 1.0 }
    });
    assert!(share("wider spread found", &all, |results| results[0].spread == Spread::Wider) >= 0.8);
    let all = simulate(repeats(10), |noise, differs| {
        (100.0 + 3.0 * noise.normal()) * if differs { 0.8 } else { 1.0 }
    });
    assert!(
        share("shift taken for spread", &all, |results| results[0].spread == Spread::Wider) <= 0.01
    );
}
