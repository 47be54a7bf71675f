//! The expected values are SciPy 1.17.1's, from the functions that each test names.

use super::*;

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64]) {
    let is_close = |(found, expected): (&f64, &f64)| (found / expected - 1.0).abs() < 1e-8;
    assert!(found.iter().zip(expected).all(is_close), "{found:?} is not {expected:?}");
}

/// `ttest_ind(equal_var=False)` with its `confidence_interval`, and `t.interval`.
#[test]
fn welchs_test_and_students_interval_match() {
    let cases: [(&[f64], &[f64], [f64; 5]); 3] = [
        (
            &[100.2, 98.7, 101.5, 99.1, 100.9],
            &[91.3, 88.2, 93.9, 90.4, 89.6, 92.8],
            [
                2.7303245017384585e-05,
                -0.11298373244459697,
                -0.06753634992074452,
                98.61504694876115,
                101.54495305123885,
            ],
        ),
        (
            &[5.0, 5.5],
            &[4.0, 7.0, 6.5],
            [
                0.7066183894713841,
                -0.4617210776231753,
                1.1695726155553892,
                2.0734488159563265,
                8.426551184043674,
            ],
        ),
        (
            &[-1.5, 0.2, 0.9, -2.4],
            &[3.1, 0.0, 7.7, 4.2],
            [
                0.06055101812487055,
                -0.43777188431899694,
                13.152057598604712,
                -3.1132093940348415,
                1.7132093940348414,
            ],
        ),
    ];
    for (a, b, expected) in cases {
        let test = Welch::new(a, b).unwrap();
        assert_close(
            &[&[test.p_value][..], &test.interval(), &Estimate::of(a).unwrap().interval.unwrap()]
                .concat(),
            &expected,
        );
    }
}

#[test]
fn only_what_can_be_negative_falls_by_more_than_all_of_it() {
    let lowest = |b: &[f64]| Welch::new(&[1.0, 1.0, 0.97, 1.0], b).unwrap().interval()[0];
    assert_eq!(lowest(&[0.0; 4]), -1.0);
    assert!(lowest(&[-1.0; 4]) < -2.0);
}

/// `pearsonr` and `chi2.cdf`.
#[test]
fn correlation_and_the_chance_of_scatter_match() {
    let (r, p_value) =
        correlation(&[1.0, 2.0, 3.0, 4.0, 5.0, 7.0], &[2.1, 1.9, 3.7, 3.9, 5.8, 5.5]).unwrap();
    assert_close(
        &[r, p_value, chance_of_less_scatter(1.3, 10)],
        &[0.9121123061861163, 0.011246936970376946, 0.9146731951350449],
    );
}

/// `permutation_test` over all splits. Shuffling at random comes near its p-value, not onto it.
#[test]
fn the_test_of_spread_fires_at_the_exact_p_value() {
    let (a, b, p_value) = (
        [100.5, 99.2, 101.1, 98.8, 100.1, 99.7, 100.9, 99.4],
        [104.0, 95.5, 100.3, 107.2, 92.9, 98.1, 103.3, 99.9],
        0.009945609945609946,
    );
    let at = |level| Spread::of(&a, &b, &Welch::new(&a, &b).unwrap(), level, 0.01);
    assert_eq!([at(1.6 * p_value), at(p_value / 1.6)], [Spread::Wider, Spread::Inconclusive]);
}

#[test]
fn holm_stops_at_the_first_p_value_that_is_too_large() {
    assert_eq!(holm_cutoff([0.04, 0.01, 0.03, 0.016].into_iter(), 0.05), 0.016);
    assert!(holm_cutoff([0.03, 0.04].into_iter(), 0.05) < 0.0);
}
