//! Runs some stages together, as one run of the store.

use std::time::Duration;

use analysis::{Area, Measured, Part, Purpose, Results, RunId};
use serde::Serialize;
use trial::{Error, ErrorKind, Result, Shortfall, Status};

use super::duel::{Benches, Duel};
use super::tune::{Tuning, tune};
use crate::bench::{Bench, CacheBench};
use crate::experiment::{Experiment, Proposal, Stage, catalogue};
use crate::scheduler::{Arm, Context, Order, Resume, Scheduler};

/// What one part took.
#[derive(Clone, Debug, Serialize)]
pub struct Timing {
    pub part: Part,
    pub run: RunId,
    /// The sum of its trials' times. Counting trials run side by side.
    pub seconds: f64,
    /// The text of its experiment.
    #[serde(skip)]
    pub experiment: String,
}

/// What the stages have yielded so far.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) parts: Vec<Measured>,
    pub(super) timings: Vec<Timing>,
    pub(super) catalogue: Option<[Results; 2]>,
    pub(super) tuning: Option<Tuning>,
    pub(super) has_kvm: bool,
    time_spent: Duration,
}

impl Outcome {
    pub(super) fn add(
        &mut self,
        context: Context,
        proposal: &Proposal,
        stages: &[Stage],
    ) -> Result<()> {
        let benches = Vec::from_iter(stages.iter().map(Benches::of));
        let known_faults = (!proposal.is_remote() && !proposal.has_image())
            .then(|| catalogue(proposal))
            .transpose()?;
        let search = CacheBench::whole(false);
        let mut scheduler = Scheduler::new(context)?;
        scheduler.deadline = proposal.time_to_answer().saturating_sub(self.time_spent);
        (scheduler.brief.has_many_kernels, scheduler.are_servers_checked) = (true, true);
        let duels =
            benches.iter().map(|benches| Duel::new(benches, proposal.threshold, &mut scheduler));
        let mut duels = duels.collect::<Result<Vec<_>>>()?;
        let subjects =
            Vec::from_iter(duels.iter().flat_map(|duel| duel.arms.map(|arm| arm.subject)));
        scheduler.memo.keeps.extend(&subjects);
        scheduler.memo.recalls.extend(subjects.iter().step_by(2).filter(|_| !proposal.is_fresh));
        scheduler.turn_to(&stages[0].experiment);
        let run = scheduler.begin(Purpose::Vet, &subjects, Resume::None)?.id;

        settle(&mut duels, run, &mut scheduler)?;
        let measured =
            duels.iter().map(|duel| duel.measured(run, &scheduler)).collect::<Result<Vec<_>>>()?;
        let store = scheduler.store()?;
        let is_on_disk = |area| [Area::Disk, Area::Writes].contains(&area);
        let lacks_cause =
            duels[0].weigh(run, &scheduler)?.losses().any(|loss| is_on_disk(loss.area))
                && !measured[0].is_explained(store, proposal.threshold)?;
        if let Some(experiment) = known_faults.as_ref().filter(|_| lacks_cause) {
            self.catalogue = look_for_faults(experiment, &search, run, &mut scheduler)?;
        }
        scheduler.store()?.finish_run(run)?;

        if let count @ 1.. = scheduler.memo.recalled.get() {
            scheduler.note(format!("{count} of the old side's trials are from an earlier run; --fresh measures them again"));
        }
        self.timings.extend(benches.iter().map(|Benches { stage, whole, lean }| {
            let mut benchmarks = vec![whole.benchmark(), lean[0].benchmark()];
            benchmarks.dedup();
            let seconds =
                benchmarks.iter().map(|one| scheduler.time_taken(one).as_secs_f64()).sum();
            Timing {
                part: stage.part,
                run,
                seconds,
                experiment: trial::redact::experiment(&stage.experiment.text),
            }
        }));
        let shortfalls = &scheduler.target(subjects[0]).identity().shortfalls;
        self.has_kvm = shortfalls.iter().all(|(shortfall, _)| *shortfall != Shortfall::Emulated);
        self.time_spent += context.provider.elapsed();
        if proposal.tune && self.tuning.is_none() {
            scheduler.deadline = proposal.time;
            // The answer stands, whatever becomes of the search.
            self.tuning = Some(
                tune(&duels, &measured[0], proposal, &mut scheduler)
                    .unwrap_or_else(Tuning::cut_short),
            );
        }
        self.parts.extend(measured);
        Ok(())
    }
}

/// The first stage's trials are the longest. If they fill the machine, they go first, so that a trial which
/// explains their outcome can run beside those of the other stages.
fn settle<'a>(duels: &mut [Duel<'a>], run: RunId, scheduler: &mut Scheduler<'a>) -> Result<()> {
    let mut orders = duels[0].rounds_due(run, scheduler)?;
    let (old, mut later) = (duels[0].arms[0].subject, Vec::new());
    for duel in &mut duels[1..] {
        later.extend(duel.rounds_due(run, scheduler)?);
    }
    later.iter().for_each(|order| scheduler.expect(order.arm, [order.repeat]));
    let fresh = orders.iter().filter(|&&order| scheduler.recall(order).is_none()).count();
    if fresh < scheduler.width([old].into_iter()) {
        orders.append(&mut later);
    }
    let first = scheduler.trials(run, &orders)?;
    let mut of_old = orders.iter().zip(&first).filter(|(order, _)| order.arm.subject == old);
    if of_old.clone().all(|(_, trial)| trial.status == Status::Failed) {
        let cause = of_old.find_map(|(_, trial)| trial.cause.as_deref()).unwrap_or_default();
        return Err(Error::environment(format!("the old side does not work: {cause}")));
    }
    loop {
        let (mut orders, judged) = (Vec::new(), if later.is_empty() { duels.len() } else { 1 });
        for duel in &mut duels[..judged] {
            orders.extend(duel.orders_due(run, scheduler)?);
        }
        orders.append(&mut later);
        if orders.is_empty() {
            return Ok(());
        }
        scheduler.trials(run, &orders)?;
    }
}

/// A regression stands even if the catalogue cannot run.
fn look_for_faults<'a>(
    experiment: &'a Experiment,
    bench: &dyn Bench,
    run: RunId,
    scheduler: &mut Scheduler<'a>,
) -> Result<Option<[Results; 2]>> {
    if !CacheBench::fits_in(scheduler.time_left()) {
        return Ok(None);
    }
    scheduler.note("looking for known faults in both");
    scheduler.turn_to(experiment);
    let outcome = scheduler.add(&experiment.settings.targets).and_then(|subjects| {
        let order = |&subject| Order { arm: Arm { subject, bench }, repeat: 1 };
        scheduler.trials(run, &Vec::from_iter(subjects.iter().map(order)))?;
        Ok([scheduler.results(run, subjects[0])?, scheduler.results(run, subjects[1])?])
    });
    match outcome {
        Err(error) if error.kind() != ErrorKind::Interrupted => {
            scheduler.note(format!("the catalogue could not run: {error}"));
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
