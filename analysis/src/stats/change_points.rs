//! Where a series moves to a new level and stays there.
//!
//! This finds the partition that PELT finds, by the plain recurrence that PELT prunes. A segment
//! costs its absolute distances from its median, so an outlier costs the same wherever it lies and
//! gains nothing from a change point.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::median;

/// Times the logarithm of the length, in units of the noise. The usual 2 or 3 finds changes in
/// real histories' drift.
const PENALTY: f64 = 8.0;
/// From the median distance between neighbours to a normal distribution's standard deviation.
const NEIGHBOURS_TO_DEVIATION: f64 = 1.4826 / std::f64::consts::SQRT_2;
/// Costs are whole numbers of this part of the noise, so that heaps can order them.
const RESOLUTION: f64 = 1024.0;

/// The index that starts each segment but the first. The noise is taken as at least `least_noise`.
pub(crate) fn change_points(values: &[f64], shortest: usize, least_noise: f64) -> Vec<usize> {
    let count = values.len();
    if count < 2 * shortest {
        return Vec::new();
    }
    let steps: Vec<f64> = values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
    let range = steps.iter().copied().fold(0.0, f64::max);
    // A series of exact values has no noise, and any step in it counts.
    let noise = (median(&steps) * NEIGHBOURS_TO_DEVIATION).max(least_noise).max(range * 1e-6);
    let scaled: Vec<i64> =
        values.iter().map(|value| ((value - values[0]) / noise * RESOLUTION) as i64).collect();
    let penalty = (PENALTY * (count as f64).ln() * RESOLUTION) as i128;

    // For each end: the least cost up to there, and where its last segment starts.
    let mut best: Vec<Option<(i128, usize)>> = vec![None; count + 1];
    best[0] = Some((0, 0));
    for start in 0..count {
        let Some((before, _)) = best[start] else { continue };
        let mut segment = Halves::default();
        for end in start + 1..=count {
            let candidate = (before + penalty + segment.add(scaled[end - 1]), start);
            if end - start >= shortest && best[end].is_none_or(|known| candidate < known) {
                best[end] = Some(candidate);
            }
        }
    }
    let earlier = |&end: &usize| best[end].map(|(_, start)| start).filter(|&start| start > 0);
    let mut starts: Vec<usize> = std::iter::successors(earlier(&count), earlier).collect();
    starts.reverse();
    starts
}

/// Values split at their median. The lower half holds the middle one, if there is one.
#[derive(Default)]
struct Halves {
    lower: BinaryHeap<i64>,
    upper: BinaryHeap<Reverse<i64>>,
    upper_less_lower: i128,
}

impl Halves {
    /// Returns the sum of all distances from the median.
    fn add(&mut self, mut value: i64) -> i128 {
        if self.lower.len() > self.upper.len() {
            if let Some(mut top) = self.lower.peek_mut().filter(|top| **top > value) {
                self.upper_less_lower += i128::from(*top) - i128::from(value);
                std::mem::swap(&mut *top, &mut value);
            }
            self.upper.push(Reverse(value));
            self.upper_less_lower += i128::from(value);
            return self.upper_less_lower;
        }
        if let Some(mut bottom) = self.upper.peek_mut().filter(|bottom| bottom.0 < value) {
            self.upper_less_lower += i128::from(value) - i128::from(bottom.0);
            std::mem::swap(&mut bottom.0, &mut value);
        }
        self.lower.push(value);
        self.upper_less_lower -= i128::from(value);
        self.upper_less_lower + self.lower.peek().map_or(0, |&middle| middle.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_running_cost_is_the_sum_of_distances_from_the_median() {
        let values = [5.0, -3.0, 9.0, 9.0, 0.0, -20.0, 7.0, 1.0];
        let mut halves = Halves::default();
        for end in 1..=values.len() {
            let expected: f64 =
                values[..end].iter().map(|value| (value - median(&values[..end])).abs()).sum();
            assert_eq!(halves.add(values[end - 1] as i64) as f64, expected);
        }
    }

    #[test]
    fn a_step_is_a_change_and_an_outlier_is_not() {
        let mut values: Vec<f64> = (0..60)
            .map(|index| f64::from(index * 7 % 5) + if index < 40 { 100.0 } else { 90.0 })
            .collect();
        values[10] = 0.0;
        assert_eq!(change_points(&values, 5, 0.0), [40]);
        assert_eq!(change_points(&[[1.0; 6], [2.0; 6]].concat(), 5, 0.0), [6]);
        assert!(change_points(&[3.0; 20], 5, 0.0).is_empty());
    }
}
