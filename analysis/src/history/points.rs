//! The means of a row of labels, on the scale that suits their noise.

use std::ops::Range;

use crate::stats::{mean, median, noise_between_neighbours, partition_by_medians, variance};

/// A level that has not lasted must differ from its neighbour by this share.
const LEAST_CHANGE: f64 = 0.05;
/// Over a narrower range, logarithms would change nothing.
const WIDE_RANGE: f64 = 1.5;

/// A label's mean.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) place: usize,
    pub(super) plain: f64,
    /// On the scale where noise is the same at every level, as is the variance.
    pub(super) scaled: f64,
    /// Between its repeats.
    pub(super) variance: Option<f64>,
    pub(super) repeats: usize,
}

/// Takes logarithms where noise grows with the level, which is where they fit better.
pub(super) fn on_best_scale(labels: &[Vec<f64>]) -> Vec<Point> {
    let on_scale = |scale: fn(f64) -> f64| {
        let point = |(place, values): (usize, &Vec<f64>)| {
            let scaled: Vec<f64> = values.iter().copied().map(scale).collect();
            let variance = Some(variance(&scaled)).filter(|variance| variance.is_finite());
            Point {
                place,
                plain: mean(values),
                scaled: mean(&scaled),
                variance,
                repeats: values.len(),
            }
        };
        labels.iter().enumerate().map(point).collect::<Vec<_>>()
    };
    let linear = on_scale(|value| value);
    let means = || linear.iter().map(|point| point.plain);
    let is_wide = means().fold(0.0, f64::max) > WIDE_RANGE * means().fold(f64::INFINITY, f64::min);
    if !is_wide || labels.iter().flatten().any(|&value| value <= 0.0) {
        return linear;
    }
    // The negative logarithm of the likelihood under Laplace noise, with a charge for each level.
    let misfit = |points: &[Point]| {
        let segments = segments(&by_medians(points), points.len());
        let distances = segments.iter().flat_map(|segment| {
            let middle = level(&points[segment.clone()], |point| point.scaled);
            points[segment.clone()].iter().map(move |point| (point.scaled - middle).abs())
        });
        let count = points.len() as f64;
        count * distances.sum::<f64>().ln() + 2.0 * count.ln() * segments.len() as f64
    };
    let logarithmic = on_scale(f64::ln);
    let stretch: f64 = logarithmic.iter().map(|point| point.scaled).sum();
    if misfit(&logarithmic) + stretch < misfit(&linear) { logarithmic } else { linear }
}

pub(super) fn by_medians(points: &[Point]) -> Vec<usize> {
    let errors =
        points.iter().filter_map(|point| Some((point.variance? / point.repeats as f64).sqrt()));
    let values = scaled(points);
    partition_by_medians(
        &values,
        noise_between_neighbours(&values).max(median(&errors.collect::<Vec<_>>())),
    )
}

pub(super) fn segments(starts: &[usize], count: usize) -> Vec<Range<usize>> {
    [&[0], starts, &[count]].concat().windows(2).map(|pair| pair[0]..pair[1]).collect()
}

pub(super) fn has_repeats(points: &[Point]) -> bool {
    2 * points.iter().filter(|point| point.variance.is_some()).count() > points.len()
}

pub(super) fn matters(before: f64, after: f64) -> bool {
    (after - before).abs() >= LEAST_CHANGE * before.abs() && after != before
}

pub(super) fn scaled(points: &[Point]) -> Vec<f64> {
    points.iter().map(|point| point.scaled).collect()
}

pub(super) fn level(points: &[Point], value: fn(&Point) -> f64) -> f64 {
    median(&points.iter().map(value).collect::<Vec<_>>())
}
