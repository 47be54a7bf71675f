use std::fmt;

use serde::Serialize;
use trial::units::figure;

use super::{mean, t_critical, variance};

/// A mean over repeats, and how far to trust it. One repeat gives no interval and no variation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub samples: usize,
    pub mean: f64,
    /// Student's 95% interval for the mean. It ends at zero if no value is negative.
    pub interval: Option<[f64; 2]>,
    /// The coefficient of variation: the standard deviation over the mean.
    pub cv: Option<f64>,
}

impl Estimate {
    pub fn of(values: &[f64]) -> Option<Self> {
        let (samples, mean) = (values.len(), mean(values));
        let deviation = (samples > 1).then(|| variance(values).sqrt()).filter(|d| d.is_finite());
        let reach =
            deviation.map(|d| t_critical(0.95, samples as f64 - 1.0) * d / (samples as f64).sqrt());
        let least = if values.iter().any(|&value| value < 0.0) { f64::NEG_INFINITY } else { 0.0 };
        mean.is_finite().then(|| Self {
            samples,
            mean,
            interval: reach.map(|reach| [(mean - reach).max(least), mean + reach]),
            cv: deviation.map(|deviation| deviation / mean.abs()).filter(|cv| cv.is_finite()),
        })
    }

    /// Half the width of the interval.
    pub(crate) fn reach(&self) -> Option<f64> {
        self.interval.map(|[_, high]| high - self.mean)
    }

    pub(crate) fn cv_percent(&self) -> String {
        self.cv.map_or("–".into(), |cv| format!("{:.1}%", 100.0 * cv))
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&figure(self.mean))?;
        match self.interval.zip(self.reach()) {
            Some(([0.0, high], reach)) if reach > self.mean => {
                write!(f, " (0 to {})", figure(high))
            }
            Some((_, reach)) => write!(f, " ± {}", figure(reach)),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_repeats_reach_4_3_standard_errors() {
        let estimate = Estimate::of(&[90.0, 100.0, 110.0]).unwrap();
        assert!((estimate.reach().unwrap() - 4.302_652_73 * 10.0 / 3_f64.sqrt()).abs() < 1e-6);
        assert_eq!(
            (estimate.to_string(), estimate.cv_percent()),
            ("100 ± 24.8".into(), "10.0%".into())
        );
    }

    #[test]
    fn an_interval_stays_above_zero_unless_a_value_does_not() {
        let shown = |values: &[f64]| Estimate::of(values).unwrap().to_string();
        assert_eq!([shown(&[0.0, 2.0]), shown(&[-1.0, 1.0])], ["1 (0 to 13.7)", "0 ± 12.7"]);
    }

    #[test]
    fn what_cannot_be_estimated_is_absent() {
        assert_eq!(Estimate::of(&[]), None);
        assert_eq!(Estimate::of(&[5.0]).unwrap().interval, None);
        assert_eq!(Estimate::of(&[0.0, 0.0]).unwrap().cv, None);
    }
}
