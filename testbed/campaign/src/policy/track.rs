//! Tests the kernels that have no results yet, and checks any surprise again before telling of it.

use std::collections::BTreeSet;

use agent::spec::Equipment;
use analysis::{Comparison, Conclusion, Purpose, Results, RunId, Spread};
use serde::{Deserialize, Serialize};
use trial::units::Share;
use trial::{Error, Result};

use super::explore::{Exploration, Explored, Explorer};
use super::run::every_benchmark;
use crate::experiment::Experiment;
use crate::scheduler::{Context, Resume, Scheduler, Session};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Tracked {
    /// The labels that had no results.
    pub new: Vec<String>,
    /// Those of them that gave no valid trial, or served nothing in some benchmark.
    pub unmeasured: Vec<String>,
    pub runs: Vec<RunId>,
    pub verdicts: Vec<Verdict>,
    /// Each new kernel against its predecessor, if that was asked for.
    pub explored: Vec<Explored>,
    /// The kernels that did not pass, in this call or an earlier one, and have not been accepted.
    pub unaccepted: Vec<Unaccepted>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unaccepted {
    pub label: String,
    /// `regression` or `cannot-tell`.
    pub conclusion: Conclusion,
    /// The run that measured it, which keeps this.
    pub run: RunId,
}

/// What `track` is asked.
#[derive(Clone, Debug)]
pub struct Tracking {
    /// Without it, the first kernel of each `[[target]]` table that works.
    pub baseline: Option<String>,
    pub threshold: Option<Share>,
    /// How each new kernel is explored against its predecessor, if it is.
    pub explore: Option<Exploration>,
    /// Labels whose verdicts are no longer to count.
    pub accept: Vec<String>,
}

impl Tracked {
    pub fn conclusion(&self) -> Conclusion {
        let any = |conclusion| self.unaccepted.iter().any(|one| one.conclusion == conclusion);
        [Conclusion::Regression, Conclusion::CannotTell]
            .into_iter()
            .find(|&conclusion| any(conclusion))
            .unwrap_or(Conclusion::NoChange)
    }

    /// `None` if this new kernel passes.
    fn verdict_on(&self, label: &String) -> Option<Conclusion> {
        let verdicts = || self.verdicts.iter().filter(|verdict| verdict.label == *label);
        let explored = || self.explored.iter().filter(|one| one.sides.last() == Some(label));
        // A regression that only the second run saw is not confirmed, and no pass either.
        let is_open = |verdict: &Verdict| {
            matches!(verdict.comparison.conclusion, Conclusion::CannotTell | Conclusion::Regression)
        };
        if verdicts().any(|verdict| !verdict.regressions.is_empty())
            || explored().any(Explored::blames_the_last)
        {
            Some(Conclusion::Regression)
        } else {
            (self.unmeasured.contains(label)
                || verdicts().any(is_open)
                || explored().any(|one| !one.doubts.is_empty()))
            .then_some(Conclusion::CannotTell)
        }
    }
}

/// One new kernel against the baseline or its predecessor.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub label: String,
    pub against: String,
    /// What was seen twice, the second time interleaved.
    pub regressions: BTreeSet<String>,
    pub improvements: BTreeSet<String>,
    /// What was seen only the first time.
    pub unconfirmed: BTreeSet<String>,
    /// The latest comparison of the two.
    pub comparison: Comparison,
}

/// What got worse, and what got better.
fn changes(comparison: &Comparison) -> [BTreeSet<String>; 2] {
    let [mut worse, mut better] = [BTreeSet::new(), BTreeSet::new()];
    for result in comparison.results.iter().filter(|result| result.headline) {
        let name = || format!("{} {}", result.benchmark, result.metric);
        worse.extend((result.verdict == analysis::Verdict::Regression).then(name));
        worse.extend((result.spread == Spread::Wider).then(|| format!("the spread of {}", name())));
        better.extend((result.verdict == analysis::Verdict::Improvement).then(name));
    }
    worse.extend(comparison.new_findings.iter().map(|finding| finding.code.clone()));
    [worse, better]
}

fn works(results: &Results) -> bool {
    results.counts().valid > 0 && !results.served_nothing()
}

/// For each subject, the latest whole run that has it. One that the instrument spoilt does not
/// count, nor one that served nothing: the next call would pass for having nothing to do.
fn known_runs(scheduler: &Scheduler) -> Result<Vec<Option<RunId>>> {
    let (mut known, mut any_works) = (vec![None; scheduler.subjects.len()], false);
    for run in scheduler.earlier_runs(&Purpose::Run)? {
        let is_whole = run.finished.is_some() && run.about.purpose == Purpose::Run;
        for (subject, known) in known.iter_mut().enumerate() {
            if is_whole && known.is_none() && run.about.labels.contains(scheduler.label(subject)) {
                let results = scheduler.results(run.id, subject)?;
                let counts = results.counts();
                any_works |= works(&results);
                *known =
                    (counts.invalid <= counts.valid && !results.served_nothing()).then_some(run.id);
            }
        }
    }
    // One kernel that always fails is a result. Where all do, the experiment is at fault.
    Ok(known.into_iter().map(|run| run.filter(|_| any_works)).collect())
}

/// Each `[[target]]` table is a series.
pub fn track(experiment: &Experiment, tracking: &Tracking, session: &Session) -> Result<Tracked> {
    tracking.explore.iter().try_for_each(Exploration::check)?;
    session.on_this_machine(experiment, |context| track_in(context, tracking))
}

/// What earlier calls left standing of the `known` runs, after taking the `accepted` labels out of it.
fn standing(
    scheduler: &Scheduler,
    known: &[Option<RunId>],
    accepted: &[String],
) -> Result<Vec<Unaccepted>> {
    let mut all = Vec::new();
    for run in scheduler
        .earlier_runs(&Purpose::Run)?
        .into_iter()
        .rev()
        .filter(|run| known.contains(&Some(run.id)))
    {
        let kept = run.checkpoint.and_then(|state| serde_json::from_value(state).ok());
        let mut kept: Vec<Unaccepted> = kept.unwrap_or_default();
        if kept.iter().any(|one| accepted.contains(&one.label)) {
            kept.retain(|one| !accepted.contains(&one.label));
            scheduler.checkpoint(run.id, &kept)?;
        }
        all.extend(kept);
    }
    let is_current = |one: &Unaccepted| {
        (0..known.len()).any(|subject| {
            *scheduler.label(subject) == one.label && known[subject] == Some(one.run)
        })
    };
    Ok(all.into_iter().filter(is_current).collect())
}

pub(crate) fn track_in(
    context: Context,
    Tracking { baseline, threshold, explore, accept }: &Tracking,
) -> Result<Tracked> {
    let mut scheduler = Scheduler::new(context)?;
    scheduler.brief.has_many_kernels = true;
    if explore.is_some() {
        let own = std::mem::take(&mut scheduler.brief.equipment);
        scheduler.brief.equipment = [own, Equipment::for_scenarios()].into_iter().collect();
    }
    let all = scheduler.add(&context.experiment.settings.targets)?;
    let name = |subject: usize| scheduler.label(subject).clone();
    let find = |label: &String| {
        all.iter().copied().find(|&subject| name(subject) == *label).ok_or_else(|| {
            let labels: Vec<_> = all.iter().copied().map(name).collect();
            Error::input(format!(
                "{label:?} is not among the experiment's kernels: {}",
                labels.join(", ")
            ))
        })
    };
    let (baseline, known) = (baseline.as_ref().map(find).transpose()?, known_runs(&scheduler)?);
    accept.iter().try_for_each(|label| find(label).map(drop))?;
    let unaccepted = standing(&scheduler, &known, accept)?;
    let new: Vec<usize> = all.iter().copied().filter(|&subject| known[subject].is_none()).collect();
    if new.is_empty() {
        return Ok(Tracked { unaccepted, ..Tracked::default() });
    }

    let first = every_benchmark(&scheduler, Purpose::Run, &new, Resume::Unfinished)?;
    let results = all
        .iter()
        .copied()
        .map(|subject| scheduler.results(known[subject].unwrap_or(first), subject));
    let results = results.collect::<Result<Vec<Results>>>()?;
    let compare = |a: &Results, b: &Results| Comparison::new(scheduler.store()?, a, b, *threshold);
    let (mut looks, mut successions) = (Vec::new(), Vec::new());
    for &subject in &new {
        let table = scheduler.subjects[subject].table;
        let earlier = || {
            (0..subject)
                .filter(|&other| scheduler.subjects[other].table == table && works(&results[other]))
        };
        successions.extend(
            earlier()
                .next_back()
                .filter(|_| works(&results[subject]))
                .map(|before| [before, subject]),
        );
        let references = [earlier().next_back(), baseline.or(earlier().next())];
        for reference in BTreeSet::from_iter(references.into_iter().flatten())
            .into_iter()
            .filter(|&other| other != subject)
        {
            looks.push(([reference, subject], compare(&results[reference], &results[subject])?));
        }
    }
    let looks_changed = |comparison: &Comparison| {
        comparison.withholds_a_loss()
            || changes(comparison).iter().any(|changes| !changes.is_empty())
    };
    let doubted = looks
        .iter()
        .filter(|(_, comparison)| looks_changed(comparison))
        .flat_map(|(pair, _)| *pair);
    let doubted = Vec::from_iter(BTreeSet::from_iter(doubted));
    let mut tracked = Tracked {
        new: new.iter().copied().map(name).collect(),
        unmeasured: new
            .iter()
            .copied()
            .filter(|&subject| !works(&results[subject]))
            .map(name)
            .collect(),
        runs: vec![first],
        ..Tracked::default()
    };
    if !doubted.is_empty() {
        scheduler.note("something looks changed; running both sides again, interleaved");
        tracked.runs.push(every_benchmark(
            &scheduler,
            Purpose::Confirmation,
            &doubted,
            Resume::Unfinished,
        )?);
    }
    for ([reference, subject], mut comparison) in looks {
        let [worse, better] = changes(&comparison);
        if let (true, &[_, second]) = (looks_changed(&comparison), &tracked.runs[..]) {
            comparison = compare(
                &scheduler.results(second, reference)?,
                &scheduler.results(second, subject)?,
            )?;
        }
        let [still_worse, still_better] = changes(&comparison);
        tracked.verdicts.push(Verdict {
            label: name(subject),
            against: name(reference),
            regressions: &worse & &still_worse,
            improvements: &better & &still_better,
            unconfirmed: &(&worse - &still_worse) | &(&better - &still_better),
            comparison,
        });
    }
    if let Some(exploration) = explore {
        for pair in successions {
            scheduler.note(format!("exploring {} against {}", name(pair[1]), name(pair[0])));
            let explored = Explorer { scheduler: &scheduler, exploration, keeps_trials: false }
                .explore(&pair)?;
            tracked.runs.push(explored.run);
            tracked.explored.push(explored);
        }
    }
    let own = tracked.new.iter().filter(|label| !accept.contains(label)).filter_map(|label| {
        Some(Unaccepted {
            label: label.clone(),
            conclusion: tracked.verdict_on(label)?,
            run: first,
        })
    });
    let own = Vec::from_iter(own);
    scheduler.checkpoint(first, &own)?;
    tracked.unaccepted = [unaccepted, own].concat();
    // Only now, so that a kernel stays new until its verdict has been given.
    tracked.runs.iter().rev().try_for_each(|&run| scheduler.store()?.finish_run(run))?;
    Ok(tracked)
}
