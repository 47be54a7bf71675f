//! Where a series moves to a new level: the partitions that PELT finds, by the plain recurrence
//! that PELT prunes. Each is given as the index that starts each segment but the first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{mean, median};

/// Times the logarithm of the length, in units of the noise. The usual 2 or 3 finds changes in
/// real histories' drift.
const PENALTY: f64 = 8.0;
/// To a normal distribution's standard deviation, from the median distance between neighbours and
/// from the mean of the least four fifths of those distances.
const MEDIAN_TO_DEVIATION: f64 = 1.4826 / std::f64::consts::SQRT_2;
const TRIMMED_TO_DEVIATION: f64 = 1.0 / 0.79;
/// Costs are whole numbers of this part of the noise, so that heaps can order them.
const RESOLUTION: f64 = 1024.0;

/// The standard deviation within levels. The median alone is zero where most values are rounded alike.
pub(crate) fn noise_between_neighbours(values: &[f64]) -> f64 {
    let mut steps: Vec<f64> = values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
    steps.sort_by(f64::total_cmp);
    (median(&steps) * MEDIAN_TO_DEVIATION)
        .max(mean(&steps[..steps.len() * 4 / 5]) * TRIMMED_TO_DEVIATION)
}

/// A segment costs its absolute distances from its median, so a mild outlier costs the same
/// wherever it lies. A wild one becomes a segment of its own.
pub(crate) fn partition_by_medians(values: &[f64], noise: f64) -> Vec<usize> {
    let range = values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).fold(0.0, f64::max);
    // A series of exact values has no noise, and any step in it counts.
    let noise = noise.max(range * 1e-6);
    let penalty = PENALTY * (values.len() as f64).ln() * RESOLUTION;
    partition(values.len(), penalty, || {
        let mut halves = Halves::default();
        move |at| halves.add(((values[at] - values[0]) / noise * RESOLUTION) as i64) as f64
    })
}

/// A segment costs its squared distances from its mean, each over that value's squared error.
pub(crate) fn partition_by_means(
    values: &[f64],
    squared_errors: &[f64],
    penalty: f64,
) -> Vec<usize> {
    let least_error =
        (values.iter().fold(0.0, |most: f64, value| most.max(value.abs())) * 1e-6).powi(2);
    partition(values.len(), penalty, || {
        let (mut weights, mut mean, mut cost) = (0.0, 0.0, 0.0);
        move |at| {
            // West's weighted form of Welford's update.
            let (weight, distance) =
                (1.0 / squared_errors[at].max(least_error).max(1e-100), values[at] - mean);
            weights += weight;
            mean += distance * (weight / weights);
            cost += weight * distance * distance * (1.0 - weight / weights);
            cost
        }
    })
}

/// `segment` makes an empty one: a function that adds the value at an index, and returns its cost.
fn partition<S: FnMut(usize) -> f64>(
    count: usize,
    penalty: f64,
    segment: impl Fn() -> S,
) -> Vec<usize> {
    // For each end: the least cost up to there, and where its last segment starts.
    let mut best = vec![(f64::INFINITY, 0); count + 1];
    best[0].0 = 0.0;
    for start in 0..count {
        let (before, mut add) = (best[start].0, segment());
        for (last, best) in (start..).zip(&mut best[start + 1..]) {
            let cost = before + penalty + add(last);
            if cost < best.0 {
                *best = (cost, start);
            }
        }
    }
    let earlier = |&end: &usize| Some(best[end].1).filter(|&start| start > 0);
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
    fn a_value_counts_for_as_much_as_it_is_sure() {
        let values = [10.0, 10.1, 12.0, 12.1];
        assert_eq!(partition_by_means(&values, &[0.01; 4], 9.0), [2]);
        assert!(partition_by_means(&values, &[0.01, 0.01, 1.0, 1.0], 9.0).is_empty());
    }
}
