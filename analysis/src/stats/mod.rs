//! Statistics over repeats, as pure functions of numbers.

mod estimate;

pub use estimate::Estimate;

use statrs::distribution::{ContinuousCDF, StudentsT};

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

/// How many standard errors a two-sided interval at `confidence` reaches on each side.
pub(crate) fn t_critical(confidence: f64, degrees_of_freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, degrees_of_freedom)
        .map_or(f64::NAN, |t| t.inverse_cdf(0.5 + confidence / 2.0))
}
