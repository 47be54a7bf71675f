//! Interleaved rounds that end when the answer is sure, or the time is up.

use std::cell::Cell;
use std::time::Duration;

use analysis::{Conclusion, FEWEST_ROUNDS, Results, RunId, Weighing};
use trial::units::Share;
use trial::{Measurement, Result, Trial};

use crate::bench::{Bench, Catalogue};
use crate::campaign::run::{MOST_ATTEMPTS, Progress, Runner, shuffled};

/// The share of the time that rounds beyond the fewest must leave to the catalogue, and the most that it needs.
const CATALOGUE_SHARE: f64 = 0.25;
const CATALOGUE_TIME: Duration = Duration::from_secs(90);
/// About the longest that one of its scenarios takes, with a boot.
const SCENARIO_TIME: Duration = Duration::from_secs(15);

/// A system with a server.
#[derive(Clone, Copy)]
pub(super) struct Arm<'a> {
    pub(super) subject: usize,
    pub(super) bench: &'a dyn Bench,
}

/// Knows whether more trials fit, to go by those that have run.
pub(super) struct Clock<'a> {
    elapsed: &'a dyn Fn() -> Duration,
    limit: Duration,
    /// The time that trials have taken, and their count.
    spent: Cell<(Duration, u32)>,
}

impl<'a> Clock<'a> {
    pub(super) fn new(elapsed: &'a dyn Fn() -> Duration, limit: Duration) -> Self {
        Self { elapsed, limit, spent: Cell::default() }
    }

    fn left(&self) -> Duration {
        self.limit.saturating_sub((self.elapsed)())
    }

    fn time_of(&self, trials: usize) -> Duration {
        let (time, count) = self.spent.get();
        time.checked_div(count).unwrap_or_default() * trials as u32
    }

    pub(super) fn has_time_for(&self, trials: usize) -> bool {
        self.left() > self.time_of(trials)
    }

    pub(super) fn trial(
        &self,
        runner: &Runner,
        run: RunId,
        arm: Arm,
        repeat: u32,
    ) -> Result<Measurement> {
        let start = (self.elapsed)();
        let measurement =
            runner.run_trial_within(MOST_ATTEMPTS, run, arm.subject, arm.bench, repeat)?;
        let (time, count) = self.spent.get();
        self.spent.set((time + ((self.elapsed)() - start), count + 1));
        Ok(measurement)
    }
}

impl Arm<'_> {
    pub(super) fn results(self, runner: &Runner, run: RunId) -> Result<Results> {
        Ok(runner.results(run, self.subject)?.only(&self.bench.benchmark()))
    }
}

/// The first two arms are weighed against each other. Any others only explain, and get the fewest rounds.
pub(super) fn until_sure(
    runner: &Runner,
    run: RunId,
    arms: &[Arm],
    threshold: Share,
    clock: &Clock,
) -> Result<()> {
    let progress = runner.context.progress;
    let for_catalogue = clock.limit.mul_f64(CATALOGUE_SHARE).min(CATALOGUE_TIME);
    let typical = arms[0].bench.typical_time(runner.outline(arms[0].subject))?;
    progress(Progress::Begun { run, left: FEWEST_ROUNDS * arms.len() + 2, typical });
    let seed = runner.context.experiment.settings.seed;
    let arms_of = |round| if round > FEWEST_ROUNDS { &arms[..2] } else { arms };
    for round in 1.. {
        let is_extra = round > FEWEST_ROUNDS;
        let arms = arms_of(round);
        let kept = if is_extra { for_catalogue } else { Duration::ZERO };
        // The first round always runs, so that there are figures to show.
        if round > 1 && clock.left() <= clock.time_of(arms.len()) + kept {
            break;
        }
        if is_extra {
            runner.extend(arms.len());
        }
        let order = shuffled(arms, seed, round as u32);
        let opener = shuffled(arms_of(round + 1), seed, round as u32 + 1)[0];
        for (turn, &&arm) in order.iter().enumerate() {
            runner.follow_with(Some(order.get(turn + 1).unwrap_or(&opener).subject));
            let to_come = arms.len() * (1 + FEWEST_ROUNDS.saturating_sub(round)) - turn;
            let trials = Some(clock.time_of(to_come))
                .filter(|time| !time.is_zero())
                .unwrap_or(typical * to_come as u32);
            progress(Progress::TimeLeft((trials + for_catalogue / 2).min(clock.left())));
            clock.trial(runner, run, arm, round as u32)?;
        }
        let weighing = Weighing::new(
            &arms[0].results(runner, run)?,
            &arms[1].results(runner, run)?,
            threshold,
        );
        if weighing.conclusion != Conclusion::CannotTell || weighing.is_hopeless(round) {
            break;
        }
    }
    Ok(())
}

/// Looks for the known faults in the first two subjects, as far as the time allows.
pub(super) fn catalogue(
    runner: &Runner,
    run: RunId,
    has_servers: bool,
    clock: &Clock,
) -> Result<()> {
    let catalogue = Catalogue { has_servers, has_time: &|| clock.left() > SCENARIO_TIME };
    if !(catalogue.has_time)() {
        return Ok(());
    }
    runner.note("looking for known faults in both".into());
    let both = catalogue.measure([&runner.subject(0)?, &runner.subject(1)?])?;
    (runner.context.progress)(Progress::TimeLeft(Duration::ZERO));
    for (subject, measurement) in both.into_iter().enumerate() {
        let mut trial = Trial::new(&runner.subjects[subject].label.name, catalogue.benchmark(), 1);
        trial.measurement = measurement;
        runner.save(run, subject, trial)?;
    }
    Ok(())
}
