//! Searches for access patterns that two systems treat differently.
//!
//! The search goes in rounds. Each starts every target afresh, confirms or drops what earlier rounds
//! saw, and then looks for more. All that is known is one [`State`], which the run keeps in the store.

mod built_ins;
mod confirm;
mod gap;
mod hosts;
mod leads;
mod report;
mod round;
mod search;
mod shrink;
mod sides;
mod state;

use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use serde::Serialize;
use trial::{Benchmark, Error, ErrorKind, Facts, Measurement, Result, Status, Trial};

pub use report::{Difference, Explored, SideCount};

use super::run::{Context, Resume, Runner, on_this_machine};
use super::{Progress, RunOptions};
use crate::experiment::Experiment;
use crate::spec::{Digest, Disk};
use crate::target::TargetSettings;
use gap::Yardstick;
use round::Round;
use sides::Sides;
use state::State;

/// How targets are explored.
#[derive(Clone, Debug, Serialize)]
pub struct Exploration {
    /// An interrupted run can go on with more or less of this.
    #[serde(skip)]
    pub time: Duration,
    /// `None` takes the experiment's.
    pub seed: Option<u64>,
    /// The least factor between two counts that is a difference.
    pub ratio: f64,
    /// Whether built-in scenarios are run, to tell which differences they cover.
    pub uses_catalogue: bool,
}

impl Default for Exploration {
    fn default() -> Self {
        Self { time: Duration::from_secs(300), seed: None, ratio: 1.5, uses_catalogue: true }
    }
}

impl Exploration {
    pub(super) fn check(&self) -> Result<()> {
        if !(1.1..=1000.0).contains(&self.ratio) {
            return Err(Error::input("the ratio must be from 1.1 to 1000, such as 1.5"));
        } else if !(1..=7 * 24 * 3600).contains(&self.time.as_secs()) {
            return Err(Error::input("the time must be from a second to a week, such as 5m"));
        }
        Ok(())
    }
}

/// Gives the time since any fixed moment.
pub(super) type Clock<'a> = &'a dyn Fn() -> Duration;

pub(super) fn real_clock() -> impl Fn() -> Duration {
    let start = Instant::now();
    move || start.elapsed()
}

/// `experiment` is one that [`Experiment::to_explore`] or its like gave.
pub fn explore(
    experiment: &Experiment,
    exploration: &Exploration,
    options: &RunOptions,
    progress: &dyn Fn(Progress),
    stop: &AtomicBool,
) -> Result<Explored> {
    exploration.check()?;
    on_this_machine(experiment, options, progress, stop, |context| {
        explore_in(context, exploration, &real_clock())
    })
}

pub(super) fn explore_in(
    context: Context,
    exploration: &Exploration,
    clock: Clock,
) -> Result<Explored> {
    let mut runner = Runner::new(context)?.for_exploring();
    let subjects: Vec<_> = runner.add(&context.experiment.settings.targets)?.collect();
    let explored =
        Explorer { runner: &runner, exploration, clock, keeps_trials: true }.explore(&subjects)?;
    runner.store()?.finish_run(explored.run).map(|()| explored)
}

#[derive(Clone, Copy)]
pub(super) struct Explorer<'a> {
    pub(super) runner: &'a Runner<'a>,
    pub(super) exploration: &'a Exploration,
    pub(super) clock: Clock<'a>,
    /// Trials become a label's latest results, which they must not beside a run that matters more.
    pub(super) keeps_trials: bool,
}

/// What stays the same all through one exploration.
struct Expedition<'a> {
    explorer: Explorer<'a>,
    run: analysis::RunId,
    subjects: &'a [usize],
    sides: Sides,
    yardstick: Yardstick,
    seed: u64,
    /// The clock's reading when this process took the run up, and the time spent before that.
    resumed: (Duration, Duration),
}

impl Explorer<'_> {
    /// Goes on with an unfinished run of the same kind, or begins one. The caller finishes it.
    pub(super) fn explore(self, subjects: &[usize]) -> Result<Explored> {
        let Self { runner, exploration, clock, .. } = self;
        let settings = &runner.context.experiment.settings;
        let tables =
            || subjects.iter().map(|&subject| &settings.targets[runner.subjects[subject].table]);
        let has_company =
            |own: &&TargetSettings| tables().filter(|other| other.host == own.host).count() > 1;
        if tables().filter(has_company).any(|table| table.switch.is_some()) {
            return Err(Error::input(
                "targets are explored side by side, which two on a host with a `switch` cannot be; use guests",
            ));
        }
        let begun = runner.begin(
            &format!("explore {}", Digest::of(exploration)),
            subjects,
            Resume::Unfinished,
        )?;
        // A checkpoint that another version wrote is no help, and the search starts over.
        let checkpoint =
            begun.checkpoint.and_then(|state| serde_json::from_value::<State>(state).ok());
        // Neither is one that counted nothing, since the cause may have been mended.
        let checkpoint =
            checkpoint.filter(|state| state.patterns() > 0 || !state.crashes.is_empty());
        if let Some(state) = &checkpoint {
            runner.note(format!(
                "going on with run {}, which has tried {} patterns",
                begun.run,
                state.patterns()
            ));
        }
        let mut state = checkpoint.unwrap_or_default();
        let disk = tables().map(|table| table.disk).find(|disk| disk.is_throttled());
        let expedition = Expedition {
            explorer: self,
            run: begun.run,
            subjects,
            sides: Sides::of(
                subjects
                    .iter()
                    .map(|&subject| runner.subjects[subject].label.name.clone())
                    .collect(),
            ),
            yardstick: Yardstick::new(exploration.ratio, disk.unwrap_or(Disk::default())),
            seed: exploration.seed.unwrap_or(settings.seed),
            resumed: (clock(), state.spent),
        };
        let searched = expedition.go(&mut state);
        expedition.checkpoint(&mut state)?;
        searched.map_err(|error| match error.kind() {
            ErrorKind::Input => error,
            kind => Error::new(
                kind,
                format!(
                    "{error}\nrun {} keeps what it found; the same command goes on with it",
                    begun.run
                ),
            ),
        })?;
        expedition.report(&state)
    }
}

impl Expedition<'_> {
    fn spent(&self) -> Duration {
        (self.explorer.clock)() - self.resumed.0 + self.resumed.1
    }

    fn note(&self, text: String) {
        let minutes =
            |time: Duration| format!("{}:{:02}", time.as_secs() / 60, time.as_secs() % 60);
        let (spent, time) = (minutes(self.spent()), minutes(self.explorer.exploration.time));
        self.explorer.runner.note(format!("[{spent} of {time}] {text}"));
    }

    fn checkpoint(&self, state: &mut State) -> Result<()> {
        state.spent = self.spent();
        self.explorer.runner.checkpoint(self.run, state)
    }

    fn go(&self, state: &mut State) -> Result<()> {
        while round::is_worth_a_round(self, state) {
            state.round += 1;
            let start = self.spent();
            let trials = hosts::start(self.explorer.runner, self.subjects, &mut |hosts| {
                state.start_time = self.spent() - start;
                Round::new(self, hosts, state).play()
            });
            let trials = match trials {
                // A machine that crashed may stay down, which must not hide what brought it down.
                Err(error)
                    if error.kind() == ErrorKind::Environment && !state.crashes.is_empty() =>
                {
                    state.doubt(format!("The search ended early, and confirmed no more: {error}"));
                    return Ok(());
                }
                trials => trials?,
            };
            for (host, trial) in trials.iter().enumerate() {
                state.learn_from(host, &self.sides.labels[host], trial);
            }
            self.checkpoint(state)?;
            let benchmark =
                Benchmark::new("explore", Facts::from([("kind".into(), "explore".into())]));
            for (host, trial) in trials.into_iter().enumerate() {
                if trial.status == Status::Failed {
                    let cause = trial.cause.as_deref().and_then(|cause| cause.lines().next());
                    self.note(format!(
                        "{} was lost: {}",
                        self.sides.labels[host],
                        cause.unwrap_or_default()
                    ));
                }
                self.save(host, benchmark.clone(), state.round, trial)?;
            }
        }
        if state.crashes.len() >= round::MOST_CRASHES {
            state.doubt(format!("The search ended early, after {} crashes", state.crashes.len()));
        }
        Ok(())
    }

    /// A trial that an interrupted run had saved already stands.
    fn save(
        &self,
        host: usize,
        benchmark: Benchmark,
        repeat: u32,
        measurement: Measurement,
    ) -> Result<()> {
        let Explorer { runner, keeps_trials, .. } = self.explorer;
        let subject = self.subjects[host];
        if !keeps_trials || runner.results(self.run, subject)?.has(&benchmark, repeat) {
            return Ok(());
        }
        let label = &runner.subjects[subject].label;
        let mut trial = Trial::new(&label.name, benchmark, repeat);
        trial.measurement = measurement;
        runner.store()?.save(self.run, label, &trial)
    }
}
