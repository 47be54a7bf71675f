//! Finds the commit, kernel or option to blame.
//!
//! The search is a pure function of its samples, and each sample is a stored trial. So an
//! interrupted bisection is resumed by going through it again, with the store for an answer.

mod sampler;
mod suspects;

use std::sync::atomic::AtomicBool;

use analysis::{Bisection, Culprit, RunId};
use serde::Serialize;
use trial::{Error, Facts, Result};

pub use suspects::Suspects;

use crate::cache::{Cache, Digest};
use crate::job::Job;
use crate::run::{Resume, Runner};
use crate::{Experiment, Progress, RunOptions};
use sampler::Sampler;
use suspects::Row;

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
    let mut sampler = Sampler::new(runner, table, &question.symptom);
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
    let (mut summary, first_bad, range) = verdict(&culprit, &row, &sampler.skipped, &cache)?;
    summary += &sampler.ends_in_words(&row);
    Ok(Blame { summary, first_bad, range, trials: sampler.trials(), skipped: sampler.skipped, run })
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
