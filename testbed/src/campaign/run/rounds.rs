//! Which trial comes when.

use std::time::{Duration, Instant};

use analysis::{Results, RunId};
use fileset::Random;
use trial::{Benchmark, Measurement, Result, Status, Trial, Warning, codes, metrics};

use super::pace::Pace;
use super::{Begun, Progress, Runner, interval_log};
use crate::bench::{Bench, SHUFFLE_BRANCH};

/// An invalid trial is the instrument's fault, and mostly a passing one, so it is tried this often.
pub(crate) const MOST_ATTEMPTS: u32 = 3;

impl Runner<'_> {
    /// A campaign's runs stay open until it has judged them, which is no doubt about their trials.
    pub(crate) fn results(&self, run: RunId, subject: usize) -> Result<Results> {
        self.store()?.results(run, &self.subjects[subject].label.name).map(Results::into_finished)
    }

    /// Tells that `trials` of these benchmarks are to come.
    pub(crate) fn announce(
        &self,
        run: RunId,
        benches: &[Box<dyn Bench + '_>],
        trials: usize,
    ) -> Result<()> {
        let outline = self.subjects[0].target.outline();
        let round: Duration =
            benches.iter().map(|bench| bench.typical_time(outline)).sum::<Result<_>>()?;
        (self.context.progress)(Progress::Begun {
            run,
            left: trials,
            typical: round / benches.len().max(1) as u32,
        });
        Ok(())
    }

    pub(crate) fn extend(&self, by: usize) {
        (self.context.progress)(Progress::Extended { by });
    }

    pub(crate) fn run_rounds(
        &self,
        &Begun { run, ref rates, .. }: &Begun,
        subjects: &[usize],
    ) -> Result<()> {
        let experiment = self.context.experiment;
        let (settings, benches) = (&experiment.settings, experiment.benches(rates));
        let stored = || {
            subjects.iter().map(|&subject| self.results(run, subject)).collect::<Result<Vec<_>>>()
        };
        let configurations: Vec<_> = (0..subjects.len())
            .flat_map(|place| benches.iter().map(move |bench| (place, &**bench)))
            .collect();
        let already: usize = stored()?.iter().map(|results| results.counts().total()).sum();
        let least = configurations.len() * settings.repeats.min as usize;
        self.announce(run, &benches, least.saturating_sub(already))?;

        let mut pace = Pace::default();
        let guess = |&(place, bench): &(usize, &dyn Bench)| {
            bench.typical_time(self.outline(subjects[place])).unwrap_or_default()
        };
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
            round.retain(|&&(place, bench)| {
                let benchmark = bench.benchmark();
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
            let next_round = shuffled(&configurations, settings.seed, repeat + 1);
            let opener = next_round.first().filter(|_| repeat < settings.repeats.max);
            for (turn, &one @ &(place, bench)) in round.iter().enumerate() {
                let time = |one: &(usize, &dyn Bench)| pace.of(&one.1.benchmark(), guess(one));
                let whole_round: Duration = configurations.iter().map(time).sum();
                let left = round[turn..].iter().copied().map(time).sum::<Duration>()
                    + whole_round.saturating_mul(settings.repeats.min.saturating_sub(repeat));
                (self.context.progress)(Progress::TimeLeft(left));
                self.follow_with(round.get(turn + 1).or(opener).map(|next| subjects[next.0]));
                let start = Instant::now();
                let attempts = attempts(&done[place], &bench.benchmark(), repeat);
                self.run_trial_within(attempts, run, subjects[place], bench, repeat)?;
                pace.note(bench.benchmark(), guess(one), start.elapsed());
            }
        }
        Ok(())
    }

    pub(crate) fn run_trial(
        &self,
        run: RunId,
        subject: usize,
        bench: &dyn Bench,
        repeat: u32,
    ) -> Result<Measurement> {
        self.run_trial_within(1, run, subject, bench, repeat)
    }

    /// Saves the first attempt that is not invalid, or else the last, with the count of the others.
    pub(crate) fn run_trial_within(
        &self,
        attempts: u32,
        run: RunId,
        subject: usize,
        bench: &dyn Bench,
        repeat: u32,
    ) -> Result<Measurement> {
        let (label, benchmark) = (&self.subjects[subject].label, bench.benchmark());
        let mut trial = Trial::new(&label.name, benchmark, repeat);
        (self.context.progress)(Progress::Starting(&trial));
        let mut causes = Vec::new();
        trial.measurement = loop {
            let mut measurement = bench.measure(&self.subject(subject)?)?;
            self.secrets.redact(&mut measurement);
            if !is_worth_repeating(&measurement) || causes.len() + 1 >= attempts as usize {
                break measurement;
            }
            let (name, cause) =
                (Benchmark::shown(&trial.benchmark.name), measurement.cause.unwrap_or_default());
            self.note(format!(
                "{} {name} repeat {repeat}: invalid: {cause}; trying again",
                label.name
            ));
            causes.push(cause);
        };
        record_attempts(&causes, &mut trial.measurement);
        self.save(run, subject, trial)
    }

    pub(crate) fn save(&self, run: RunId, subject: usize, mut trial: Trial) -> Result<Measurement> {
        self.context.experiment.mark_headlines(&mut trial.measurement);
        self.secrets.redact(&mut trial.measurement);
        interval_log::set_aside(&self.context.options.store, run, &mut trial)?;
        self.store()?.save(run, &self.subjects[subject].label, &trial)?;
        (self.context.progress)(Progress::Saved(&trial));
        Ok(trial.measurement)
    }
}

/// One that has only ever been invalid, however often it was tried, will be so again.
fn attempts(done: &Results, benchmark: &Benchmark, repeat: u32) -> u32 {
    let mut earlier =
        (1..repeat).filter_map(|repeat| done.measurement(benchmark, repeat)).peekable();
    let is_hopeless =
        earlier.peek().is_some() && earlier.all(|trial| trial.status == Status::Invalid);
    if is_hopeless { 1 } else { MOST_ATTEMPTS }
}

/// A scenario that could assess nothing has had tries of its own.
fn is_worth_repeating(measurement: &Measurement) -> bool {
    measurement.status == Status::Invalid
        && measurement.warnings.iter().all(|warning| warning.code != codes::NOTHING_ASSESSED)
}

fn record_attempts(causes: &[String], measurement: &mut Measurement) {
    if let Some(first) = causes.first() {
        measurement.set(&metrics::INVALID_ATTEMPTS, causes.len() as f64);
        let message = format!("an earlier attempt was invalid ({first})");
        measurement.warn(Warning::new(
            codes::REPEATED,
            message,
            "if that is usual, mend its cause",
        ));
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
