//! From two kernels to an answer: sizes an experiment, and runs it until it is sure.

mod changes;
mod tune;

use std::time::Duration;

use agent::Call;
use agent::requests::TryTunables;
use agent::spec::Disk;
use analysis::{Conclusion, FEWEST_ROUNDS, Purpose, RunId, Sides, Upgrade, Weighing};
use machines::{Start, TargetSettings};
use serde::Serialize;
use trial::environment::Setting;
use trial::units::{Rate, Share, rounded_size};
use trial::{Error, ErrorKind, Facts, Measurement, Result, Understood, codes};

pub use tune::Tuning;

use crate::bench::{CacheBench, Demand, two_figures};
use crate::experiment::{Candidate, Draft, Experiment, Traffic};
use crate::scheduler::{
    Arm, Budget, Context, Order, Resume, Scheduler, Session, Standing, StoppingRule,
};

/// The share of the time that rounds beyond the fewest must leave to the catalogue, and the most that it needs.
const CATALOGUE_SHARE: f64 = 0.25;
const CATALOGUE_TIME: Duration = Duration::from_secs(90);
/// Tail latency is measured at this share of the slower side's capacity.
const LOAD_SHARE: f64 = 0.5;

/// What to vet.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub old: Candidate,
    pub new: Candidate,
    pub traffic: Traffic,
    /// For all of it. With `tune`, the answer gets at most half.
    pub time: Duration,
    pub tune: bool,
    /// The loss of capacity that matters.
    pub threshold: Share,
}

#[derive(Clone, Debug, Serialize)]
pub struct Vetted {
    #[serde(flatten)]
    pub upgrade: Upgrade,
    pub run: RunId,
    pub tuning: Option<Tuning>,
    pub understood: Understood,
}

pub fn vet(proposal: &Proposal, session: &Session) -> Result<Vetted> {
    let (draft, unsized_experiment) = draft(proposal)?;
    unsized_experiment.understood().to_string().lines().for_each(|line| session.note(line));
    session.on_this_machine(&unsized_experiment, |context| vet_in(context, proposal, draft))
}

/// The draft, and its experiment before that is sized.
pub(crate) fn draft(proposal: &Proposal) -> Result<(Draft, Experiment)> {
    let draft = Draft::new(&proposal.traffic)?;
    let experiment = draft.experiment(own_targets(proposal)?)?;
    for (table, side) in experiment.settings.targets.iter().zip([&proposal.old, &proposal.new]) {
        let count = machines::outlines(table, &experiment.bases)?.len();
        if count != 1 {
            return Err(Error::input(format!("{} names {count} kernels; name one", side.system)));
        }
    }
    Ok((draft, experiment))
}

fn own_targets(Proposal { old, new, .. }: &Proposal) -> Result<Vec<TargetSettings>> {
    Ok(vec![old.target("old", &Facts::new())?, new.target("new", &Facts::new())?])
}

pub(crate) fn vet_in(context: Context, proposal: &Proposal, draft: Draft) -> Result<Vetted> {
    let mut scheduler = Scheduler::new(context)?;
    let gauged = scheduler.gauge(&context.experiment.settings.targets)?.concat();
    let [old, new] = &gauged[..] else { return Err(Error::input("each side must be one kernel")) };
    if let Some(flaw) =
        gauged.iter().flat_map(|side| &side.warnings).find(|one| one.code == codes::NOT_A_KERNEL)
    {
        return Err(Error::input(&flaw.message));
    }
    let (disk, rate) = sizes(old, new)?;
    let draft = draft.sized(disk, rate);

    let mut targets = own_targets(proposal)?;
    let equal_settings = those_that_take(scheduler, as_in_old(&old.environment, &new.environment))?;
    if !equal_settings.is_empty() {
        targets.push(proposal.new.target("new-with-old-settings", &equal_settings)?);
    }
    let experiment = draft.experiment(targets)?;
    let (upgrade, run) = answer(Context { experiment: &experiment, ..context }, proposal, old)?;
    // The answer stands, whatever becomes of the search.
    let tune = || {
        tune::tune(context, proposal, &draft, [&old.environment, &new.environment])
            .unwrap_or_else(Tuning::cut_short)
    };
    let (tuning, understood) = (proposal.tune.then(tune), experiment.understood().clone());
    Ok(Vetted { upgrade, run, tuning, understood })
}

/// A new side that does not work is left to fail in its trials.
fn sizes(old: &Measurement, new: &Measurement) -> Result<(Disk, Rate)> {
    let of_old = Demand::of(old)
        .map_err(|why| Error::new(why.kind(), format!("the old side does not work: {why}")))?;
    let demands: Vec<Demand> = [of_old].into_iter().chain(Demand::of(new)).collect();
    let disk = Demand::disk_for(&demands);
    let slowest = demands.iter().map(|demand| demand.capacity_on(disk)).fold(f64::MAX, f64::min);
    Ok((disk, Rate(two_figures(LOAD_SHARE * slowest))))
}

/// The old side's value of each setting that the new one has otherwise, by its path.
fn as_in_old(old: &Facts, new: &Facts) -> Facts {
    let settable = Setting::ALL.into_iter().filter(|setting| setting.value_in(new).is_some());
    let changed = settable.filter_map(|setting| Some((setting, setting.change([old, new])?)));
    changed.map(|(setting, [value, _])| (setting.path.to_owned(), value)).collect()
}

/// Without the settings that the new side refuses, such as an I/O scheduler that it lacks.
fn those_that_take(mut scheduler: Scheduler, mut tunables: Facts) -> Result<Facts> {
    if !tunables.is_empty() {
        for target in scheduler.ready(&scheduler.context.experiment.settings.targets[1])? {
            machines::measure(&*target, Start::Counting, |machine, _| {
                tunables = machine.server.call(TryTunables { tunables: tunables.clone() })?;
                Ok(())
            })?;
        }
    }
    Ok(tunables)
}

/// The first two arms are weighed against each other. Any others only explain, and get the fewest rounds.
struct UntilSure(Share);

impl StoppingRule for UntilSure {
    fn fewest_rounds(&self) -> u32 {
        FEWEST_ROUNDS as u32
    }

    fn arms_for(&self, round: u32, arms: &[Standing]) -> Vec<usize> {
        let weighing = Weighing::new(arms[0].results, arms[1].results, self.0);
        let is_open = weighing.conclusion == Conclusion::CannotTell
            && !weighing.is_hopeless(round as usize - 1);
        if is_open { vec![0, 1] } else { Vec::new() }
    }
}

fn answer(context: Context, proposal: &Proposal, gauged: &Measurement) -> Result<(Upgrade, RunId)> {
    let (experiment, mut scheduler) = (context.experiment, Scheduler::new(context)?);
    let deadline = proposal.time / if proposal.tune { 2 } else { 1 };
    scheduler.budget =
        Budget { deadline, reserve: deadline.mul_f64(CATALOGUE_SHARE).min(CATALOGUE_TIME) };
    (scheduler.brief.has_many_kernels, scheduler.are_servers_checked) = (true, true);
    let subjects = scheduler.add(&experiment.settings.targets)?;
    let begun = scheduler.begin(Purpose::Vet, &subjects, Resume::None)?;
    let web = experiment.workload.benches(&begun.about.rates);
    let arms = Vec::from_iter(subjects.iter().map(|&subject| Arm { subject, bench: &*web[0] }));
    let catalogue = CacheBench::whole(proposal.traffic.logs.is_empty());
    let faults = [0, 1].map(|subject| Order { arm: Arm { subject, bench: &catalogue }, repeat: 1 });
    faults.iter().for_each(|order| scheduler.expect(order.arm, [order.repeat]));
    scheduler.rounds(begun.id, &arms, &UntilSure(proposal.threshold))?;
    if CacheBench::fits_in(scheduler.time_left()) {
        scheduler.note("looking for known faults in both");
        match scheduler.trials(begun.id, &faults) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
            Err(error) => scheduler.note(format!("the catalogue could not run: {error}")),
            Ok(_) => {}
        }
    }
    scheduler.store()?.finish_run(begun.id)?;

    let all = subjects
        .iter()
        .map(|&subject| scheduler.results(begun.id, subject))
        .collect::<Result<Vec<_>>>()?;
    let sides = Sides { old: &all[0], new: &all[1], equal: all.get(2) };
    let not_tested = not_tested(proposal, experiment, &gauged.environment);
    let left_out =
        Some(experiment.understood().left_out).filter(|_| !proposal.traffic.logs.is_empty());
    Ok((
        Upgrade::new(scheduler.store()?, sides, proposal.threshold, not_tested, left_out)?,
        begun.id,
    ))
}

fn not_tested(proposal: &Proposal, experiment: &Experiment, environment: &Facts) -> Vec<String> {
    let is_emulated = trial::emulation::is_emulated(environment);
    let cache = experiment.settings.targets[0].cache.map_or(0, |cache| cache.0);
    let all = [
        Some(format!("CPU-bound load{}", if is_emulated { " (the CPU was emulated)" } else { "" })),
        Some(format!(
            "writes, real devices, the watermark boost, and a cache over {}",
            rounded_size(cache)
        )),
        proposal.traffic.logs.is_empty().then(|| "your traffic (--log)".into()),
        proposal.traffic.config.is_none().then(|| "your server (--config)".into()),
    ];
    all.into_iter().flatten().collect()
}
