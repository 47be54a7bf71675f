//! Runs an experiment as it is: every benchmark on every target, for as many repeats as it asks.

use analysis::{Purpose, Run, RunId};
use trial::Result;

use crate::experiment::Experiment;
use crate::scheduler::{Arm, Context, Resume, Scheduler, Session};

/// With `resumes`, it goes on with the latest run of the same experiment, if there is one.
pub fn run(experiment: &Experiment, resumes: bool, session: &Session) -> Result<RunId> {
    session.on_this_machine(experiment, |context| run_in(context, resumes))
}

pub(crate) fn run_in(context: Context, resumes: bool) -> Result<RunId> {
    let mut scheduler = Scheduler::new(context)?;
    let subjects = scheduler.add(&context.experiment.settings.targets)?;
    let resume = if resumes { Resume::Any } else { Resume::None };
    let run = every_benchmark(&scheduler, Purpose::Run, &subjects, resume)?;
    scheduler.store()?.finish_run(run).map(|()| run)
}

/// Leaves the run open.
pub(super) fn every_benchmark(
    scheduler: &Scheduler,
    purpose: Purpose,
    subjects: &[usize],
    resume: Resume,
) -> Result<RunId> {
    let experiment = scheduler.context.experiment;
    let Run { id, about, .. } = scheduler.begin(purpose, subjects, resume)?;
    let benches = experiment.benches(&about.rates);
    let arms = subjects
        .iter()
        .flat_map(|&subject| benches.iter().map(move |bench| Arm { subject, bench: &**bench }));
    scheduler.rounds(id, &Vec::from_iter(arms), &experiment.settings.repeats).map(|()| id)
}
