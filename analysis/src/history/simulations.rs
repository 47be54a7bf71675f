//! The error rates of `history` that docs/verdicts.md promises, in seeded simulations.
//! `cargo test -p coldserve-analysis simulations -- --nocapture` prints them.

use super::levels::{Levels, Search};
use crate::stats::noise::{Noise, share};

const HISTORIES: u32 = 1000;

/// `label` gives the repeats of the label at a place. Returns the changes in each history.
fn simulate(labels: usize, label: impl Fn(&mut Noise, usize) -> Vec<f64>) -> Vec<Vec<usize>> {
    let mut noise = Noise::new(11);
    let history = |_| {
        let values: Vec<_> = (0..labels).map(|place| label(&mut noise, place)).collect();
        Search { is_interleaved: false, level: 0.01 }.run(&values).unwrap().starts
    };
    (0..HISTORIES).map(history).collect()
}

fn around(level: f64, scatter: f64, repeats: usize, noise: &mut Noise) -> Vec<f64> {
    (0..repeats).map(|_| level * (1.0 + scatter * noise.normal())).collect()
}

fn levels_of(values: &[f64]) -> Levels {
    let labels: Vec<_> = values.iter().map(|&value| vec![value]).collect();
    Search { is_interleaved: false, level: 0.01 }.run(&labels).unwrap()
}

#[test]
fn noise_seldom_shows_a_change() {
    type Label = fn(&mut Noise, usize) -> Vec<f64>;
    let kinds: [(&str, Label); 5] = [
        ("normal", |noise, _| around(100.0, 0.05, 1, noise)),
        ("log-normal", |noise, _| vec![(0.3 * noise.normal()).exp()]),
        ("with 5 repeats", |noise, _| around(100.0, 0.05, 5, noise)),
        ("with 3 repeats and drift between runs", |noise, _| {
            let level = 100.0 + 2.0 * noise.normal();
            around(level, 0.005, 3, noise)
        }),
        ("with wild outliers", |noise, place| {
            let is_wild = place % 9 == 4;
            around(if is_wild { 50.0 } else { 100.0 }, 0.02, 1, noise)
        }),
    ];
    for (kind, label) in kinds {
        for labels in [10, 30, 60] {
            let what = format!("false change in {labels} labels, {kind}");
            assert!(share(&what, &simulate(labels, label), |starts| !starts.is_empty()) <= 0.02);
        }
    }
}

#[test]
fn a_drop_in_the_last_three_labels_is_put_on_its_label() {
    for (first, after) in [(27, 90.0), (28, 85.0), (29, 85.0), (27, 50.0)] {
        let found = simulate(30, |noise, place| {
            around(if place < first { 100.0 } else { after }, 0.02, 1, noise)
        });
        let what = format!("a drop to {after}% in the last {} of 30", 30 - first);
        assert!(share(&what, &found, |starts| starts == &[first]) >= 0.95);
    }
}

#[test]
fn both_steps_are_found_where_noise_grows_with_the_level() {
    let found = simulate(60, |noise, place| {
        around([200.0, 300.0, 1000.0, 1000.0][place / 15], 0.05, 1, noise)
    });
    assert!(share("both steps of three levels", &found, |starts| starts == &[15, 30]) >= 0.9);
}

#[test]
fn repeats_show_levels_that_last_only_two_labels() {
    let found =
        simulate(8, |noise, place| around([100.0, 80.0, 100.0, 125.0][place / 2], 0.02, 5, noise));
    assert!(
        share("three steps in 8 labels of 5 repeats", &found, |starts| starts == &[2, 4, 6])
            >= 0.95
    );
}

#[test]
fn a_boundary_stays_where_the_values_put_it() {
    for first in 2..12 {
        let value =
            |place: usize| (if place < first { 800.0 } else { 400.0 }) + (place * 5 % 7) as f64;
        assert_eq!(levels_of(&Vec::from_iter((0..12).map(value))).starts, [first]);
    }
    let mut values = Vec::from_iter((0..28).map(|place| f64::from(500 + place * 5 % 7)));
    values.extend([100.0, 300.0]);
    assert_eq!(levels_of(&values).starts, [28]);
    assert_eq!(levels_of(&[3.0; 20]), Levels::default());
}

#[test]
fn a_stray_is_no_change_unless_one_starts_with_it() {
    let mut values: Vec<f64> = (0..40)
        .map(|place| f64::from(place * 7 % 5) / 4.0 + if place < 25 { 100.0 } else { 80.0 })
        .collect();
    (values[0], values[10], values[12], values[25], values[39]) = (30.0, 20.0, 25.0, 10.0, 15.0);
    assert_eq!(levels_of(&values), Levels { starts: vec![25], outliers: vec![0, 10, 12, 25, 39] });
}

#[test]
fn interleaved_labels_show_the_small_steps_between_steady_neighbours() {
    let simulate = |levels: [(f64, f64); 8]| {
        let mut noise = Noise::new(3);
        let history = |_| {
            let labels = levels.map(|(level, scatter)| around(level, scatter, 5, &mut noise));
            Search { is_interleaved: true, level: 0.01 }.run(&labels).unwrap().starts
        };
        (0..HISTORIES).map(history).collect::<Vec<_>>()
    };
    let scatters = [0.01, 0.01, 0.02, 0.02, 0.03, 0.03, 0.09, 0.09];
    let flat = simulate(scatters.map(|scatter| (100.0, scatter)));
    assert!(
        share("false change in 8 interleaved labels", &flat, |starts| !starts.is_empty()) <= 0.02
    );
    let levels = [108.0, 100.0, 70.0, 70.0, 70.0, 70.0, 100.0, 100.0];
    let found = simulate(std::array::from_fn(|place| (levels[place], scatters[place])));
    assert!(share("three steps beside noisy labels", &found, |starts| starts == &[1, 2, 6]) >= 0.9);
}
