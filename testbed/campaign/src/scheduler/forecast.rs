//! How long the trials that are sure to come will take, to go by those that have run.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use trial::Benchmark;

use super::{Arm, Progress, Scheduler};

#[derive(Default)]
pub(super) struct Forecast {
    /// By subject and benchmark.
    expected: HashMap<(usize, Benchmark), Expected>,
    /// For each benchmark, the time that its trials took and their count.
    taken: HashMap<Benchmark, (Duration, u32)>,
    /// The sum of the guesses at all those trials.
    guessed: Duration,
}

struct Expected {
    repeats: BTreeSet<u32>,
    guess: Duration,
    /// How many such trials run at once.
    width: u32,
}

impl Forecast {
    /// Notes that an expected trial has ended.
    pub(super) fn strike(
        &mut self,
        subject: usize,
        benchmark: &Benchmark,
        repeat: u32,
        taken: Duration,
    ) {
        if let Some(expected) = self.expected.get_mut(&(subject, benchmark.clone())) {
            expected.repeats.remove(&repeat);
            self.guessed += expected.guess;
        }
        let (sum, count) = self.taken.entry(benchmark.clone()).or_default();
        (*sum, *count) = (*sum + taken, *count + 1);
    }

    /// Notes that no more trials of that kind will come.
    pub(super) fn cancel(&mut self, Arm { subject, bench }: Arm) {
        self.expected.remove(&(subject, bench.benchmark()));
    }

    /// A benchmark that has not run is taken to be as far from its guess as the others were.
    fn pace(&self, benchmark: &Benchmark, guess: Duration) -> Duration {
        let all = || self.taken.values().map(|(sum, _)| *sum).sum::<Duration>();
        match self.taken.get(benchmark) {
            Some(&(sum, count)) => sum / count,
            None if self.guessed.is_zero() => guess,
            None => guess.mul_f64(all().div_duration_f64(self.guessed)),
        }
    }
}

impl Scheduler<'_> {
    fn guess(&self, Arm { subject, bench }: Arm) -> Duration {
        bench.typical_time(self.outline(subject)).unwrap_or_default()
    }

    /// How long one more trial of the arm should take.
    pub(crate) fn time_of(&self, arm: Arm) -> Duration {
        self.forecast.borrow().pace(&arm.bench.benchmark(), self.guess(arm))
    }

    /// The sum of the times that the benchmark's trials have taken.
    pub(crate) fn time_taken(&self, benchmark: &Benchmark) -> Duration {
        self.forecast.borrow().taken.get(benchmark).map_or(Duration::ZERO, |&(sum, _)| sum)
    }

    /// Adds trials to the forecast before they are ordered.
    pub(crate) fn expect(&self, arm: Arm, repeats: impl IntoIterator<Item = u32>) {
        let first = || {
            let width = if self.counts(arm) { self.width([arm.subject].into_iter()) } else { 1 };
            Expected { repeats: BTreeSet::new(), guess: self.guess(arm), width: width as u32 }
        };
        let expected = &mut self.forecast.borrow_mut().expected;
        expected
            .entry((arm.subject, arm.bench.benchmark()))
            .or_insert_with(first)
            .repeats
            .extend(repeats);
    }

    pub(super) fn tell_forecast(&self) {
        let forecast = self.forecast.borrow();
        let (mut left, mut time, mut longest) = (0, Duration::ZERO, Duration::ZERO);
        for ((_, benchmark), Expected { repeats, guess, width }) in &forecast.expected {
            let pace = forecast.pace(benchmark, *guess);
            left += repeats.len();
            time = time.saturating_add(pace.saturating_mul(repeats.len() as u32) / *width);
            longest = longest.max(if repeats.is_empty() { Duration::ZERO } else { pace });
        }
        let done = forecast.taken.values().map(|&(_, count)| count as usize).sum();
        let time = time.max(longest).min(self.time_left());
        (self.context.session.progress)(Progress::Forecast { done, left, time });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_probe_that_came_first_does_not_stand_for_the_short_trials() {
        let [probe, web] = ["probe", "web"].map(|name| Benchmark::new(name, Default::default()));
        let (mut forecast, seconds) = (Forecast::default(), Duration::from_secs);
        assert_eq!(forecast.pace(&web, seconds(20)), seconds(20));
        let expected = Expected { repeats: [1].into(), guess: seconds(100), width: 1 };
        forecast.expected.insert((0, probe.clone()), expected);
        forecast.strike(0, &probe, 1, seconds(50));
        assert_eq!(forecast.pace(&web, seconds(20)), seconds(10));
        forecast.strike(0, &web, 1, seconds(30));
        assert_eq!([&web, &probe].map(|one| forecast.pace(one, seconds(1))), [30, 50].map(seconds));
    }
}
