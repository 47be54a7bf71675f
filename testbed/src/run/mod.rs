//! Runs an experiment: shuffled rounds of trials, each saved as soon as it ends.

mod job;
mod labels;
pub(crate) mod ladder;

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use analysis::{Label, NewRun, Run, RunId, Store};
use fileset::{FileSet, Random};
use loadgen::Load;
use serde::{Deserialize, Serialize};
use trial::units::Rate;
use trial::{Benchmark, Context, Result, Trial};

use crate::cache::Cache;
use crate::experiment::Rates;
use crate::target::{self, Target};
use crate::workload::{SHUFFLE_BRANCH, Workload};
use crate::{Experiment, plan};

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

/// What a run settled at its start, kept with it so that it can be resumed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Settled {
    labels: Vec<String>,
    /// How the targets fell short of the experiment. Rates suit only targets that fall short alike.
    shortfalls: Vec<String>,
    rates: Vec<Rate>,
}

struct Runner<'a> {
    workload: Workload<'a>,
    targets: Vec<(Box<dyn Target + 'a>, Load)>,
    /// The target that was measured last in this round.
    turn: Cell<Option<usize>>,
    /// The folder for interval logs.
    logs: PathBuf,
    progress: &'a dyn Fn(Progress),
    stop: &'a AtomicBool,
}

pub fn run(
    experiment: &Experiment,
    options: &RunOptions,
    progress: &dyn Fn(Progress),
    stop: &AtomicBool,
) -> Result<RunId> {
    let recipe = experiment.catalog.recipe();
    let folder = std::path::absolute(options.work_dir.join(experiment.file_set_folder()))?;
    options.label.as_deref().map(Label::check_name).transpose()?;
    let cache = Cache { root: &std::path::absolute(&options.work_dir)?, stop };
    progress(Progress::Note("preparing the targets".into()));
    let mut targets = target::prepare(experiment, &folder, &cache)?;
    let workload = Workload::new(experiment);
    targets.iter().try_for_each(|target| workload.check_fits(target.outline()))?;
    let store = Store::open_or_create(&options.store)?;
    let identities: Vec<_> = targets.iter().map(|target| target.identity()).collect();
    let labels = labels::choose(&identities, options.label.as_deref(), &store.labels()?)?;
    let mut notices: Vec<String> = Vec::new();
    for notice in identities.iter().flat_map(|identity| &identity.notices) {
        if !notices.contains(notice) {
            progress(Progress::Note(notice.clone()));
            notices.push(notice.clone());
        }
    }

    // Held to the end: another run's evictions would spoil this one's cache.
    let mut files = None;
    if targets.iter().any(|target| target.needs_files_here()) {
        progress(Progress::Note(format!("preparing the file set in {}", folder.display())));
        let (files, _) = files.insert(FileSet::create(&folder, recipe, stop)?);
        targets.iter_mut().try_for_each(|target| target.install(files, &cache))?;
    }
    let warmups = targets
        .iter()
        .map(|target| workload.warmup(target.outline().cache_bytes))
        .collect::<Result<Vec<_>>>()?;
    let targets = targets.into_iter().zip(warmups).collect();
    let logs = options.store.with_extension("logs");
    let runner = Runner { workload, targets, turn: Cell::default(), logs, progress, stop };
    let new_run = NewRun {
        name: experiment.name.clone(),
        command: options.command.clone(),
        experiment: experiment.text.clone(),
        identity: experiment.identity(),
        plan: String::new(),
        notices,
    };
    let (run, rates) = runner.begin(&store, new_run, &labels, options.resume)?;
    runner.run_rounds(&store, run, &labels, &rates)?;
    store.finish_run(run)?;
    Ok(run)
}

impl Runner<'_> {
    fn note(&self, text: String) {
        (self.progress)(Progress::Note(text));
    }

    fn begin(
        &self,
        store: &Store,
        mut new_run: NewRun,
        labels: &[Label],
        resume: bool,
    ) -> Result<(RunId, Vec<Rate>)> {
        let labels: Vec<_> = labels.iter().map(|label| label.name.clone()).collect();
        let shortfalls = new_run.notices.clone();
        let same_experiment =
            store.runs()?.into_iter().rev().filter(|run| run.about.identity == new_run.identity);
        let earlier: Vec<(Run, Settled)> = same_experiment
            .filter_map(|run| {
                serde_json::from_str(&run.about.plan).ok().map(|settled| (run, settled))
            })
            .filter(|(_, settled): &(Run, Settled)| settled.shortfalls == shortfalls)
            .collect();
        if resume {
            match earlier.iter().find(|(_, settled)| settled.labels == labels) {
                Some((run, settled)) => return Ok((run.id, settled.rates.clone())),
                None => self.note(
                    "this experiment has no run with these labels to resume; starting one".into(),
                ),
            }
        }
        let rates = match (&self.workload.settings.load.rates, earlier.first()) {
            _ if self.workload.settings.servers.is_empty() => Vec::new(),
            (Rates::Search, _) => Vec::new(),
            (Rates::Fixed(rates), _) => rates.clone(),
            (Rates::Auto, Some((run, settled))) if run.trials.valid > 0 => {
                self.note(format!(
                    "keeping the rates of run {}, so that the two can be compared",
                    run.id
                ));
                new_run.notices.clone_from(&run.about.notices);
                settled.rates.clone()
            }
            (Rates::Auto, _) => ladder::find(self, &mut new_run.notices)?,
        };
        let settled = Settled { labels, shortfalls, rates };
        new_run.plan = serde_json::to_string(&settled).context("cannot encode the plan")?;
        Ok((store.begin_run(&new_run)?, settled.rates))
    }

    fn run_rounds(
        &self,
        store: &Store,
        run: RunId,
        labels: &[Label],
        rates: &[Rate],
    ) -> Result<()> {
        let settings = self.workload.settings;
        let stored = || {
            labels.iter().map(|label| store.results(run, &label.name)).collect::<Result<Vec<_>>>()
        };
        let jobs = self.workload.jobs(rates);
        let configurations: Vec<_> = (0..self.targets.len())
            .flat_map(|target| jobs.iter().map(move |&job| (target, job)))
            .collect();
        let already: usize = stored()?.iter().map(|results| results.counts().total()).sum();
        let left = (configurations.len() * settings.repeats.min as usize).saturating_sub(already);
        let (target, warmup) = &self.targets[0];
        let typical = plan::trial_time(&self.workload, target.outline(), warmup.count.unwrap_or(0));
        (self.progress)(Progress::Begun { run, left, typical });

        for repeat in 1..=settings.repeats.max {
            let (done, is_extra) = (stored()?, repeat > settings.repeats.min);
            // A benchmark goes on for all labels while any needs it, so that they stay interleaved.
            let goes_on = |benchmark: &Benchmark| {
                done.iter().any(|results| {
                    results.has(benchmark, repeat)
                        || results.is_imprecise(benchmark, settings.repeats.precision)
                })
            };
            let mut round: Vec<_> = shuffled(&configurations, settings.seed, repeat)
                .into_iter()
                .map(|&(target, job)| (target, job, self.workload.benchmark(job)))
                .filter(|(target, .., benchmark)| {
                    !done[*target].has(benchmark, repeat) && (!is_extra || goes_on(benchmark))
                })
                .collect();
            if self.targets.iter().any(|(target, _)| target.is_slow_to_reach()) {
                let order: Vec<usize> = round.iter().map(|&(target, ..)| target).collect();
                round.sort_by_cached_key(|(target, ..)| {
                    order.iter().position(|first| first == target)
                });
            }
            self.turn.set(None);
            if is_extra {
                (self.progress)(Progress::Extended { by: round.len() });
            }
            for (target, job, benchmark) in round {
                let label = &labels[target];
                let mut trial =
                    Trial { label: label.name.clone(), benchmark, repeat, ..Trial::default() };
                (self.progress)(Progress::Starting(&trial));
                trial.measurement = self.do_job(target, job)?;
                self.set_aside_interval_log(run, &mut trial)?;
                store.save(run, label, &trial)?;
                (self.progress)(Progress::Saved(&trial));
            }
        }
        Ok(())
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
