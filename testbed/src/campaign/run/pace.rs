//! How long the trials that are left will take, to go by those that have run.

use std::collections::HashMap;
use std::time::Duration;

use trial::Benchmark;

#[derive(Default)]
pub(super) struct Pace {
    /// For each benchmark, the time that its trials took and their count.
    taken: HashMap<Benchmark, (Duration, u32)>,
    /// The sum of the guesses at all those trials.
    guessed: Duration,
}

impl Pace {
    pub(super) fn note(&mut self, benchmark: Benchmark, guess: Duration, taken: Duration) {
        let (sum, count) = self.taken.entry(benchmark).or_default();
        *sum += taken;
        *count += 1;
        self.guessed += guess;
    }

    /// A benchmark that has not run is taken to be as far from its guess as the others were.
    pub(super) fn of(&self, benchmark: &Benchmark, guess: Duration) -> Duration {
        let all: Duration = self.taken.values().map(|(sum, _)| *sum).sum();
        match self.taken.get(benchmark) {
            Some(&(sum, count)) => sum / count,
            None if self.guessed.is_zero() => guess,
            None => guess.mul_f64(all.div_duration_f64(self.guessed)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_probe_that_came_first_does_not_stand_for_the_short_trials() {
        let [probe, web] = ["probe", "web"].map(|name| Benchmark::new(name, Default::default()));
        let (mut pace, seconds) = (Pace::default(), Duration::from_secs);
        assert_eq!(pace.of(&web, seconds(20)), seconds(20));
        pace.note(probe.clone(), seconds(100), seconds(50));
        assert_eq!(pace.of(&web, seconds(20)), seconds(10));
        pace.note(web.clone(), seconds(20), seconds(30));
        assert_eq!([&web, &probe].map(|one| pace.of(one, seconds(1))), [30, 50].map(seconds));
    }
}
