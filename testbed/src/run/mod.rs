//! Runs an experiment: shuffled rounds of trials, each saved as soon as it ends.

mod begin;
mod labels;
pub(crate) mod ladder;
mod measure;
mod queue;
mod rounds;

use std::cell::Cell;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use analysis::{Label, RunId, Store};
use fileset::FileSet;
use loadgen::Load;
use trial::{Result, Trial};

pub(crate) use begin::{Begun, Resume};

use crate::Experiment;
use crate::cache::Cache;
use crate::experiment::TargetSettings;
use crate::target::{self, Abilities, Target};
use crate::workload::Workload;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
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
#[non_exhaustive]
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
    Starting(&'a Trial),
    Saved(&'a Trial),
}

pub(crate) struct Subject<'a> {
    target: Box<dyn Target + 'a>,
    warmup: Load,
    pub(crate) label: Label,
    /// The place of its `[[target]]` among those that were added together.
    pub(crate) table: usize,
}

/// One experiment's targets, made ready. It has the machine to itself until it is dropped.
pub(crate) struct Runner<'a> {
    experiment: &'a Experiment,
    options: &'a RunOptions,
    pub(crate) workload: Workload<'a>,
    pub(crate) subjects: Vec<Subject<'a>>,
    /// Opened with the first targets, so that a mistake in those leaves no store behind.
    store: std::cell::OnceCell<Store>,
    work_dir: PathBuf,
    abilities: Abilities,
    /// Held to the end: another run's evictions would spoil this one's cache.
    files: Option<FileSet>,
    notices: Vec<String>,
    /// The subject that was measured last in this round.
    turn: Cell<Option<usize>>,
    progress: &'a dyn Fn(Progress),
    stop: &'a AtomicBool,
    _machine: std::fs::File,
}

pub fn run(
    experiment: &Experiment,
    options: &RunOptions,
    progress: &dyn Fn(Progress),
    stop: &AtomicBool,
) -> Result<RunId> {
    let mut runner = Runner::new(experiment, options, progress, stop)?;
    let subjects: Vec<usize> = runner.add(&experiment.settings.targets)?.collect();
    let begun =
        runner.begin("", &subjects, if options.resume { Resume::Any } else { Resume::None })?;
    runner.run_rounds(&begun, &subjects)?;
    runner.store()?.finish_run(begun.run).map(|()| begun.run)
}

impl<'a> Runner<'a> {
    pub(crate) fn new(
        experiment: &'a Experiment,
        options: &'a RunOptions,
        progress: &'a dyn Fn(Progress),
        stop: &'a AtomicBool,
    ) -> Result<Self> {
        options.label.as_deref().map(Label::check_name).transpose()?;
        Ok(Self {
            experiment,
            options,
            workload: Workload::new(experiment),
            subjects: Vec::new(),
            store: Default::default(),
            work_dir: std::path::absolute(&options.work_dir)?,
            abilities: Abilities::default(),
            files: None,
            notices: Vec::new(),
            turn: Cell::default(),
            progress,
            stop,
            _machine: queue::take_the_machine(progress, stop)?,
        })
    }

    /// For work in which kernels come and go.
    pub(crate) fn for_many_kernels(mut self) -> Self {
        self.abilities.has_many_kernels = true;
        self
    }

    pub(crate) fn store(&self) -> Result<&Store> {
        match self.store.get() {
            Some(store) => Ok(store),
            None => Store::open_or_create(&self.options.store)
                .map(|store| self.store.get_or_init(|| store)),
        }
    }

    pub(crate) fn note(&self, text: String) {
        (self.progress)(Progress::Note(text));
    }

    /// Makes the tables' targets ready, and returns their places among the subjects.
    pub(crate) fn add(&mut self, tables: &[TargetSettings]) -> Result<Range<usize>> {
        let (root, stop) = (self.work_dir.clone(), self.stop);
        let folder = root.join(self.experiment.file_set_folder());
        let cache = Cache { root, stop };
        let (mut targets, mut their_tables) = (Vec::new(), Vec::new());
        if self.subjects.is_empty() {
            self.note("preparing the targets".into());
        }
        for (table, settings) in tables.iter().enumerate() {
            targets.extend(target::prepare(
                settings,
                self.experiment,
                &folder,
                &self.abilities,
                &cache,
            )?);
            their_tables.resize(targets.len(), table);
        }
        targets.iter().try_for_each(|target| self.workload.check_fits(target.outline()))?;
        let identities: Vec<_> = targets.iter().map(|target| target.identity()).collect();
        let taken = self
            .store()?
            .labels()?
            .into_iter()
            .chain(self.subjects.iter().map(|subject| subject.label.clone()));
        let labels =
            labels::choose(&identities, self.options.label.as_deref(), &taken.collect::<Vec<_>>())?;
        for notice in identities.iter().flat_map(|identity| &identity.notices) {
            if !self.notices.contains(notice) {
                self.note(notice.clone());
                self.notices.push(notice.clone());
            }
        }
        if self.files.is_none() && targets.iter().any(|target| target.needs_files_here()) {
            self.note(format!("preparing the file set in {}", folder.display()));
            self.files = Some(FileSet::create(&folder, self.experiment.catalog.recipe(), stop)?.0);
        }
        let first = self.subjects.len();
        for ((mut target, label), table) in targets.into_iter().zip(labels).zip(their_tables) {
            self.files.iter().try_for_each(|files| target.install(files, &cache))?;
            self.subjects.push(Subject {
                warmup: self.workload.warmup(target.outline().cache_bytes)?,
                target,
                label,
                table,
            });
        }
        Ok(first..self.subjects.len())
    }
}
