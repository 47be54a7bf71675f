//! The error rates and the rounds that docs/vet.md promises, and that `vet` agrees with `compare`.

use trial::metrics::{CAPACITY, LATENCY_P99};
use trial::units::Share;
use trial::{Benchmark, Measurement, Warning, codes};

use super::{Outlook, Sides, Upgrade, Weighing};
use crate::results::{Repeat, Repeats};
use crate::stats::noise::{Noise, share};
use crate::{Comparison, Conclusion, Results, Store, Verdict};

const THRESHOLD: Share = Share(0.05);
/// About what fits in the default time.
const MOST_ROUNDS: u32 = 14;

/// One run. `harm` changes each trial of the new side, and `look` sees each round's answer.
fn vet(
    noise: &mut Noise,
    scatter: f64,
    harm: impl Fn(&mut Noise, &mut Measurement),
    mut look: impl FnMut(&[Results; 2], &Weighing),
) -> Weighing {
    let mut sides = ["old", "new"].map(|label| {
        let benchmark = Benchmark::new("web", [(Benchmark::RATE.into(), "100".into())].into());
        let benchmarks = vec![Repeats { benchmark, trials: Vec::new() }];
        Results { label: label.into(), benchmarks, stops_early: true, ..Results::default() }
    });
    let mut number = 0;
    loop {
        number += 1;
        for side in &mut sides {
            let mut trial = Repeat { number, ..Repeat::default() };
            for metric in [CAPACITY, LATENCY_P99] {
                trial.measurement.set(&metric, 1e5 * (scatter * noise.normal()).exp());
            }
            if side.label == "new" {
                harm(noise, &mut trial.measurement);
            }
            side.benchmarks[0].trials.push(trial);
        }
        let weighing = Weighing::new(&sides[0], &sides[1], THRESHOLD);
        look(&sides, &weighing);
        if weighing.conclusion != Conclusion::CannotTell || number == MOST_ROUNDS {
            return weighing;
        }
    }
}

fn scale(trial: &mut Measurement, metric: &str, factor: f64) {
    trial.metrics.get_mut(metric).unwrap().value *= factor;
}

/// The shares of 1,000 runs that end as a regression and as safe, and their mean rounds.
fn outcomes(change: f64, scatter: f64) -> [f64; 3] {
    let mut noise = Noise::new(1);
    let harm = |_: &mut Noise, trial: &mut _| scale(trial, CAPACITY.name(), 1.0 + change);
    let runs = Vec::from_iter((0..1000).map(|_| vet(&mut noise, scatter, harm, |_, _| {})));
    let rounds = runs.iter().map(|run| run.rounds as f64).sum::<f64>() / runs.len() as f64;
    let [alarms, passes] = [Conclusion::Regression, Conclusion::Safe].map(|end| {
        let what = format!("{change} at a scatter of {scatter}, in {rounds:.1} rounds, {end}");
        share(&what, &runs, |run| run.conclusion == end)
    });
    [alarms, passes, rounds]
}

#[test]
fn looking_after_every_round_keeps_both_chances_of_error() {
    for scatter in [0.02, 0.05, 0.15] {
        assert!(outcomes(0.0, scatter)[0] <= 0.01 && outcomes(-0.1, scatter)[1] <= 0.05);
    }
}

#[test]
fn a_clear_case_ends_within_a_few_rounds() {
    for (change, scatter, most_rounds) in
        [(0.0, 0.02, 3.5), (0.0, 0.03, 4.0), (-0.3, 0.02, 3.5), (-0.3, 0.05, 4.0)]
    {
        let [alarms, passes, rounds] = outcomes(change, scatter);
        assert!(if change < 0.0 { alarms } else { passes } > 0.99 && rounds < most_rounds);
    }
}

#[test]
fn vet_and_compare_agree_after_every_round() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let store = Store::open_or_create(file.path()).unwrap();
    let harms: [fn(&mut Noise, &mut Measurement); 7] = [
        |_, _| {},
        |_, trial| scale(trial, CAPACITY.name(), 0.95),
        |_, trial| scale(trial, CAPACITY.name(), 0.85),
        |_, trial| scale(trial, LATENCY_P99.name(), 1.6),
        |noise, trial| scale(trial, CAPACITY.name(), (0.4 * noise.normal()).exp()),
        |noise, trial| _ = (noise.normal() > 0.0).then(|| trial.fail("it died")),
        |noise, trial| {
            scale(trial, CAPACITY.name(), 0.8);
            (noise.normal() > 0.0).then(|| trial.warn(Warning::new(codes::HOST_BUSY, "", "")));
        },
    ];
    let agree = |[old, new]: &[Results; 2], weighing: &Weighing| {
        let comparison = Comparison::new(&store, old, new, Some(THRESHOLD)).unwrap();
        let has_regressed = comparison.conclusion == Conclusion::Regression;
        let has_longer_tail = comparison.warnings.iter().any(|one| one.code == codes::LONGER_TAIL);
        assert_eq!(weighing.conclusion == Conclusion::Regression, has_regressed || has_longer_tail);
        if weighing.loss.as_ref().is_some_and(|loss| loss.contains("spread")) {
            let sides = Sides { old, new, equal: None };
            let summary = Upgrade::new(&store, sides, THRESHOLD, Vec::new(), None).unwrap().summary;
            assert!(summary.starts_with("Regression: new has a wider spread"), "{summary}");
        }
        if let Some(figure) = weighing.figure(&CAPACITY) {
            let result = comparison.results.iter().find(|one| one.metric == figure.metric).unwrap();
            assert_eq!(
                figure.outlook == Some(Outlook::Worse),
                result.verdict == Verdict::Regression
            );
        }
    };
    let mut noise = Noise::new(5);
    for (place, harm) in harms.into_iter().enumerate() {
        let scatters = [0.01, 0.03, 0.08].repeat(40).into_iter();
        let runs = Vec::from_iter(scatters.map(|scatter| vet(&mut noise, scatter, harm, agree)));
        let found = runs.iter().any(|run| run.conclusion == Conclusion::Regression);
        assert!(found || place == 0, "harm {place} tests nothing");
    }
}
