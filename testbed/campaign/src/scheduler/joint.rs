//! Trials in which several subjects are up at once, so that a policy can ask them the same things.

use machines::{Booted, Start};
use trial::{Measurement, Result};

use super::{Scheduler, side_by_side};

pub(crate) trait JointPolicy {
    fn wants_round(&mut self) -> bool;

    /// `machines` has a crew after a crew, each with one machine for each subject; `width` of them may
    /// work at once. It returns what became of each.
    fn play(&mut self, machines: &mut [Booted], width: usize) -> Result<Vec<Result<()>>>;

    /// Takes each machine's trial, once all have been shut down.
    fn learn(&mut self, trials: Vec<Measurement>) -> Result<()>;
}

impl Scheduler<'_> {
    /// Boots the subjects afresh for each round: as many crews of them as can count at once.
    pub(crate) fn joint_rounds(
        &self,
        subjects: &[usize],
        policy: &mut dyn JointPolicy,
    ) -> Result<()> {
        while policy.wants_round() {
            let targets = subjects
                .iter()
                .map(|&subject| self.take_turn(subject))
                .collect::<Result<Vec<_>>>()?;
            let width = self.width(subjects.iter().copied());
            let are_guests = targets.iter().all(|target| target.outline().isolated_cpus.is_some());
            // Outside a guest, the disk's counters are shared.
            if !are_guests {
                self.await_quiet()?;
            }
            let crews = if are_guests { (width / subjects.len()).max(1) } else { 1 };
            let jobs = Vec::from_iter(targets.repeat(crews).into_iter().enumerate());
            let mut booted = Vec::new();
            let boot = |&(_, target): &_| machines::boot(target, Start::Counting);
            side_by_side(if are_guests { width } else { 1 }, &jobs, boot, |&(place, _), one| {
                booted.push((place, one));
                Ok(())
            })?;
            booted.sort_by_key(|&(place, _)| place);
            let mut machines = Vec::from_iter(booted.into_iter().map(|(_, one)| one));
            let outcomes = policy.play(&mut machines, width)?;
            let trials =
                machines.into_iter().zip(outcomes).map(|(one, outcome)| one.shut_down(outcome));
            policy.learn(trials.collect::<Result<_>>()?)?;
        }
        Ok(())
    }
}
