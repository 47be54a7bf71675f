//! Statistics over repeats, as pure functions of numbers.

mod change_points;
mod estimate;
#[cfg(test)]
pub(crate) mod noise;
mod spread;
#[cfg(test)]
mod tests;
mod verdict;
mod welch;

use statrs::distribution::{ChiSquared, ContinuousCDF, StudentsT};

pub(crate) use change_points::{
    noise_between_neighbours, partition_by_means, partition_by_medians,
};
pub use estimate::Estimate;
pub use spread::Spread;
pub(crate) use verdict::Test;
pub use verdict::{FEWEST_ROUNDS, Verdict};
pub(crate) use welch::{Welch, holm_cutoff};

pub(crate) fn mean(values: &[f64]) -> f64 {
    // Measured from the first value, so that equal values have exactly that mean.
    let origin = values.first().copied().unwrap_or(f64::NAN);
    origin + values.iter().map(|value| value - origin).sum::<f64>() / values.len() as f64
}

/// With Bessel's correction.
pub(crate) fn variance(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() as f64 - 1.0)
}

pub(crate) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
        .get(sorted.len() / 2)
        .map_or(f64::NAN, |upper| upper.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// How many standard errors a two-sided interval at `confidence` reaches on each side.
pub(crate) fn t_critical(confidence: f64, freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).map_or(f64::NAN, |t| t.inverse_cdf(0.5 + confidence / 2.0))
}

/// Two-sided.
pub(crate) fn t_p_value(t: f64, freedom: f64) -> f64 {
    let distribution = StudentsT::new(0.0, 1.0, freedom).ok().filter(|_| !t.is_nan());
    distribution.map_or(1.0, |distribution| 2.0 * distribution.sf(t.abs()))
}

/// The chance that `samples` normal values show a standard deviation of at most `ratio` times the
/// true one.
pub(crate) fn chance_of_less_scatter(ratio: f64, samples: usize) -> f64 {
    let freedom = samples as f64 - 1.0;
    ChiSquared::new(freedom).map_or(f64::NAN, |chi| chi.cdf((freedom * ratio * ratio).min(1e12)))
}

/// Pearson's coefficient and its p-value. `None` if either side is constant.
pub(crate) fn correlation(xs: &[f64], ys: &[f64]) -> Option<(f64, f64)> {
    let (mean_x, mean_y, freedom) = (mean(xs), mean(ys), xs.len() as f64 - 2.0);
    let covariance =
        xs.iter().zip(ys).map(|(x, y)| (x - mean_x) * (y - mean_y)).sum::<f64>() / (freedom + 1.0);
    let r = (covariance / (variance(xs) * variance(ys)).sqrt()).clamp(-1.0, 1.0);
    r.is_finite().then(|| (r, t_p_value(r * (freedom / (1.0 - r * r)).sqrt(), freedom)))
}
