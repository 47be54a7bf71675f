//! Seeded noise for simulations.

use rand_pcg::Pcg64Mcg;
use rand_pcg::rand_core::RngCore;
use statrs::distribution::{ContinuousCDF, Normal};

pub(crate) struct Noise(Pcg64Mcg);

impl Noise {
    pub(crate) fn new(seed: u128) -> Self {
        Self(Pcg64Mcg::new(seed))
    }

    pub(crate) fn normal(&mut self) -> f64 {
        Normal::standard().inverse_cdf((f64::from(self.0.next_u32()) + 0.5) / 2_f64.powi(32))
    }

    pub(crate) fn two_peaks(&mut self) -> f64 {
        (if self.normal() > 0.0 { 120.0 } else { 100.0 }) + self.normal()
    }
}

/// The share of `all` that passes `test`, which is also printed.
pub(crate) fn share<T>(what: &str, all: &[T], test: impl Fn(&T) -> bool) -> f64 {
    let share = all.iter().filter(|item| test(item)).count() as f64 / all.len() as f64;
    println!("{what}: {:.1}%", 100.0 * share);
    share
}
