//! From orders to stored trials.

use std::collections::BTreeMap;
use std::time::Duration;

use analysis::{Results, RunId};
use machines::{Start, Target};
use trial::redact::Secrets;
use trial::{Benchmark, Measurement, Result, Status, Trial, Warning, codes, metrics};

use super::{Context, Progress, Scheduler, Session, interval_log, side_by_side};
use crate::bench::{Bench, Subject};

/// An invalid trial is the instrument's fault, and mostly a passing one, so it is tried this often.
const MOST_ATTEMPTS: u32 = 3;

/// A benchmark on a subject.
#[derive(Clone, Copy)]
pub(crate) struct Arm<'a> {
    pub(crate) subject: usize,
    pub(crate) bench: &'a dyn Bench,
}

/// One trial that a policy asks for.
#[derive(Clone, Copy)]
pub(crate) struct Order<'a> {
    pub(crate) arm: Arm<'a>,
    /// Counts from 1.
    pub(crate) repeat: u32,
}

/// An order that the store could not answer, with all that a thread needs for it.
struct Job<'a> {
    /// Its place among the orders.
    place: usize,
    order: Order<'a>,
    target: &'a dyn Target,
    trial: Trial,
    attempts: u32,
}

impl Scheduler<'_> {
    /// Gives each order's measurement: from the store if the run has it, from the memo, or from a new
    /// trial. Those that count go first, side by side, and the others in their order.
    pub(crate) fn trials(&self, run: RunId, orders: &[Order]) -> Result<Vec<Measurement>> {
        self.trials_before(run, orders, None)
    }

    /// `next` is the subject that will probably be timed after these. A wrong guess costs only a boot.
    pub(super) fn trials_before(
        &self,
        run: RunId,
        orders: &[Order],
        next: Option<usize>,
    ) -> Result<Vec<Measurement>> {
        let (mut measurements, jobs) = self.look_up(run, orders)?;
        let (counting, timed): (Vec<_>, Vec<_>) =
            jobs.into_iter().partition(|job| self.counts(job.order.arm));
        let mut keep = |job: &Job, (measurement, time)| {
            let Order { arm, repeat } = job.order;
            self.forecast.borrow_mut().strike(arm.subject, &job.trial.benchmark, repeat, time);
            self.tell_forecast();
            let trial = self.save(run, arm.subject, Trial { measurement, ..job.trial.clone() })?;
            (self.context.session.progress)(Progress::Saved(&trial));
            self.remember(job.order, &trial.measurement)?;
            measurements[job.place] = trial.measurement;
            Ok(())
        };

        let (context, secrets, deadline) = (self.context, &self.secrets, self.deadline);
        let width = self.width(counting.iter().map(|job| job.order.arm.subject));
        let count = |job: &Job| {
            // A job leaves their share of the time to those that must wait for it.
            let behind = counting.len() - counting.partition_point(|one| one.place <= job.place);
            let (now, turns) = (context.provider.elapsed(), (1 + behind).div_ceil(width) as u32);
            let deadline = now + deadline.saturating_sub(now) / turns;
            let mut subject = context.subject(job.target, Start::Counting, deadline);
            subject.repeat = job.order.repeat;
            job.run(context, secrets, || job.order.arm.bench.measure(&subject))
        };
        side_by_side(width, &counting, count, &mut keep)?;

        self.turn.set(None);
        for (turn, job) in timed.iter().enumerate() {
            let next = timed.get(turn + 1).map(|job| job.order.arm.subject).or(next);
            keep(job, job.run(context, secrets, || self.alone(|| self.time(job.order, next)))?)?;
        }
        Ok(measurements)
    }

    /// The stored measurements, with blanks for the jobs that are left. It tells that those are to come.
    fn look_up<'a>(
        &'a self,
        run: RunId,
        orders: &[Order<'a>],
    ) -> Result<(Vec<Measurement>, Vec<Job<'a>>)> {
        let (mut stored, mut measurements, mut jobs) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (place, &order @ Order { arm, repeat }) in orders.iter().enumerate() {
            let results =
                stored.entry(arm.subject).or_insert_with(|| self.results(run, arm.subject));
            let (results, benchmark) =
                (results.as_ref().map_err(Clone::clone)?, arm.bench.benchmark());
            let known = results.measurement(&benchmark, repeat);
            measurements.push(known.cloned().unwrap_or_default());
            if known.is_some() {
                continue;
            } else if let Some(measurement) = self.recall(order) {
                let trial =
                    Trial { measurement, ..Trial::new(self.label(arm.subject), benchmark, repeat) };
                measurements[place] = self.save(run, arm.subject, trial)?.measurement;
                self.memo.recalled.set(self.memo.recalled.get() + 1);
            } else {
                let (target, attempts) =
                    (&*self.subjects[arm.subject].target, attempts(results, &benchmark, repeat));
                let trial = Trial::new(self.label(arm.subject), benchmark, repeat);
                jobs.push(Job { place, order, target, trial, attempts });
                self.expect(arm, [repeat]);
            }
        }
        self.tell_forecast();
        Ok((measurements, jobs))
    }

    /// Only a guest can count beside other work: elsewhere the cache and the disk's counters are shared.
    pub(crate) fn counts(&self, Arm { subject, bench }: Arm) -> bool {
        let outline = self.outline(subject);
        outline.counts_instructions || bench.only_counts() && outline.isolated_cpus.is_some()
    }

    /// The guest of `next` may boot during the part of this trial that is not timed.
    fn time(&self, Order { arm, repeat }: Order, next: Option<usize>) -> Result<Measurement> {
        let (target, mut spare) = (self.take_turn(arm.subject)?, self.spare.borrow_mut());
        let own = spare.take_if(|(subject, _)| *subject == arm.subject);
        spare.take_if(|(subject, _)| Some(*subject) != next);
        let start = own.map_or(Start::Timed, |(_, guest)| Start::Resumed(guest));
        let mut subject = self.context.subject(target, start, self.deadline);
        subject.repeat = repeat;
        let overlaps = |next: &&dyn Target| {
            spare.is_none() && target.overlaps_boots() && next.overlaps_boots()
        };
        subject.next = next.map(|next| &*self.subjects[next].target).filter(overlaps);
        let measurement = arm.bench.measure(&subject);
        *spare = spare.take().or(next.zip(subject.spare.take()));
        measurement
    }

    pub(crate) fn save(&self, run: RunId, subject: usize, mut trial: Trial) -> Result<Trial> {
        self.context.experiment.mark_headlines(&mut trial.measurement);
        self.secrets.redact(&mut trial.measurement);
        interval_log::set_aside(&self.context.session.store, run, &mut trial)?;
        self.store()?.save(run, &self.subjects[subject].label, &trial).map(|()| trial)
    }
}

impl<'a> Context<'a> {
    pub(super) fn subject(
        self,
        target: &'a dyn Target,
        start: Start,
        deadline: Duration,
    ) -> Subject<'a> {
        let time_left = Box::new(move || deadline.saturating_sub(self.provider.elapsed()));
        Subject::new(target, start, &self.session.command, time_left, self.session.stop)
    }
}

impl Job<'_> {
    /// Gives the first attempt that is not invalid, or else the last, and the time that all took.
    fn run(
        &self,
        Context { session, provider, .. }: Context,
        secrets: &Secrets,
        attempt: impl Fn() -> Result<Measurement>,
    ) -> Result<(Measurement, Duration)> {
        let (Session { progress, .. }, Trial { label, benchmark, repeat, .. }) =
            (session, &self.trial);
        let (start, mut causes) = (provider.elapsed(), Vec::new());
        progress(Progress::Starting(&self.trial));
        loop {
            let mut measurement = attempt()?;
            secrets.redact(&mut measurement);
            if !is_worth_repeating(&measurement) || causes.len() + 1 >= self.attempts as usize {
                record_attempts(&causes, &mut measurement);
                return Ok((measurement, provider.elapsed() - start));
            }
            let (name, cause) =
                (Benchmark::shown(&benchmark.name), measurement.cause.unwrap_or_default());
            session.note(format!("{label} {name} repeat {repeat}: invalid: {cause}; trying again"));
            causes.push(cause);
        }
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
