//! Searches for access patterns that two systems treat differently.
//!
//! The search goes in rounds. Each starts every target afresh, confirms or drops what earlier rounds
//! saw, and then looks for more. All that is known is one [`State`], which the run keeps in the store.

mod built_ins;
mod confirm;
mod crews;
mod gap;
mod leads;
mod report;
mod round;
mod search;
mod shrink;
mod sides;
mod state;

use std::time::Duration;

use agent::spec::{Digest, Disk};
use analysis::Purpose;
use machines::{Booted, TargetSettings};
use probes::Counting;
use serde::Serialize;
use trial::{
    Benchmark, Better, Error, ErrorKind, Facts, Measurement, Metric, Result, Status, Trial,
};

pub use report::{Difference, Explored};

use crate::experiment::Experiment;
use crate::scheduler::{Context, JointPolicy, Resume, Scheduler, Session};
use crews::{Crews, Member};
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

/// `experiment` is one that [`Experiment::to_explore`] or its like gave.
pub fn explore(
    experiment: &Experiment,
    exploration: &Exploration,
    session: &Session,
) -> Result<Explored> {
    exploration.check()?;
    session.on_this_machine(experiment, |context| explore_in(context, exploration))
}

pub(crate) fn explore_in(context: Context, exploration: &Exploration) -> Result<Explored> {
    let mut scheduler = Scheduler::new(context)?;
    let subjects = scheduler.add(&context.experiment.settings.targets)?;
    let explored =
        Explorer { scheduler: &scheduler, exploration, keeps_trials: true }.explore(&subjects)?;
    scheduler.store()?.finish_run(explored.run).map(|()| explored)
}

#[derive(Clone, Copy)]
pub(super) struct Explorer<'a> {
    pub(super) scheduler: &'a Scheduler<'a>,
    pub(super) exploration: &'a Exploration,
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
    counting: Counting,
    seed: u64,
    /// The clock's reading when this process took the run up, and the time spent before that.
    resumed: (Duration, Duration),
}

impl Explorer<'_> {
    /// Goes on with an unfinished run of the same kind, or begins one. The caller finishes it.
    pub(super) fn explore(self, subjects: &[usize]) -> Result<Explored> {
        let Self { scheduler, exploration, .. } = self;
        let settings = &scheduler.context.experiment.settings;
        let tables =
            || subjects.iter().map(|&subject| &settings.targets[scheduler.subjects[subject].table]);
        let has_company =
            |own: &&TargetSettings| tables().filter(|other| other.host == own.host).count() > 1;
        if tables().filter(has_company).any(|table| table.switch.is_some()) {
            return Err(Error::input(
                "targets are explored side by side, which two on a host with a `switch` cannot be; use guests",
            ));
        }
        let begun = scheduler.begin(
            Purpose::Exploration(Digest::of(exploration)),
            subjects,
            Resume::Unfinished,
        )?;
        // A checkpoint that another version wrote is no help, and the search starts over.
        let checkpoint =
            begun.checkpoint.and_then(|state| serde_json::from_value::<State>(state).ok());
        // Neither is one that counted nothing, since the cause may have been mended.
        let checkpoint =
            checkpoint.filter(|state| state.patterns() > 0 || !state.crashes.is_empty());
        let fingerprint = |&subject: &usize| &scheduler.subjects[subject].label.fingerprint;
        let targets = Digest::of(&Vec::from_iter(subjects.iter().map(fingerprint)));
        let checkpoint = checkpoint.filter(|state| state.targets.iter().all(|old| *old == targets));
        if let Some(state) = &checkpoint {
            scheduler.note(format!(
                "going on with run {}, which has tried {} patterns",
                begun.id,
                state.patterns()
            ));
        }
        let mut state = State { targets: Some(targets), ..checkpoint.unwrap_or_default() };
        let disk = tables().map(|table| table.disk).find(|disk| disk.is_throttled());
        let counts = scheduler.context.experiment.counts_instructions();
        if counts && subjects.len() == 1 {
            return Err(Error::input(
                "ways of reading differ in instructions by design; to compare those, name two kernels",
            ));
        }
        let expedition = Expedition {
            counting: if counts { Counting::Totals } else { Counting::Nothing },
            explorer: self,
            run: begun.id,
            subjects,
            sides: Sides::of(
                subjects.iter().map(|&subject| scheduler.label(subject).clone()).collect(),
            ),
            yardstick: Yardstick::new(exploration.ratio, disk.unwrap_or(Disk::default())),
            seed: exploration.seed.unwrap_or(settings.seed),
            resumed: (scheduler.context.provider.elapsed(), state.spent),
        };
        let mut rounds =
            Rounds { expedition: &expedition, state: &mut state, start: Duration::ZERO };
        let searched = scheduler.joint_rounds(subjects, &mut rounds);
        expedition.checkpoint(&mut state)?;
        match searched {
            // A machine that crashed may stay down, which must not hide what brought it down.
            Err(error) if error.kind() == ErrorKind::Environment && !state.crashes.is_empty() => {
                state.doubt(format!("The search ended early, and confirmed no more: {error}"));
            }
            Ok(()) if state.crashes.len() >= round::MOST_CRASHES => {
                state.doubt(format!(
                    "The search ended early, after {} crashes",
                    state.crashes.len()
                ));
            }
            searched => searched?,
        }
        expedition.report(&state)
    }
}

impl Expedition<'_> {
    fn spent(&self) -> Duration {
        self.explorer.scheduler.context.provider.elapsed() - self.resumed.0 + self.resumed.1
    }

    fn note(&self, text: String) {
        let minutes =
            |time: Duration| format!("{}:{:02}", time.as_secs() / 60, time.as_secs() % 60);
        let (spent, time) = (minutes(self.spent()), minutes(self.explorer.exploration.time));
        self.explorer.scheduler.note(format!("[{spent} of {time}] {text}"));
    }

    fn checkpoint(&self, state: &mut State) -> Result<()> {
        state.spent = self.spent();
        self.explorer.scheduler.checkpoint(self.run, state)
    }

    /// A trial that an interrupted run had saved already stands.
    fn save(
        &self,
        host: usize,
        benchmark: Benchmark,
        repeat: u32,
        measurement: Measurement,
    ) -> Result<()> {
        let (Explorer { scheduler, keeps_trials, .. }, subject) =
            (self.explorer, self.subjects[host]);
        if keeps_trials && !scheduler.results(self.run, subject)?.has(&benchmark, repeat) {
            let label = scheduler.label(subject).clone();
            scheduler.save(self.run, subject, Trial { label, benchmark, repeat, measurement })?;
        }
        Ok(())
    }
}

/// An exploration as the scheduler sees it.
struct Rounds<'a> {
    expedition: &'a Expedition<'a>,
    state: &'a mut State,
    /// The time that had been spent when this round's machines were asked for.
    start: Duration,
}

impl JointPolicy for Rounds<'_> {
    fn wants_round(&mut self) -> bool {
        self.start = self.expedition.spent();
        round::is_worth_a_round(self.expedition, self.state)
    }

    fn play(&mut self, machines: &mut [Booted], width: usize) -> Result<Vec<Result<()>>> {
        let Expedition { explorer: Explorer { scheduler, .. }, subjects, sides, .. } =
            self.expedition;
        let mut crews = Crews { members: Vec::new(), width };
        for (booted, host) in machines.iter_mut().zip((0..subjects.len()).cycle()) {
            let unusable = |cause| {
                Error::environment(format!("{} cannot be explored: {cause}", sides.labels[host]))
            };
            crews.members.push(
                Member::enlist(booted, host)
                    .map_err(|error| error.if_of(ErrorKind::Subject, unusable))?,
            );
        }
        let agents = Vec::from_iter(crews.members.iter().map(|member| member.agent.clone()));
        let hooks = agents.iter().zip(subjects.iter().cycle());
        let hooks = hooks
            .map(|(agent, &subject)| scheduler.outline(subject).hooks.start_during(&**agent, None));
        let hooks = hooks.collect::<Result<Vec<_>>>()?;
        self.state.round += 1;
        self.state.start_time = self.expedition.spent() - self.start;
        Round::new(self.expedition, &mut crews, self.state).play()?;

        let ends = crews.members.into_iter().zip(machines).zip(hooks);
        let ends =
            ends.map(|((Member { runs, loss, .. }, Booted { measurement, .. }), end_hook)| {
                measurement.record(
                    "pattern_runs",
                    Metric::explaining(runs as f64, "runs", Better::Higher),
                );
                loss.map_or_else(|| end_hook(measurement), Err)
            });
        Ok(ends.collect())
    }

    fn learn(&mut self, trials: Vec<Measurement>) -> Result<()> {
        let Self { expedition, state, .. } = self;
        let hosts = (0..expedition.subjects.len()).cycle();
        for (host, trial) in hosts.clone().zip(&trials) {
            state.learn_from(host, &expedition.sides.labels[host], trial);
        }
        expedition.checkpoint(state)?;
        let benchmark = Benchmark::new("explore", Facts::from([("kind".into(), "explore".into())]));
        for (host, trial) in hosts.zip(trials) {
            if trial.status == Status::Failed {
                let cause = trial.cause.as_deref().and_then(|cause| cause.lines().next());
                expedition.note(format!(
                    "{} was lost: {}",
                    expedition.sides.labels[host],
                    cause.unwrap_or_default()
                ));
            }
            let stored =
                expedition.explorer.scheduler.results(expedition.run, expedition.subjects[host])?;
            let repeat = stored.only(&benchmark).counts().total() as u32 + 1;
            expedition.save(host, benchmark.clone(), repeat, trial)?;
        }
        Ok(())
    }
}
