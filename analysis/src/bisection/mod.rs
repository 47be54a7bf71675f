//! Where, in a row of candidates, a noisy figure changes.
//!
//! Every sample so far gives each place a likelihood, and the next step goes to their median. So a
//! wrong step is outvoted later, where plain bisection would never look back.

mod counts;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use trial::Result;

pub use counts::bisect_counts;

use crate::stats::{FEWEST_ROUNDS, Test, mean, variance};

/// The most pairs of samples in a test of two candidates, and its chance of a false alarm. A false
/// blame takes two of those, at the ends and at the step.
const MOST_PAIRS: usize = 12;
const LEVEL: f64 = 0.04;
/// A test whose p-value is still above this after its second look is given up.
const FUTILE: f64 = 0.6;
/// Natural logarithms of odds: the most that one sample counts for, so that an outlier cannot
/// decide, and what ends a step.
const MOST_PER_SAMPLE: f64 = 6.0;
const SURE: f64 = 4.0;
const MOST_SAMPLES_PER_STEP: usize = 6;
/// The likelihood at which a place is put to the test, and that a range must hold.
const LIKELY: f64 = 0.95;
const CERTAIN: f64 = 0.995;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Culprit {
    /// This end cannot be measured.
    UnusableEnd(usize),
    EndsAgree,
    /// The first bad one is among these. If that is just one, it was confirmed against its parent.
    Among(RangeInclusive<usize>),
    /// This is where it most likely is, but no step there could be confirmed.
    Unconfirmed(RangeInclusive<usize>),
}

/// The first candidate is good and the last is bad.
pub struct Bisection<F> {
    count: usize,
    sample: F,
    samples: BTreeMap<usize, Vec<f64>>,
    unusable: BTreeSet<usize>,
    /// The likeliest first bad one, which says whose samples are of which kind.
    split: usize,
}

impl<F: FnMut(&[usize]) -> Result<Vec<Option<f64>>>> Bisection<F> {
    /// `sample` gives a fresh figure for each candidate listed, or `None` for one that is unusable.
    /// What it is asked next depends only on what it has answered.
    pub fn run(count: usize, sample: F) -> Result<Culprit> {
        let last = count.saturating_sub(1);
        let mut search = Self {
            count,
            sample,
            samples: BTreeMap::new(),
            unusable: BTreeSet::new(),
            split: last,
        };
        if search.shift_between(0, last)?.is_none() {
            return Ok(search
                .unusable
                .first()
                .map_or(Culprit::EndsAgree, |&end| Culprit::UnusableEnd(end)));
        }
        let mut failed_confirmations = 0;
        // Finding that one is unusable is free, so that a long stretch of them can be crossed.
        while search.samples.values().map(Vec::len).sum::<usize>()
            < 100 + 20 * count.ilog2() as usize
            && failed_confirmations < 3
        {
            let chances = search.chances();
            let (good, bad) = search.usable_around(search.split);
            if chances[good + 1..=bad].iter().sum::<f64>() < LIKELY {
                search.step(search.nearest_usable_to_median(&chances))?;
            } else if let Some(untried) =
                [good, bad].into_iter().find(|one| !search.samples.contains_key(one))
            {
                // If it is unusable, a test would waste the samples of the other.
                search.step(untried)?;
            } else if search.confirms(good, bad)? {
                return Ok(Culprit::Among(good + 1..=bad));
            } else if search.usable_around(search.split) == (good, bad) {
                failed_confirmations += 1;
            }
        }
        let chances = search.chances();
        let tail = (1.0 - CERTAIN) / 2.0;
        Ok(Culprit::Unconfirmed(quantile(&chances, tail)..=quantile(&chances, 1.0 - tail)))
    }

    /// The figures of those that are usable.
    fn take(&mut self, candidates: &[usize]) -> Result<Vec<f64>> {
        let values = (self.sample)(candidates)?;
        for (&candidate, &value) in candidates.iter().zip(&values) {
            match value {
                Some(value) => self.samples.entry(candidate).or_default().push(value),
                None => drop(self.unusable.insert(candidate)),
            }
        }
        Ok(values.into_iter().flatten().collect())
    }

    /// Takes fresh samples of both in turn until they surely differ, and returns by how much.
    fn shift_between(&mut self, good: usize, bad: usize) -> Result<Option<f64>> {
        let mut fresh = [Vec::new(), Vec::new()];
        for pairs in FEWEST_ROUNDS..=MOST_PAIRS {
            // Each goes first in turn, so that drift falls on both alike.
            let sides = (fresh[0].len() + 1..=pairs).flat_map(|pair| [pair % 2, 1 - pair % 2]);
            let candidates = Vec::from_iter(sides.clone().map(|side| [good, bad][side]));
            let values = self.take(&candidates)?;
            if values.len() < candidates.len() {
                break;
            }
            sides.zip(values).for_each(|(side, value)| fresh[side].push(value));
            match Test::new(&fresh[0], &fresh[1], true) {
                Some(test) if test.is_real(LEVEL) => {
                    return Ok(Some(mean(&fresh[1]) - mean(&fresh[0])));
                }
                Some(test) if test.welch.p_value > FUTILE && pairs > FEWEST_ROUNDS => break,
                _ => {}
            }
        }
        Ok(None)
    }

    /// The step between the two must be real, and most of the whole change.
    fn confirms(&mut self, good: usize, bad: usize) -> Result<bool> {
        let whole = mean(&self.samples[&(self.count - 1)]) - mean(&self.samples[&0]);
        Ok(self.shift_between(good, bad)?.is_some_and(|shift| shift / whole > 0.5))
    }

    fn step(&mut self, candidate: usize) -> Result<()> {
        let (mut values, odds) = (Vec::new(), self.odds());
        while values.len() < MOST_SAMPLES_PER_STEP && odds(&values).abs() < SURE {
            let Some(value) = self.take(&[candidate])?.pop() else { break };
            values.push(value);
        }
        Ok(())
    }

    /// Gives the logarithm of the odds that samples are of a bad candidate.
    fn odds(&self) -> impl Fn(&[f64]) -> f64 + use<F> {
        let logarithmic = self.samples.values().flatten().all(|&value| value > 0.0);
        let scale =
            move |&value: &f64| if logarithmic { value.max(f64::MIN_POSITIVE).ln() } else { value };
        let sides = [self.samples.range(..self.split), self.samples.range(self.split..)];
        let [good, bad] =
            sides.map(|side| side.flat_map(|(_, values)| values).map(scale).collect::<Vec<_>>());
        let (shift, middle) = (mean(&bad) - mean(&good), mean(&bad).midpoint(mean(&good)));
        let noise = variance(&good).midpoint(variance(&bad)).max(f64::MIN_POSITIVE);
        move |values| {
            values
                .iter()
                .map(|value| {
                    (shift * (scale(value) - middle) / noise)
                        .clamp(-MOST_PER_SAMPLE, MOST_PER_SAMPLE)
                })
                .sum()
        }
    }

    /// For each candidate, the chance that it is the first bad one.
    fn chances(&mut self) -> Vec<f64> {
        let (odds, mut logs) = (self.odds(), vec![f64::NEG_INFINITY; self.count]);
        let mut from_here_on = 0.0;
        for candidate in (1..self.count).rev() {
            from_here_on += self.samples.get(&candidate).map_or(0.0, |values| odds(values));
            logs[candidate] = from_here_on;
        }
        let highest = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = logs.iter().map(|log| (log - highest).exp()).sum();
        let chances: Vec<f64> = logs.iter().map(|log| (log - highest).exp() / total).collect();
        self.split = quantile(&chances, 0.5);
        chances
    }

    /// The nearest before `first_bad`, and the nearest from it on. The ends always count.
    fn usable_around(&self, first_bad: usize) -> (usize, usize) {
        let is_usable = |candidate: &usize| !self.unusable.contains(candidate);
        (
            (0..first_bad).rfind(is_usable).unwrap_or(0),
            (first_bad..self.count).find(is_usable).unwrap_or(self.count - 1),
        )
    }

    /// The one whose verdict is the hardest to foresee.
    fn nearest_usable_to_median(&self, chances: &[f64]) -> usize {
        let (before, after) = self.usable_around(self.split);
        let doubt = |candidate: usize| (chances[..=candidate].iter().sum::<f64>() - 0.5).abs();
        if doubt(before) < doubt(after) { before } else { after }
    }
}

fn quantile(chances: &[f64], share: f64) -> usize {
    let totals = chances.iter().scan(0.0, |total, chance| {
        *total += chance;
        Some(*total)
    });
    totals.take_while(|&total| total < share).count().clamp(1, chances.len() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::noise::Noise;

    /// Among 1,000 commits with 3% noise. Returns the answer and the number of trials.
    fn simulate(seed: u128, level: impl Fn(usize) -> Option<f64>) -> (Culprit, usize) {
        let (mut noise, mut trials) = (Noise::new(2 * seed), 0);
        let sample = |commits: &[usize]| {
            trials += commits.len();
            let measure = |&commit| Some(level(commit)? * (1.0 + 0.03 * noise.normal()));
            Ok(commits.iter().map(measure).collect())
        };
        (Bisection::run(1001, sample).unwrap(), trials)
    }

    #[test]
    fn simulations_find_a_drop_of_a_tenth_and_blame_nothing_without_one() {
        let (mut right, mut trials, mut blamed) = (0, 0, 0);
        for seed in 0..1000 {
            let culprit = 1 + seed as usize;
            let (found, taken) =
                simulate(seed, |commit| Some(if commit < culprit { 100.0 } else { 90.0 }));
            (right, trials) =
                (right + u32::from(found == Culprit::Among(culprit..=culprit)), trials + taken);
            blamed += u32::from(matches!(simulate(seed, |_| Some(100.0)).0, Culprit::Among(_)));
        }
        println!("of 1,000: {right} right in {trials} trials, {blamed} falsely blamed");
        assert!(right >= 980 && trials <= 60_000 && blamed <= 10);
    }

    #[test]
    fn unusable_commits_are_skipped_and_leave_a_range_only_at_the_change() {
        let with = |broken: RangeInclusive<usize>| {
            simulate(1, |n| (!broken.contains(&n)).then_some(if n < 700 { 9.0 } else { 3.0 })).0
        };
        assert_eq!(with(450..=550), Culprit::Among(700..=700));
        assert_eq!(with(698..=703), Culprit::Among(698..=704));
        assert_eq!(with(200..=900), Culprit::Among(200..=901));
        assert_eq!(with(1000..=1000), Culprit::UnusableEnd(1000));
    }

    #[test]
    fn a_slow_drift_is_blamed_on_no_commit() {
        assert!(matches!(
            simulate(1, |n| Some(100.0 - n as f64 / 30.0)).0,
            Culprit::Unconfirmed(_)
        ));
    }

    #[test]
    fn a_yes_or_no_needs_no_noise_and_each_test_asks_for_its_pairs_at_once() {
        for culprit in 1..9 {
            let mut asked = Vec::new();
            let found = Bisection::run(9, |commits: &[usize]| {
                asked.push(commits.to_vec());
                Ok(commits.iter().map(|&commit| Some(f64::from(commit >= culprit))).collect())
            });
            assert_eq!(found.unwrap(), Culprit::Among(culprit..=culprit));
            assert_eq!((&asked[0][..], asked.last().unwrap().len()), (&[8, 0, 0, 8, 8, 0][..], 6));
        }
    }
}
