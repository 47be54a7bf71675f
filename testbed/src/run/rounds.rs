//! Which trial comes when.

use analysis::{Results, RunId};
use fileset::Random;
use trial::{Benchmark, Measurement, Result, Trial};

use super::{Begun, Progress, Runner};
use crate::job::Job;
use crate::plan;
use crate::workload::SHUFFLE_BRANCH;

impl Runner<'_> {
    pub(crate) fn results(&self, run: RunId, subject: usize) -> Result<Results> {
        self.store()?.results(run, &self.subjects[subject].label.name)
    }

    pub(crate) fn announce(&self, run: RunId, trials: usize) {
        let first = &self.subjects[0];
        let typical = plan::trial_time(
            &self.workload,
            first.target.outline(),
            first.warmup.count.unwrap_or(0),
        );
        (self.progress)(Progress::Begun { run, left: trials, typical });
    }

    pub(crate) fn extend(&self, by: usize) {
        (self.progress)(Progress::Extended { by });
    }

    pub(crate) fn run_rounds(
        &self,
        &Begun { run, ref rates }: &Begun,
        subjects: &[usize],
    ) -> Result<()> {
        let (settings, jobs) = (self.workload.settings, self.workload.jobs(rates));
        let stored = || {
            subjects.iter().map(|&subject| self.results(run, subject)).collect::<Result<Vec<_>>>()
        };
        let configurations: Vec<_> = (0..subjects.len())
            .flat_map(|place| jobs.iter().map(move |&job| (place, job)))
            .collect();
        let already: usize = stored()?.iter().map(|results| results.counts().total()).sum();
        self.announce(
            run,
            (configurations.len() * settings.repeats.min as usize).saturating_sub(already),
        );

        for repeat in 1..=settings.repeats.max {
            let (done, is_extra) = (stored()?, repeat > settings.repeats.min);
            // A benchmark goes on for all labels while any needs it, so that they stay interleaved.
            let goes_on = |benchmark: &Benchmark| {
                done.iter().any(|results| {
                    results.has(benchmark, repeat)
                        || results.is_imprecise(benchmark, settings.repeats.precision)
                })
            };
            let mut round = shuffled(&configurations, settings.seed, repeat);
            round.retain(|&&(place, job)| {
                let benchmark = self.workload.benchmark(job);
                !done[place].has(&benchmark, repeat) && (!is_extra || goes_on(&benchmark))
            });
            if self.subjects.iter().any(|subject| subject.target.is_slow_to_reach()) {
                let order: Vec<usize> = round.iter().map(|&&(place, _)| place).collect();
                round
                    .sort_by_cached_key(|(place, _)| order.iter().position(|first| first == place));
            }
            self.turn.set(None);
            if is_extra {
                self.extend(round.len());
            }
            for &(place, job) in round {
                self.run_trial(run, subjects[place], job, repeat)?;
            }
        }
        Ok(())
    }

    pub(crate) fn run_trial(
        &self,
        run: RunId,
        subject: usize,
        job: Job,
        repeat: u32,
    ) -> Result<Measurement> {
        let (label, benchmark) = (&self.subjects[subject].label, self.workload.benchmark(job));
        let mut trial = Trial::new(&label.name, benchmark, repeat);
        (self.progress)(Progress::Starting(&trial));
        trial.measurement = self.do_job(subject, job)?;
        self.set_aside_interval_log(run, &mut trial)?;
        self.store()?.save(run, label, &trial)?;
        (self.progress)(Progress::Saved(&trial));
        Ok(trial.measurement)
    }
}

/// Each round has its own order, so that drift falls on all configurations alike.
fn shuffled<T>(items: &[T], seed: u64, round: u32) -> Vec<&T> {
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
