//! Welch's test of two samples whose variances may differ.

use statrs::distribution::{ContinuousCDF, Normal};

use super::{mean, t_critical, t_p_value, variance};

/// How sample B differs from sample A.
///
/// Where all values are above zero the test is on their logarithms, since noise in a benchmark is
/// mostly proportional and skewed; it is then about the ratio of geometric means.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Welch {
    logarithmic: bool,
    base: f64,
    /// What is never negative cannot fall by more than all of it.
    least_change: f64,
    shift: f64,
    summed_variances: f64,
    standard_error: f64,
    freedom: f64,
    pub(crate) p_value: f64,
}

/// Both samples on the scale that tests use, and whether that is logarithmic.
pub(super) fn on_test_scale(a: &[f64], b: &[f64]) -> ([Vec<f64>; 2], bool) {
    let logarithmic = a.iter().chain(b).all(|&value| value > 0.0);
    let scaled = |values: &[f64]| {
        values.iter().map(|&value| if logarithmic { value.ln() } else { value }).collect()
    };
    ([scaled(a), scaled(b)], logarithmic)
}

impl Welch {
    /// Needs two values on each side.
    pub(crate) fn new(a: &[f64], b: &[f64]) -> Option<Self> {
        if a.len() < 2 || b.len() < 2 {
            return None;
        }
        let has_negatives = a.iter().chain(b).any(|&value| value < 0.0);
        let ([a, b], logarithmic) = on_test_scale(a, b);
        let [(variance_a, count_a), (variance_b, count_b)] =
            [&a, &b].map(|side| (variance(side), side.len() as f64));
        let (part_a, part_b) = (variance_a / count_a, variance_b / count_b);
        let (shift, standard_error) = (mean(&b) - mean(&a), (part_a + part_b).sqrt());
        let share_a = if standard_error > 0.0 { part_a / (part_a + part_b) } else { 0.5 };
        let freedom =
            1.0 / (share_a.powi(2) / (count_a - 1.0) + (1.0 - share_a).powi(2) / (count_b - 1.0));
        (shift.is_finite() && standard_error.is_finite()).then(|| Self {
            logarithmic,
            base: mean(&a),
            least_change: if has_negatives { f64::NEG_INFINITY } else { -1.0 },
            shift,
            summed_variances: variance_a + variance_b,
            standard_error,
            freedom,
            p_value: if shift == 0.0 { 1.0 } else { t_p_value(shift / standard_error, freedom) },
        })
    }

    pub(crate) fn rose(&self) -> bool {
        self.shift > 0.0
    }

    /// The 95% interval of the change, as a share of A's size. Infinite if A is zero and B is not.
    pub(crate) fn interval(&self) -> [f64; 2] {
        self.interval_at(0.95)
    }

    pub(crate) fn interval_at(&self, confidence: f64) -> [f64; 2] {
        let reach = t_critical(confidence, self.freedom) * self.standard_error;
        [self.shift - reach, self.shift + reach].map(|shift| match self.logarithmic {
            true => shift.exp_m1(),
            false if shift == 0.0 => 0.0,
            false => (shift / self.base.abs()).max(self.least_change),
        })
    }

    /// About how many repeats on each side would either show the change to be real at `level`, or
    /// show it to be within `threshold`, if the samples are typical.
    pub(crate) fn repeats_to_settle(&self, threshold: f64, level: f64) -> f64 {
        let margin = match self.logarithmic {
            true if self.rose() => threshold.ln_1p(),
            true => -(-threshold).ln_1p(),
            false => threshold * self.base.abs(),
        };
        let repeats = |level: f64, reach: f64| {
            let z_squared = Normal::standard().inverse_cdf(level / 2.0).powi(2);
            // The second term is Guenther's correction from the normal distribution to Student's.
            z_squared * self.summed_variances / reach.max(0.0).powi(2) + z_squared / 4.0
        };
        repeats(level, self.shift.abs()).min(repeats(0.05, margin - self.shift.abs())).ceil()
    }
}

/// Holm's method: the largest p-value that counts as significant, if the chance of any false alarm
/// among all of them is to be at most `level`.
pub(crate) fn holm_cutoff(p_values: impl Iterator<Item = f64>, level: f64) -> f64 {
    let mut sorted: Vec<f64> = p_values.collect();
    sorted.sort_by(f64::total_cmp);
    let passes = |&(rank, p): &(usize, &f64)| *p <= level / (sorted.len() - rank) as f64;
    sorted.iter().enumerate().take_while(passes).last().map_or(-1.0, |(_, &p)| p)
}
