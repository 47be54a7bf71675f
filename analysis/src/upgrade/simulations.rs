//! The error rates that docs/vet.md promises.

use trial::metrics::{
    self, CAPACITY, Description, LATENCY_P99, REQUEST_INSTRUCTIONS, REQUEST_READS,
};
use trial::{Benchmark, Facts, Measurement, Series, Trial};

use super::{Measured, Part, Weighing};
use crate::results::{Repeat, Repeats};
use crate::stats::mean;
use crate::stats::noise::{Noise, share};
use crate::{Conclusion, Label, NewRun, Results, Store};

/// About what fits in the default time.
const MOST_TIMED_ROUNDS: u32 = 14;

fn store() -> (Store, tempfile::NamedTempFile) {
    let file = tempfile::NamedTempFile::new().unwrap();
    (Store::open_or_create(file.path()).unwrap(), file)
}

fn verdict(weighing: &Weighing, metric: &Description) -> Conclusion {
    weighing.figure(metric).unwrap().conclusion
}

/// The shares of 1,000 runs that end as a regression and as safe, where each trial scatters so much.
fn outcomes(part: Part, metric: &Description, change: f64, scatter: f64) -> [f64; 2] {
    let ((store, _file), mut noise) = (store(), Noise::new(1));
    let mut run = || {
        let side = || Results { benchmarks: vec![Repeats::default()], ..Results::default() };
        let mut measured = Measured { part, old: side(), new: side(), equal: None };
        for number in 1.. {
            for (side, level) in [(&mut measured.old, 1.0), (&mut measured.new, 1.0 + change)] {
                let mut trial = Repeat { number, ..Repeat::default() };
                // Without its unit, a count has no profile to look for.
                let value = 1e3 * level * (scatter * noise.normal()).exp();
                trial
                    .measurement
                    .record(metric.name(), trial::Metric::headline(value, "", trial::Better::None));
                side.benchmarks[0].trials.push(trial);
            }
            let weighing = measured.weigh(&store, None).unwrap();
            let is_last = number == part.most_rounds().min(MOST_TIMED_ROUNDS);
            if number >= part.fewest_rounds() && (is_last || !weighing.wants_more()) {
                return verdict(&weighing, metric);
            }
        }
        unreachable!()
    };
    let runs = Vec::from_iter((0..1000).map(|_| run()));
    [Conclusion::Regression, Conclusion::Safe].map(|end| {
        share(
            &format!("{} {change} at a scatter of {scatter}: {end}", metric.name()),
            &runs,
            |&run| run == end,
        )
    })
}

#[test]
fn timed_rounds_keep_both_chances_of_error() {
    for scatter in [0.02, 0.05, 0.15] {
        let outcomes = |change| outcomes(Part::TimedCpu, &CAPACITY, change, scatter);
        assert!(outcomes(0.0)[0] <= 0.01 && outcomes(-0.1)[1] <= 0.05);
    }
    assert!(outcomes(Part::TimedCpu, &CAPACITY, -0.3, 0.05)[0] > 0.99);
}

#[test]
fn a_short_tail_has_no_floor() {
    // It goes from 1 ms to 12.
    assert!(outcomes(Part::TimedCpu, &LATENCY_P99, 11.0, 0.3)[0] > 0.99);
}

#[test]
fn counts_are_sure_of_twice_the_threshold_and_raise_no_alarm() {
    let outcomes = |change| outcomes(Part::Cpu, &REQUEST_INSTRUCTIONS, change, 0.005);
    assert!(outcomes(0.0)[1] >= 0.995 && outcomes(0.04)[0] >= 0.995);
}

#[test]
fn the_stretches_of_one_count_are_paired() {
    let (store, _file) = store();
    let weigh = |sides: [[f64; 7]; 2]| {
        let run = store.begin_run(&NewRun::default()).unwrap();
        let [old, new] = [("old", sides[0]), ("new", sides[1])].map(|(name, stretches)| {
            let mut measurement = Measurement::default();
            measurement.set(&REQUEST_READS, mean(&stretches));
            measurement.series.insert(
                metrics::by_stretch(REQUEST_READS.name()),
                Series::new("", stretches.map(Some)),
            );
            let trial = Trial { measurement, ..Trial::new(name, Benchmark::default(), 1) };
            store.save(run, &Label::new(name, Facts::new(), None).unwrap(), &trial).unwrap();
            store.results(run, name).unwrap()
        });
        let weighing =
            Measured { part: Part::Disk, old, new, equal: None }.weigh(&store, None).unwrap();
        verdict(&weighing, &metrics::CAPACITY_READS)
    };
    let waves = [1.0, 1.3, 0.8, 1.0, 1.3, 0.8, 1.0];
    let later = [1.3, 0.8, 1.0, 1.3, 0.8, 1.0, 1.3];
    assert_eq!(weigh([waves, waves.map(|reads| 1.01 * reads)]), Conclusion::Safe);
    assert_eq!(weigh([waves, waves.map(|reads| 1.07 * reads)]), Conclusion::Regression);
    assert_eq!(weigh([waves, later]), Conclusion::CannotTell);
}
