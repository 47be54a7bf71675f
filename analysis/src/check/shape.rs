//! Shapes that a mean and a deviation hide.

use crate::stats::{correlation, mean, variance};

const FEWEST_FOR_GROUPS: usize = 6;
/// Between the groups' means, in standard deviations within them. The best split of ten normal
/// values gives about 3, and seldom 6.
const SEPARATION: f64 = 7.0;
const FEWEST_SECONDS: usize = 5;

/// The size and mean of a low and a high group, if the values fall into two that are further apart
/// than `threshold` of their mean. One stray value is not a group.
pub(super) fn two_groups(values: &[f64], threshold: f64) -> Option<[(usize, f64); 2]> {
    let mut sorted = Some(values.to_vec()).filter(|values| values.len() >= FEWEST_FOR_GROUPS)?;
    sorted.sort_by(f64::total_cmp);
    let gap = |&at: &usize| sorted[at] - sorted[at - 1];
    let (low, high) =
        sorted.split_at((2..sorted.len() - 1).max_by(|a, b| gap(a).total_cmp(&gap(b)))?);
    let squares = |group: &[f64]| variance(group) * (group.len() - 1) as f64;
    let within = ((squares(low) + squares(high)) / (sorted.len() - 2) as f64).sqrt();
    let between = mean(high) - mean(low);
    (between > (SEPARATION * within).max(threshold * mean(values).abs()))
        .then(|| [low, high].map(|group| (group.len(), mean(group))))
}

/// From a window's first quarter to its second half, as a share of the larger.
pub(super) fn change(seconds: &[f64]) -> Option<f64> {
    let count = Some(seconds.len()).filter(|&count| count >= FEWEST_SECONDS)?;
    let (early, late) = (mean(&seconds[..count / 4]), mean(&seconds[count / 2..]));
    Some((late - early) / early.abs().max(late.abs()))
}

/// That change, if it is over `least` and surely no accident. It may be a steady slope, or a start
/// unlike the rest.
pub(super) fn drift(seconds: &[f64], least: f64, level: f64) -> Option<f64> {
    let (count, change) = (seconds.len(), change(seconds)?);
    let shapes: [&dyn Fn(f64) -> f64; 3] =
        [&|at| at, &|at| (-4.0 * at).exp(), &|at| f64::from(at < 0.2)];
    let fits = |shape: &&dyn Fn(f64) -> f64| {
        let expected: Vec<f64> =
            (0..count).map(|second| shape(second as f64 / count as f64)).collect();
        correlation(&expected, seconds)
            .is_some_and(|(_, p_value)| p_value < level / shapes.len() as f64)
    };
    (change.abs() > least && shapes.iter().any(fits)).then_some(change)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_must_be_tight_apart_and_more_than_one_value() {
        assert_eq!(
            two_groups(&[100.0, 107.0, 100.5, 107.5, 99.5, 106.5], 0.05),
            Some([(3, 100.0), (3, 107.0)])
        );
        assert_eq!(two_groups(&[100.0, 102.0, 100.0, 102.0, 100.0, 102.0], 0.05), None);
        assert_eq!(two_groups(&[100.0, 101.0, 99.0, 100.0, 100.5, 150.0], 0.05), None);
        assert_eq!(two_groups(&[90.0, 94.0, 98.0, 102.0, 106.0, 110.0], 0.05), None);
    }

    #[test]
    fn a_slope_or_a_slow_start_is_drift_and_noise_is_not() {
        let drifts = |seconds: [f64; 10]| drift(&seconds, 0.1, 0.001).is_some();
        assert!(drifts([50.0, 56.0, 59.0, 66.0, 70.0, 74.0, 81.0, 85.0, 89.0, 96.0]));
        assert!(drifts([300.0, 290.0, 101.0, 99.0, 104.0, 97.0, 100.0, 102.0, 98.0, 100.0]));
        assert!(!drifts([130.0, 140.0, 70.0, 120.0, 150.0, 60.0, 110.0, 130.0, 80.0, 100.0]));
        assert!(!drifts([0.0; 10]));
    }
}
