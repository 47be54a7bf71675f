//! The orders in which steps go through files and places. `c/runtime.c` must draw the same numbers.

use super::pattern::Order;

/// Knuth's 64-bit linear congruential generator, which takes one line of C.
pub(super) struct Dice(pub(super) u64);

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 24) % bound
    }

    /// Rank r, from 1, comes with a chance in proportion to 1/r. An octave is drawn, then a rank in
    /// it, which is kept with the chance that evens out the octave. So no logarithm is needed.
    fn zipf(&mut self, ranks: u64) -> u64 {
        loop {
            let octave = 1 << self.below(u64::from(ranks.ilog2()) + 1);
            let rank = octave + self.below(octave);
            if rank <= ranks && self.below(rank) < octave {
                return rank;
            }
        }
    }
}

impl Order {
    /// Which of `count` things is taken on that turn.
    pub(super) fn pick(self, turn: u64, count: u64, dice: &mut Dice) -> u64 {
        match self {
            Self::Forward => turn % count,
            Self::Backward => count - 1 - turn % count,
            Self::Random => dice.below(count),
            Self::Zipf => dice.zipf(count) - 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_is_even_and_zipf_falls_with_the_rank() {
        const DRAWS: u64 = 200_000;
        let harmonic: f64 = (1..=11).map(|rank| 1.0 / f64::from(rank)).sum();
        for order in [Order::Random, Order::Zipf] {
            let (mut dice, mut counts) = (Dice(1), [0.0; 11]);
            for turn in 0..DRAWS {
                counts[order.pick(turn, 11, &mut dice) as usize] += 1.0;
            }
            for (rank, count) in (1..).zip(counts) {
                let parts = if order == Order::Zipf { harmonic * f64::from(rank) } else { 11.0 };
                assert!((count * parts / DRAWS as f64 - 1.0).abs() < 0.05, "{order} {counts:?}");
            }
        }
    }
}
