//! Seeded choices.

use fileset::Random;

pub(super) struct Draws {
    random: Random,
    drawn: u64,
}

impl Draws {
    pub(super) fn new(random: Random) -> Self {
        Self { random, drawn: 0 }
    }

    fn fraction(&mut self) -> f64 {
        self.drawn += 1;
        self.random.fraction(self.drawn)
    }

    pub(super) fn below(&mut self, bound: u64) -> u64 {
        (self.fraction() * bound as f64) as u64
    }

    pub(super) fn chance(&mut self, percent: u64) -> bool {
        self.below(100) < percent
    }

    /// Each doubling from `least` to `most` is as likely as any other.
    pub(super) fn scale(&mut self, least: u64, most: u64) -> u64 {
        let factor = (most.max(least) + 1) as f64 / least as f64;
        (least as f64 * factor.powf(self.fraction())) as u64
    }

    pub(super) fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// Each choice comes with its weight.
    pub(super) fn weighted<T: Copy>(&mut self, choices: &[(u64, T)]) -> T {
        let mut left = self.below(choices.iter().map(|(weight, _)| weight).sum());
        let chosen = choices.iter().find(|&&(weight, _)| {
            let is_reached = left < weight;
            left = left.saturating_sub(weight);
            is_reached
        });
        chosen.unwrap_or(&choices[0]).1
    }
}
