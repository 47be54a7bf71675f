//! Finds the commit, kernel or option to blame.
//!
//! The search is a pure function of its samples, and each sample is a stored trial. So an
//! interrupted bisection is resumed by going through it again, with the store for an answer.

mod suspects;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;

use analysis::{Bisection, Culprit, Estimate, RunId};
use serde::Serialize;
use trial::{Error, Facts, Measurement, Result, Status};

pub use suspects::Suspects;

use crate::cache::{Cache, Digest};
use crate::experiment::{KernelChoice, TargetSettings};
use crate::run::{Resume, Runner};
use crate::workload::Job;
use crate::{Experiment, Progress, RunOptions};
use suspects::Row;

/// One sample of a spread is the coefficient of variation of so many trials.
const TRIALS_PER_SPREAD: usize = 5;
/// After so many trials in a row without a figure, a kernel is skipped.
const ATTEMPTS: usize = 3;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub enum Symptom {
    Metric(String),
    /// That metric's scatter between repeats.
    Spread(String),
    /// With this code, and about at least these things.
    Finding(String, Facts),
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Question {
    pub symptom: Symptom,
    pub suspects: Suspects,
    /// Needed if the experiment has several.
    pub benchmark: Option<String>,
    /// These two replace the experiment's.
    pub git: Option<String>,
    pub config: Option<String>,
}

impl Question {
    pub fn new(symptom: Symptom, suspects: Suspects) -> Self {
        Self { symptom, suspects, benchmark: None, git: None, config: None }
    }
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Blame {
    /// In words.
    pub summary: String,
    pub first_bad: Option<String>,
    /// All that may be the first bad one. Empty if the ends do not differ.
    pub range: Vec<String>,
    /// With the cause.
    pub skipped: Facts,
    pub run: RunId,
    pub trials: usize,
}

struct Sampler<'a> {
    runner: Runner<'a>,
    table: TargetSettings,
    symptom: &'a Symptom,
    /// By name: its place among the runner's subjects, and how many trials of it were used.
    tried: HashMap<String, (usize, u32)>,
    skipped: Facts,
}

pub fn bisect(
    experiment: &Experiment,
    question: &Question,
    options: &RunOptions,
    progress: &dyn Fn(Progress),
    stop: &AtomicBool,
) -> Result<Blame> {
    let table = experiment.settings.targets.iter().find(|table| table.kernel.is_some());
    let table = table
        .ok_or_else(|| {
            Error::input("bisect needs an experiment with a `vm` target, whose kernel it replaces")
        })?
        .clone();
    let cache = Cache { root: std::path::absolute(&options.work_dir)?, stop };
    let mut row = Row::new(question, &table, experiment, &cache)?;
    let runner = Runner::new(experiment, options, progress, stop)?.for_many_kernels();
    let mut sampler = Sampler {
        runner,
        table,
        symptom: &question.symptom,
        tried: HashMap::new(),
        skipped: Facts::new(),
    };
    let good = sampler.subject(&row, 0)?;
    let begun = sampler.runner.begin(
        &format!("bisect {}", Digest::of(&(question, &row.names))),
        &[good],
        Resume::Unfinished,
    )?;
    let (run, job) = (begun.run, choose_job(&sampler.runner, &begun.rates, question)?);
    sampler.runner.announce(run, 0);

    let mut search =
        |row: &Row| Bisection::run(row.names.len(), |place| sampler.sample(row, place, run, job));
    let mut culprit = search(&row)?;
    // A merge is to blame itself only if its branch is not.
    while let Culprit::Among(range) = &culprit
        && range.start() == range.end()
        && let Some(branch) = row.branch_of(*range.start(), &cache)?
        && let inner @ Culprit::Among(_) = search(&branch)?
    {
        (row, culprit) = (branch, inner);
    }
    sampler.runner.store()?.finish_run(run)?;
    let (summary, first_bad, range) = verdict(&culprit, &row, &sampler.skipped, &cache)?;
    let trials = sampler.tried.values().map(|&(_, trials)| trials as usize).sum();
    Ok(Blame { summary, first_bad, range, skipped: sampler.skipped, run, trials })
}

fn verdict(
    culprit: &Culprit,
    row: &Row,
    skipped: &Facts,
    cache: &Cache,
) -> Result<(String, Option<String>, Vec<String>)> {
    let names = &row.names;
    let (range, why) = match culprit {
        Culprit::Among(range) if range.start() == range.end() => {
            let (bad, parent) = (&names[*range.end()], &names[range.end() - 1]);
            let subject = row
                .subject(*range.end(), cache)?
                .map_or(String::new(), |subject| format!(" ({subject})"));
            let summary =
                format!("The first bad one is {bad}{subject}, confirmed against {parent}.");
            return Ok((summary, Some(bad.clone()), vec![bad.clone()]));
        }
        Culprit::Among(range) => (range, "all but the last had to be skipped"),
        Culprit::Unconfirmed(range) => {
            (range, "no single step could be confirmed: it is noisy, or the change is gradual")
        }
        Culprit::UnusableEnd(end) => {
            return Err(Error::environment(format!(
                "{} cannot be measured: {}",
                names[*end], skipped[&names[*end]]
            )));
        }
        _ => {
            return Ok((
                "The two ends do not surely differ, so nothing is to blame.".into(),
                None,
                Vec::new(),
            ));
        }
    };
    let (first, last) = (&names[*range.start()], &names[*range.end()]);
    Ok((
        format!("The change lies from {first} to {last}; {why}."),
        None,
        names[range.clone()].to_vec(),
    ))
}

fn choose_job<'a>(
    runner: &Runner<'a>,
    rates: &[trial::units::Rate],
    question: &Question,
) -> Result<Job<'a>> {
    let (jobs, name) = (runner.workload.jobs(rates), |job| runner.workload.benchmark(job).name);
    let usual = matches!(&question.symptom, Symptom::Finding(code, _) if probes::FINDINGS.contains(&code.as_str())).then_some("probe/cache");
    let fitting: Vec<Job> = jobs
        .iter()
        .copied()
        .filter(|&job| {
            question.benchmark.as_deref().or(usual).is_none_or(|wanted| name(job) == wanted)
        })
        .collect();
    let [job] = fitting[..] else {
        let names: Vec<_> = jobs.into_iter().map(name).collect();
        return Err(Error::input(format!(
            "name one benchmark with --benchmark; the experiment has {}",
            names.join(", ")
        )));
    };
    Ok(job)
}

impl Sampler<'_> {
    fn subject(&mut self, row: &Row, place: usize) -> Result<usize> {
        let name = &row.names[place];
        if !self.tried.contains_key(name) {
            self.runner.note(format!("trying {name}"));
            self.table.kernel = Some(KernelChoice::Found(row.source(place)));
            let subject = self.runner.add(std::slice::from_ref(&self.table))?.start;
            self.tried.insert(name.clone(), (subject, 0));
        }
        Ok(self.tried[name].0)
    }

    fn sample(&mut self, row: &Row, place: usize, run: RunId, job: Job) -> Result<Option<f64>> {
        if !matches!(self.symptom, Symptom::Spread(_)) {
            return self.value(row, place, run, job);
        }
        let values = (0..TRIALS_PER_SPREAD)
            .map(|_| self.value(row, place, run, job).transpose())
            .collect::<Option<Result<Vec<f64>>>>();
        Ok(values
            .transpose()?
            .map(|values| Estimate::of(&values).and_then(|estimate| estimate.cv).unwrap_or(0.0)))
    }

    fn value(&mut self, row: &Row, place: usize, run: RunId, job: Job) -> Result<Option<f64>> {
        let (subject, name) = (self.subject(row, place)?, &row.names[place]);
        let mut cause = None;
        for _ in 0..ATTEMPTS {
            let repeat = self.tried[name].1 + 1;
            self.tried.insert(name.clone(), (subject, repeat));
            let stored = self
                .runner
                .results(run, subject)?
                .measurement(&self.runner.workload.benchmark(job), repeat)
                .cloned();
            let measurement = match stored {
                Some(measurement) => measurement,
                None => {
                    self.runner.extend(1);
                    self.runner.run_trial(run, subject, job, repeat)?
                }
            };
            if measurement.status == Status::Ok {
                return self.read(&measurement).map(Some);
            }
            cause = measurement.cause;
        }
        self.skipped.insert(name.clone(), cause.unwrap_or_default());
        Ok(None)
    }

    fn read(&self, measurement: &Measurement) -> Result<f64> {
        match self.symptom {
            Symptom::Metric(metric) | Symptom::Spread(metric) => {
                measurement.value(metric).ok_or_else(|| {
                    let known: Vec<_> = measurement.metrics.keys().map(String::as_str).collect();
                    Error::input(format!(
                        "there is no metric {metric:?}; the benchmark has {}",
                        known.join(", ")
                    ))
                })
            }
            Symptom::Finding(code, about) => {
                let is_it = |found: &trial::Warning| {
                    found.code == *code
                        && about.iter().all(|(key, value)| found.about.get(key) == Some(value))
                };
                Ok(measurement.warnings.iter().any(is_it).into())
            }
        }
    }
}
