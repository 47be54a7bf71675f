//! Finds the commit, kernel or option to blame.
//!
//! The search is a pure function of its samples, and each sample is a stored trial. So an
//! interrupted bisection is resumed by going through it again, with the store for an answer.

mod sampler;
mod suspects;

use agent::spec::Digest;
use analysis::{Bisection, Cost, Culprit, ProfileDifference, Purpose, RunId, bisect_counts};
use machines::Artifacts;
use serde::Serialize;
use trial::{Benchmark, Error, Facts, Result, codes};

pub use suspects::Suspects;

use crate::bench::Bench;
use crate::experiment::Experiment;
use crate::scheduler::{Context, Resume, Scheduler, Session};
use sampler::Sampler;
use suspects::Row;

#[derive(Clone, Debug, Serialize)]
pub enum Symptom {
    Metric(String),
    /// The count of instructions that differs most between the ends.
    Instructions,
    /// That metric's scatter between repeats.
    Spread(String),
    /// A finding with this code, and about at least these things.
    Finding(String, Facts),
}

#[derive(Clone, Debug, Serialize)]
pub struct Question {
    pub symptom: Symptom,
    pub suspects: Suspects,
    /// The benchmark to measure, needed if the experiment has several.
    pub benchmark: Option<String>,
    /// These two replace the experiment's.
    pub git: Option<String>,
    pub config: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Blame {
    /// The verdict, in words.
    pub summary: String,
    pub first_bad: Option<String>,
    /// All that may be the first bad one. Empty if the ends do not differ, or their figures do not hold.
    pub range: Vec<String>,
    /// The kernels that could not be measured, each with the cause.
    pub skipped: Facts,
    /// The codes of the warnings on the trials that it rests on.
    pub doubts: Vec<String>,
    /// Where a count of instructions differs across the first bad one; and that difference's functions.
    pub profile: Option<ProfileDifference>,
    pub functions: Vec<Cost>,
    pub run: RunId,
    pub trials: usize,
}

pub fn bisect(experiment: &Experiment, question: &Question, session: &Session) -> Result<Blame> {
    session.on_this_machine(experiment, |context| bisect_in(context, question))
}

pub(crate) fn bisect_in(context: Context, question: &Question) -> Result<Blame> {
    let experiment = context.experiment;
    let table = experiment.settings.targets.iter().find(|table| table.kernel.is_some());
    let table = table
        .ok_or_else(|| {
            Error::input("bisect needs an experiment with a `vm` target, whose kernel it replaces")
        })?
        .clone();
    let mut scheduler = Scheduler::new(context)?;
    scheduler.brief.has_many_kernels = true;
    let artifacts = scheduler.artifacts.clone();
    let mut row = Row::new(question, &table, &experiment.bases, &artifacts)?;
    let mut sampler = Sampler::new(scheduler, table, question.symptom.clone());
    let (good, purpose) =
        (sampler.subject(&row, 0)?, Purpose::Bisection(Digest::of(&(question, &row.names))));
    let begun = sampler.scheduler.begin(purpose, &[good], Resume::Unfinished)?;
    let (run, bench) = (begun.id, choose_bench(experiment.benches(&begun.about.rates), question)?);

    sampler.settle_symptom(&row, run, &*bench)?;
    let is_count = experiment.counts_instructions() && sampler.samples_instructions();
    let mut search = |row: &Row| {
        let sample = |places: &[usize]| sampler.samples(row, places, run, &*bench);
        if is_count {
            bisect_counts(row.names.len(), sample)
        } else {
            Bisection::run(row.names.len(), sample)
        }
    };
    let mut culprit = search(&row)?;
    // A merge is to blame itself only if its branch is not.
    while let Culprit::Among(range) = &culprit
        && range.start() == range.end()
        && let Some(branch) = row.branch_of(*range.start(), &artifacts)?
        && let inner @ Culprit::Among(_) = search(&branch)?
    {
        (row, culprit) = (branch, inner);
    }
    sampler.scheduler.store()?.finish_run(run)?;
    let (mut summary, mut first_bad, mut range) =
        verdict(&culprit, &row, &sampler.skipped, &artifacts)?;
    if let (true, Some(last)) = (sampler.is_void(), range.last()) {
        summary = format!(
            "Cannot tell what is to blame: the figure changes by {last}, but it is an emulated CPU's."
        );
        (first_bad, range) = (None, Vec::new());
    }
    let doubts = Vec::from_iter(sampler.doubts.iter().cloned());
    if !doubts.is_empty() {
        summary = format!(
            "{}; trials were warned of {}.",
            summary.trim_end_matches('.'),
            doubts.join(", ")
        );
    }
    summary += &sampler.ends_in_words(&row);
    let profile = match culprit {
        Culprit::Among(range) if is_count => sampler.profile_across(&row, range, run)?,
        _ => None,
    };
    Ok(Blame {
        functions: profile.as_ref().map(|profile| profile.functions.clone()).unwrap_or_default(),
        profile,
        summary,
        doubts,
        first_bad,
        range,
        trials: sampler.trials(),
        skipped: sampler.skipped,
        run,
    })
}

fn verdict(
    culprit: &Culprit,
    row: &Row,
    skipped: &Facts,
    artifacts: &Artifacts,
) -> Result<(String, Option<String>, Vec<String>)> {
    let names = &row.names;
    let (range, why) = match culprit {
        Culprit::Among(range) if range.start() == range.end() => {
            let (bad, parent) = (&names[*range.end()], &names[range.end() - 1]);
            let subject = row
                .subject(*range.end(), artifacts)?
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
        Culprit::EndsAgree => {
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

/// The benchmark that is named, or else the one that looks for the finding, or else the only one.
fn choose_bench<'a>(
    benches: Vec<Box<dyn Bench + 'a>>,
    question: &Question,
) -> Result<Box<dyn Bench + 'a>> {
    let names: Vec<_> =
        benches.iter().map(|bench| Benchmark::shown(&bench.benchmark().name)).collect();
    let code = match &question.symptom {
        Symptom::Finding(code, _) => Some(code),
        _ => None,
    };
    let seeker = |bench: &dyn Bench| bench.seeking(code?);
    let has_seeker = benches.iter().any(|bench| seeker(&**bench).is_some());
    if let Some(code) = code.filter(|&code| !has_seeker && code != codes::WORSE_THAN_LRU) {
        return Err(Error::input(format!(
            "no benchmark of the experiment looks for {code:?}; add it to `scenarios`, or add `probes = [\"cache\"]`"
        )));
    }
    let fitting = benches.into_iter().filter(|bench| match &question.benchmark {
        Some(wanted) => Benchmark::shown(&bench.benchmark().name) == Benchmark::shown(wanted),
        None => !has_seeker || seeker(&**bench).is_some(),
    });
    let mut fitting = fitting.map(|bench| seeker(&*bench).unwrap_or(bench));
    match (fitting.next(), fitting.next()) {
        (Some(bench), None) => Ok(bench),
        _ => Err(Error::input(format!(
            "name one benchmark with --benchmark; the experiment has {}",
            names.join(", ")
        ))),
    }
}
