//! One figure for a label: how it does against a baseline over all headline metrics.

use trial::{Better, Metric};

use crate::results::Repeats;
use crate::stats::mean;
use crate::{Estimate, Results};

/// So that a metric that never varies does not outweigh all the rest.
const LEAST_NOISE: f64 = 0.01;
/// For a metric with a single repeat.
const ASSUMED_NOISE: f64 = 0.05;

/// The weighted geometric mean of ratios to `baseline`, turned so that above 1 is better.
///
/// A metric's weight is the inverse of its coefficient of variation, divided among the metrics of
/// its benchmark. Those without a direction or a mean above zero on both sides are left out.
pub(crate) fn index(baseline: &Results, results: &Results) -> Option<f64> {
    let (mut weighted, mut weights) = (0.0, 0.0);
    for (a, b) in baseline.in_common_with(results) {
        let is_zero = |name, metric| {
            mean(&on_ratio_scale(a, name, metric)) > 0.0
                && mean(&on_ratio_scale(b, name, metric)) == 0.0
        };
        let (in_a, in_b) = (a.metrics(), b.metrics());
        let has_no_ratio = |(&name, metric): (_, &&Metric)| {
            metric.headline
                && in_b.get(name).map_or(b.counts().failed > 0, |other| {
                    !metric.means_the_same_as(other)
                        || metric.better == Better::Higher && is_zero(name, other)
                })
        };
        // Leaving out the worst outcome of all would flatter the label.
        if in_a.iter().any(has_no_ratio) {
            return None;
        }
        let term = |(name, metric): (&str, &Metric)| {
            let sign = match metric.better {
                Better::Higher if metric.headline => 1.0,
                Better::Lower if metric.headline => -1.0,
                _ => return None,
            };
            let [a, b] = [a, b].map(|side| {
                Estimate::of(&on_ratio_scale(side, name, metric))
                    .filter(|estimate| estimate.mean > 0.0)
            });
            let noise = [a?, b?].map(|estimate| estimate.cv.unwrap_or(ASSUMED_NOISE));
            let noise = (noise[0].hypot(noise[1]) / std::f64::consts::SQRT_2).max(LEAST_NOISE);
            Some((sign * (b?.mean / a?.mean).ln(), 1.0 / noise))
        };
        let terms: Vec<(f64, f64)> = in_a.into_iter().filter_map(term).collect();
        for (log_ratio, weight) in &terms {
            weighted += log_ratio * weight / terms.len() as f64;
            weights += weight / terms.len() as f64;
        }
    }
    Some(f64::exp(weighted / weights)).filter(|index| index.is_finite())
}

/// A share may rightly be zero, so it counts from one: all against none is a ratio of two.
fn on_ratio_scale(repeats: &Repeats, name: &str, metric: &Metric) -> Vec<f64> {
    let origin = if metric.unit == "share" { 1.0 } else { 0.0 };
    repeats.values(name).into_iter().map(|value| origin + value).collect()
}
