//! The one scheduler. It readies an experiment's targets, runs the trials that a policy asks for, and
//! saves each as soon as it ends.
//!
//! A timed trial has the machine to itself. Counting trials run side by side, on threads that only
//! measure: the thread that called the scheduler is the one that writes the store.

mod begin;
mod disk;
mod forecast;
mod interval_log;
mod joint;
mod labels;
mod memo;
mod rounds;
mod subjects;
mod trials;
mod workers;

use std::cell::{Cell, OnceCell, RefCell};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use agent::Stop;
use agent::spec::Disk;
use analysis::{Claim, Label, Results, RunId, Store};
use fileset::FileSet;
use machines::{Artifacts, Brief, Guest, Outline, Provider, Target, ThisMachine};
use trial::redact::Secrets;
use trial::{Error, Result, Shortfall, Trial};

pub(crate) use begin::Resume;
pub(crate) use joint::JointPolicy;
pub(crate) use rounds::{Standing, StoppingRule, shuffled};
pub(crate) use trials::{Arm, Order};
pub(crate) use workers::side_by_side;

use crate::experiment::Experiment;
use forecast::Forecast;
use memo::Memo;
use subjects::Labelled;

/// What one call of a command has been given, whatever its experiment.
pub struct Session<'a> {
    pub store: PathBuf,
    /// Where file sets and other large things that can be made again are kept.
    pub work_dir: PathBuf,
    /// Names the one target, or comes before the name of each of several.
    pub label: Option<String>,
    /// The command line that repeats the run.
    pub command: String,
    /// The most counting trials at once; `None` for as many as the cores allow.
    pub jobs: Option<NonZeroUsize>,
    pub progress: &'a (dyn Fn(Progress) + Sync),
    pub stop: Stop,
}

pub enum Progress<'a> {
    Note(String),
    /// The run is in the store.
    Begun(RunId),
    /// How many trials have ended, and how many are sure to come, with the time that those should take.
    Forecast {
        done: usize,
        left: usize,
        time: Duration,
    },
    Starting(&'a Trial),
    Saved(&'a Trial),
}

impl Session<'_> {
    pub(crate) fn note(&self, text: impl Into<String>) {
        (self.progress)(Progress::Note(text.into()));
    }

    /// Does `work` with real targets. Unless it only counts, it first waits for its turn.
    pub(crate) fn on_this_machine<T>(
        &self,
        experiment: &Experiment,
        work: impl FnOnce(Context) -> Result<T>,
    ) -> Result<T> {
        self.label.as_deref().map_or(Ok(()), Label::check_name)?;
        let tell = || self.note("waiting for another coldserve to finish");
        let provider = &ThisMachine::take(!experiment.only_counts(), tell, self.stop)?;
        work(Context { experiment, session: self, provider })
    }
}

/// What a campaign works with.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) experiment: &'a Experiment,
    pub(crate) session: &'a Session<'a>,
    pub(crate) provider: &'a dyn Provider,
}

pub(crate) struct Scheduler<'a> {
    pub(crate) context: Context<'a>,
    /// What targets are prepared for. A policy may add to it before it adds any.
    pub(crate) brief: Brief<'a>,
    /// By the provider's clock. No round but the first is begun that would end after it.
    pub(crate) deadline: Duration,
    pub(crate) memo: Memo,
    /// Whether the targets are known to run the servers.
    pub(crate) are_servers_checked: bool,
    pub(crate) artifacts: Artifacts,
    /// The targets. A policy names each by its place here.
    pub(crate) subjects: Vec<Labelled<'a>>,
    secrets: Secrets,
    /// The store is opened with the first targets, so that a mistake in those leaves none behind.
    store: OnceCell<Store>,
    files: Option<FileSet>,
    /// What `disk = "auto"` stands for.
    sized_disk: Option<Disk>,
    shortfalls: Vec<(Shortfall, String)>,
    /// These keep other coldserves off its runs and its new labels.
    claims: RefCell<Vec<Claim>>,
    forecast: RefCell<Forecast>,
    /// The subject that was timed last in this round.
    turn: Cell<Option<usize>>,
    /// A paused guest that was started during the last timed trial, with its subject.
    spare: RefCell<Option<(usize, Guest)>>,
}

impl<'a> Scheduler<'a> {
    pub(crate) fn new(context: Context<'a>) -> Result<Self> {
        let Context { experiment, session, .. } = context;
        Ok(Self {
            context,
            brief: experiment.brief(),
            deadline: Duration::MAX,
            memo: Memo::default(),
            are_servers_checked: false,
            artifacts: Artifacts::new(std::path::absolute(&session.work_dir)?, session.stop),
            subjects: Vec::new(),
            secrets: Secrets::of(&experiment.text),
            store: OnceCell::new(),
            files: None,
            sized_disk: None,
            shortfalls: Vec::new(),
            claims: RefCell::default(),
            forecast: RefCell::default(),
            turn: Cell::default(),
            spare: RefCell::default(),
        })
    }

    /// Targets that are added from now on, and runs that are begun, are this experiment's.
    pub(crate) fn turn_to(&mut self, experiment: &'a Experiment) {
        let has_many_kernels = self.brief.has_many_kernels;
        self.brief = Brief { has_many_kernels, ..experiment.brief() };
        (self.context.experiment, self.files) = (experiment, None);
    }

    pub(crate) fn store(&self) -> Result<&Store> {
        match self.store.get() {
            Some(store) => Ok(store),
            None => Store::open_or_create(&self.context.session.store)
                .map(|store| self.store.get_or_init(|| store)),
        }
    }

    pub(crate) fn note(&self, text: impl Into<String>) {
        self.context.session.note(text);
    }

    pub(crate) fn label(&self, subject: usize) -> &String {
        &self.subjects[subject].label.name
    }

    pub(crate) fn target(&self, subject: usize) -> &dyn Target {
        &*self.subjects[subject].target
    }

    pub(crate) fn outline(&self, subject: usize) -> &Outline {
        self.target(subject).outline()
    }

    /// Why the file that was named is no kernel, if it is none.
    pub(crate) fn flaw(&self, subject: usize) -> Option<&Error> {
        self.target(subject).identity().flaw.as_ref()
    }

    /// A campaign's runs stay open until it has judged them, which is no doubt about their trials.
    pub(crate) fn results(&self, run: RunId, subject: usize) -> Result<Results> {
        self.store()?.results(run, self.label(subject)).map(Results::into_finished)
    }
}
