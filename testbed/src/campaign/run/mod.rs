//! Runs an experiment: shuffled rounds of trials, each saved as soon as it ends.

mod begin;
mod disk;
mod interval_log;
mod labels;
mod pace;
mod rounds;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use analysis::{Claim, Label, RunId, Store};
use fileset::FileSet;

use trial::redact::Secrets;
use trial::{Result, Trial};

pub(super) use begin::{Begun, Resume};
pub(super) use rounds::{MOST_ATTEMPTS, shuffled};

use crate::bench::{self, Next, Subject};
use crate::experiment::Experiment;
use crate::guest::Artifacts;
use crate::guest::kernel::KernelChoice;
use crate::spec::server::Server;
use crate::spec::{Disk, Equipment};
use crate::target::{Brief, Outline, Provider, Target, TargetSettings, ThisMachine};
use crate::wait::check_stop;

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub store: PathBuf,
    /// Where file sets and other large things that can be made again are kept.
    pub work_dir: PathBuf,
    /// Goes on with the latest run of the same experiment, if there is one.
    pub resume: bool,
    /// Names the one target, or comes before the name of each of several.
    pub label: Option<String>,
    /// The command line that repeats the run.
    pub command: String,
}

#[derive(Debug)]
pub enum Progress<'a> {
    Note(String),
    /// The run is in the store, and `left` trials of about `typical` length are to come.
    Begun {
        run: RunId,
        left: usize,
        typical: Duration,
    },
    /// Some intervals are still too wide, so there are more trials to come.
    Extended {
        by: usize,
    },
    /// How long the trials that are sure to come should take.
    TimeLeft(Duration),
    Starting(&'a Trial),
    Saved(&'a Trial),
}

/// What a campaign works with.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) experiment: &'a Experiment,
    pub(super) options: &'a RunOptions,
    pub(super) provider: &'a dyn Provider,
    pub(super) progress: &'a dyn Fn(Progress),
    pub(super) stop: &'a AtomicBool,
}

/// Does `work` with real targets, once no other coldserve has the machine.
pub(super) fn on_this_machine<T>(
    experiment: &Experiment,
    options: &RunOptions,
    progress: &dyn Fn(Progress),
    stop: &AtomicBool,
    work: impl FnOnce(Context) -> Result<T>,
) -> Result<T> {
    if let Some(label) = &options.label {
        Label::check_name(label)?;
    }
    let tell = || progress(Progress::Note("waiting for another coldserve to finish".into()));
    work(Context { experiment, options, provider: &ThisMachine::take(tell, stop)?, progress, stop })
}

/// A target with its label.
pub(super) struct Labelled<'a> {
    target: Box<dyn Target + 'a>,
    pub(super) label: Label,
    /// The place of its `[[target]]` among those that were added together.
    pub(super) table: usize,
}

/// One experiment's targets, made ready.
pub(super) struct Runner<'a> {
    pub(super) context: Context<'a>,
    brief: Brief<'a>,
    secrets: Secrets,
    pub(super) subjects: Vec<Labelled<'a>>,
    /// The store is opened with the first targets, so that a mistake in those leaves none behind.
    store: std::cell::OnceCell<Store>,
    pub(super) artifacts: Artifacts<'a>,
    /// The file set is held to the end: another run's evictions would spoil this one's cache.
    files: Option<FileSet>,
    /// What `disk = "auto"` stands for.
    sized_disk: Option<Disk>,
    are_servers_checked: bool,
    notices: Vec<String>,
    /// These keep its runs from being forgotten under it.
    claims: RefCell<Vec<Claim>>,
    /// The subject that was measured last in this round.
    turn: Cell<Option<usize>>,
    /// The subject that will probably follow the one that is measured next.
    following: Cell<Option<usize>>,
}

pub fn run(
    experiment: &Experiment,
    options: &RunOptions,
    progress: &dyn Fn(Progress),
    stop: &AtomicBool,
) -> Result<RunId> {
    on_this_machine(experiment, options, progress, stop, run_in)
}

pub(super) fn run_in(context: Context) -> Result<RunId> {
    let mut runner = Runner::new(context)?;
    let subjects: Vec<usize> = runner.add(&context.experiment.settings.targets)?.collect();
    let resume = if context.options.resume { Resume::Any } else { Resume::None };
    let begun = runner.begin("", &subjects, resume)?;
    runner.run_rounds(&begun, &subjects)?;
    runner.store()?.finish_run(begun.run).map(|()| begun.run)
}

impl<'a> Runner<'a> {
    pub(super) fn new(context: Context<'a>) -> Result<Self> {
        let root = std::path::absolute(&context.options.work_dir)?;
        Ok(Self {
            context,
            brief: context.experiment.brief(),
            secrets: Secrets::of(&context.experiment.text),
            subjects: Vec::new(),
            store: Default::default(),
            artifacts: Artifacts { root, stop: context.stop },
            files: None,
            sized_disk: None,
            are_servers_checked: false,
            notices: Vec::new(),
            claims: RefCell::default(),
            turn: Cell::default(),
            following: Cell::default(),
        })
    }

    /// Readies the runner for work in which kernels come and go.
    pub(super) fn for_many_kernels(mut self) -> Self {
        self.brief.has_many_kernels = true;
        self
    }

    /// Readies the runner for targets that have run their servers before.
    pub(super) fn with_servers_checked(mut self) -> Self {
        self.are_servers_checked = true;
        self
    }

    pub(super) fn outline(&self, subject: usize) -> &Outline {
        self.subjects[subject].target.outline()
    }

    /// Readies the runner for work in which its targets are also explored.
    pub(super) fn for_exploring(mut self) -> Self {
        self.brief.equipment =
            [self.brief.equipment, Equipment::for_scenarios()].into_iter().collect();
        self
    }

    /// Begins the subject's turn, unless it was the last to be measured.
    pub(super) fn subject(&self, subject: usize) -> Result<Subject<'_>> {
        let target = self.subjects[subject].target.as_ref();
        if self.turn.replace(Some(subject)) != Some(subject) {
            check_stop(self.context.stop)?;
            target.begin_turn()?;
        }
        let next =
            Next::after(target, self.following.take().map(|next| &*self.subjects[next].target));
        Ok(Subject {
            target,
            next,
            command: &self.context.options.command,
            stop: self.context.stop,
        })
    }

    /// Lets `subject` boot during the coming trial. A wrong guess costs only that boot.
    pub(super) fn follow_with(&self, subject: Option<usize>) {
        self.following.set(subject);
    }

    pub(super) fn store(&self) -> Result<&Store> {
        match self.store.get() {
            Some(store) => Ok(store),
            None => Store::open_or_create(&self.context.options.store)
                .map(|store| self.store.get_or_init(|| store)),
        }
    }

    pub(super) fn note(&self, text: String) {
        (self.context.progress)(Progress::Note(text));
    }

    /// Makes the tables' targets ready, and returns their places among the subjects.
    pub(super) fn add(&mut self, tables: &[TargetSettings]) -> Result<Range<usize>> {
        let Context { experiment, provider, .. } = self.context;
        let (mut targets, mut their_tables) = (Vec::new(), Vec::new());
        if self.subjects.is_empty() {
            self.note("preparing the targets".into());
        }
        for (table, settings) in self.with_disks_sized(tables)?.iter().enumerate() {
            if let Some(KernelChoice::Git(source)) = &settings.kernel {
                let name = settings.label.as_ref().unwrap_or(&source.git);
                self.note(format!("building {name} from source, unless that was done before"));
            }
            targets.extend(provider.prepare(settings, &self.brief, &self.artifacts)?);
            their_tables.resize(targets.len(), table);
        }
        for bench in experiment.planned_benches() {
            for target in &targets {
                bench::check_needs(&*bench, self.brief.catalog, target.outline())?;
            }
        }
        let identities: Vec<_> = targets.iter().map(|target| target.identity()).collect();
        let mut taken = self.store()?.labels()?;
        taken.extend(self.subjects.iter().map(|subject| subject.label.clone()));
        let own_runs: Vec<_> = self.own_runs()?.iter().map(|run| run.id).collect();
        let labels =
            labels::choose(&identities, self.context.options.label.as_deref(), &taken, &own_runs)?;
        for notice in identities.iter().flat_map(|identity| &identity.notices) {
            if !self.notices.contains(notice) {
                self.note(notice.clone());
                self.notices.push(notice.clone());
            }
        }
        let first = self.subjects.len();
        for ((mut target, label), table) in targets.into_iter().zip(labels).zip(their_tables) {
            self.install(&mut *target)?;
            self.subjects.push(Labelled { target, label, table });
        }
        if !std::mem::replace(&mut self.are_servers_checked, true) {
            self.check_servers()?;
        }
        Ok(first..self.subjects.len())
    }

    /// A table's targets, for trials that are not stored.
    pub(super) fn ready(&mut self, table: &TargetSettings) -> Result<Vec<Box<dyn Target + 'a>>> {
        let mut targets = self.context.provider.prepare(table, &self.brief, &self.artifacts)?;
        targets.iter_mut().try_for_each(|target| self.install(&mut **target))?;
        Ok(targets)
    }

    /// Gives a target the file set, which is made for the first that needs it here.
    fn install(&mut self, target: &mut dyn Target) -> Result<()> {
        if self.files.is_none() && target.needs_files_here() {
            let folder = self.artifacts.root.join(self.brief.file_set_folder());
            if !folder.exists() {
                self.note(format!("making the file set in {}", folder.display()));
            }
            let recipe = self.brief.catalog.recipe();
            self.files = Some(FileSet::create(&folder, recipe, self.context.stop)?.0);
        }
        self.files.as_ref().map_or(Ok(()), |files| target.install(files, &self.artifacts))
    }

    /// A target that takes a reboot to reach is left to its first trial, which checks the same.
    fn check_servers(&self) -> Result<()> {
        let workload = &self.context.experiment.workload;
        if !workload.servers.iter().any(Server::is_worth_checking) {
            return Ok(());
        }
        self.note("checking the servers".into());
        let near =
            (0..self.subjects.len()).filter(|&one| !self.subjects[one].target.is_slow_to_reach());
        near.into_iter().try_for_each(|subject| workload.check_servers(&self.subject(subject)?))
    }
}
