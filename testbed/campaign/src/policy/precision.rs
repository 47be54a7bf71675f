//! `repeats = { precision }`: repeats a benchmark until its intervals are narrow enough.

use crate::experiment::Repeats;
use crate::scheduler::{Standing, StoppingRule};

impl StoppingRule for Repeats {
    fn fewest_rounds(&self) -> u32 {
        self.min
    }

    /// A benchmark goes on for all labels while any needs it, so that they stay interleaved.
    fn arms_for(&self, round: u32, arms: &[Standing]) -> Vec<usize> {
        let needs_it = |Standing { benchmark, results }: &&Standing| {
            // An interrupted run may have begun this round.
            results.has(benchmark, round) || results.is_imprecise(benchmark, self.precision)
        };
        let open = Vec::from_iter(arms.iter().filter(needs_it).map(|arm| &arm.benchmark));
        (0..arms.len())
            .filter(|&arm| round <= self.max && open.contains(&&arms[arm].benchmark))
            .collect()
    }
}
