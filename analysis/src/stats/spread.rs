//! Whether one sample scatters more than another.

use rand_pcg::Pcg64Mcg;
use rand_pcg::rand_core::RngCore;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

use super::welch::{Welch, on_test_scale};
use super::{mean, median, variance};

/// A smaller ratio of standard deviations is not worth a word, however certain.
const NOTABLE_RATIO: f64 = 1.5;
/// Ten repeats of the same thing give a ratio under this 95 times in 100.
const ORDINARY_RATIO: f64 = 2.0;
/// Shuffling stops once this many shuffles were as extreme as the samples.
const EXTREMES_ALLOWED: f64 = 20.0;
/// Beyond this many draws, the normal approximation takes over. It is near for large samples, and
/// cautious for small ones.
const MOST_DRAWS: f64 = 1e6;
/// Below this p-value, the samples' centres are taken to differ.
const SHIFT_LEVEL: f64 = 0.01;

/// B's, against A's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Spread {
    Wider,
    Narrower,
    Same,
    Inconclusive,
}

impl Spread {
    /// A permutation test, at the two-sided `level`, on distances from the median. Unlike the
    /// F-test it assumes no shape, so noise with two peaks does not fool it. Scatter that is
    /// `negligible` as a share of the mean is the same.
    pub(crate) fn of(a: &[f64], b: &[f64], test: &Welch, level: f64, negligible: f64) -> Self {
        let ([a, b], logarithmic) = on_test_scale(a, b);
        let [deviation_a, deviation_b] = [&a, &b].map(|side| variance(side).sqrt());
        let (least, most) = (deviation_a.min(deviation_b), deviation_a.max(deviation_b));
        if a.len().min(b.len()) >= 3
            && most <= negligible * if logarithmic { 1.0 } else { mean(&a).abs() }
        {
            return Self::Same;
        }

        let splits =
            statrs::function::factorial::ln_binomial((a.len() + b.len()) as u64, a.len() as u64)
                .exp();
        if 2.0 / splits > level {
            return Self::Inconclusive;
        }

        let pooled = median(&[&a[..], &b].concat());
        let distances = |side: &[f64]| {
            // From the pooled median the test is exact, but a shift would swamp it.
            let centre = if test.p_value < SHIFT_LEVEL { median(side) } else { pooled };
            side.iter().map(|value| (value - centre).abs()).collect::<Vec<_>>()
        };
        let (wide, narrow, verdict) = if deviation_b > deviation_a {
            (&b, &a, Self::Wider)
        } else {
            (&a, &b, Self::Narrower)
        };
        if most > NOTABLE_RATIO * least
            && is_rarely_exceeded(distances(wide), distances(narrow), level / 2.0)
        {
            verdict
        } else if most < ORDINARY_RATIO * least {
            Self::Same
        } else {
            Self::Inconclusive
        }
    }
}

/// Whether random draws from both seldom add up to as much as `wide` does.
fn is_rarely_exceeded(wide: Vec<f64>, narrow: Vec<f64>, level: f64) -> bool {
    // Ties must count, whatever order the sum was taken in.
    let (drawn, observed) = (wide.len(), wide.iter().sum::<f64>() * (1.0 - 1e-9));
    let mut all = [wide, narrow].concat();
    let (shuffles, count, size) = (EXTREMES_ALLOWED / level, drawn as f64, all.len() as f64);
    if shuffles * count > MOST_DRAWS {
        let z = (observed - count * mean(&all))
            / (count * (size - count) / size * variance(&all)).sqrt();
        return z.is_finite() && Normal::standard().sf(z) <= level;
    }
    let mut random = Pcg64Mcg::new(1);
    let mut extremes = 1.0;
    for _ in 1..shuffles as u32 {
        for place in 0..drawn {
            let pick = (u64::from(random.next_u32()) * (all.len() - place) as u64) >> 32;
            all.swap(place, place + pick as usize);
        }
        extremes += f64::from(all[..drawn].iter().sum::<f64>() >= observed);
        if extremes > level * shuffles {
            return false;
        }
    }
    true
}
