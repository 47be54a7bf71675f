//! Interleaved rounds of trials, for as long as a rule asks and the time allows.

use std::collections::BTreeMap;
use std::time::Duration;

use analysis::{Results, RunId};
use fileset::Random;
use trial::{Benchmark, Result};

use super::{Arm, Order, Scheduler};
use crate::bench::SHUFFLE_BRANCH;

/// Says when arms have had enough rounds.
pub(crate) trait StoppingRule {
    /// Every arm gets this many.
    fn fewest_rounds(&self) -> u32;

    /// The places, in rising order, of the arms that need a later round. With none, the rounds end.
    fn arms_for(&self, round: u32, arms: &[Standing]) -> Vec<usize>;
}

/// An arm's benchmark, and all trials of its subject so far.
pub(crate) struct Standing<'a> {
    pub(crate) benchmark: Benchmark,
    pub(crate) results: &'a Results,
}

impl Scheduler<'_> {
    pub(crate) fn time_left(&self) -> Duration {
        self.deadline.saturating_sub(self.context.provider.elapsed())
    }

    /// Each round runs every arm that needs it once, but for the trials that the run already has.
    pub(crate) fn rounds(&self, run: RunId, arms: &[Arm], rule: &dyn StoppingRule) -> Result<()> {
        let (fewest, seed) = (rule.fewest_rounds(), self.context.experiment.settings.seed);
        let all = Vec::from_iter(0..arms.len());
        self.with_standings(run, arms, |standings| {
            for (&arm, Standing { benchmark, results }) in arms.iter().zip(standings) {
                self.expect(arm, (1..=fewest).filter(|&repeat| !results.has(benchmark, repeat)));
            }
        })?;
        // Counts do not drift, so they need not wait for their rounds.
        let sure =
            (1..=fewest).flat_map(|repeat| arms.iter().map(move |&arm| Order { arm, repeat }));
        self.trials(run, &Vec::from_iter(sure.filter(|order| self.counts(order.arm))))?;

        for repeat in 1.. {
            let due = match repeat > fewest {
                true => self.with_standings(run, arms, |so_far| rule.arms_for(repeat, so_far))?,
                false => all.clone(),
            };
            let time: Duration = due.iter().map(|&arm| self.time_of(arms[arm])).sum();
            if due.is_empty() || repeat > 1 && self.time_left() <= time {
                break;
            }
            let in_order = |repeat| {
                let places = shuffled(&all, seed, repeat)
                    .into_iter()
                    .filter(|arm| due.binary_search(arm).is_ok());
                Vec::from_iter(places.map(|&arm| Order { arm: arms[arm], repeat }))
            };
            let mut round = in_order(repeat);
            if self.subjects.iter().any(|subject| subject.target.is_slow_to_reach()) {
                let turns = Vec::from_iter(round.iter().map(|order| order.arm.subject));
                round.sort_by_cached_key(|order| {
                    turns.iter().position(|&first| first == order.arm.subject)
                });
            }
            let opener = in_order(repeat + 1).into_iter().find(|order| !self.counts(order.arm));
            self.trials_before(run, &round, opener.map(|order| order.arm.subject))?;
        }
        self.spare.take();
        arms.iter().for_each(|&arm| self.forecast.borrow_mut().cancel(arm));
        Ok(())
    }

    fn with_standings<T>(
        &self,
        run: RunId,
        arms: &[Arm],
        judge: impl FnOnce(&[Standing]) -> T,
    ) -> Result<T> {
        let mut stored =
            BTreeMap::from_iter(arms.iter().map(|arm| (arm.subject, Results::default())));
        for (&subject, results) in &mut stored {
            *results = self.results(run, subject)?;
        }
        let standing = |arm: &Arm| Standing {
            benchmark: arm.bench.benchmark(),
            results: &stored[&arm.subject],
        };
        Ok(judge(&Vec::from_iter(arms.iter().map(standing))))
    }
}

/// Each round has its own order, so that drift falls on all configurations alike.
pub(crate) fn shuffled<T>(items: &[T], seed: u64, round: u32) -> Vec<&T> {
    let random = Random::new(seed).branch(SHUFFLE_BRANCH).branch(round.into());
    let mut keyed: Vec<_> =
        items.iter().zip(0..).map(|(item, index)| (random.bits(index), item)).collect();
    keyed.sort_by_key(|&(key, _)| key);
    keyed.into_iter().map(|(_, item)| item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_round_has_every_configuration_once_in_its_own_order() {
        let items: Vec<_> = (0..12).collect();
        let mut first = shuffled(&items, 1, 1);
        assert_eq!(first, shuffled(&items, 1, 1));
        assert_ne!(first, shuffled(&items, 1, 2));
        first.sort();
        assert!(first.into_iter().eq(&items));
    }
}
