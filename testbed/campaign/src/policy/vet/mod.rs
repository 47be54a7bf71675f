//! From two systems to an answer: runs each stage until it is sure, and looks for the cause of a loss.

mod changes;
mod duel;
mod stages;
mod tune;

use analysis::{Area, Model, Part, RunId, Store, Trials, Upgrade};
use serde::Serialize;
use trial::metrics::GOODPUT;
use trial::units::{Rate, rounded_size};
use trial::{Error, ErrorKind, Measurement, Result, Understood};

pub use stages::Timing;
pub use tune::Tuning;

use crate::bench::two_figures;
use crate::experiment::{Counts, Experiment, Proposal, Timed};
use crate::scheduler::{Context, Scheduler, Session};
use stages::Outcome;

/// Tail latency is measured at this share of the slower side's capacity.
const LOAD_SHARE: f64 = 0.5;
/// A guest under KVM gets half of the cores, and the generator the rest. One CPU would show nothing new.
const KVM_CPUS: std::ops::RangeInclusive<usize> = 2..=8;

#[derive(Clone, Debug, Serialize)]
pub struct Vetted {
    #[serde(flatten)]
    pub upgrade: Upgrade,
    /// That of the first part.
    pub run: RunId,
    pub parts: Vec<Timing>,
    pub tuning: Option<Tuning>,
    pub understood: Understood,
}

/// Gives an experiment its targets for as long as some work takes. Counting and timing each take the
/// machine in their own way.
pub(crate) trait Venue {
    fn with<T>(
        &self,
        experiment: &Experiment,
        work: impl FnOnce(Context) -> Result<T>,
    ) -> Result<T>;
}

impl Venue for Session<'_> {
    fn with<T>(
        &self,
        experiment: &Experiment,
        work: impl FnOnce(Context) -> Result<T>,
    ) -> Result<T> {
        self.on_this_machine(experiment, work)
    }
}

pub fn vet(proposal: &Proposal, session: &Session) -> Result<Vetted> {
    vet_at(session, proposal, &|line| session.note(line), &session.store)
}

pub(crate) fn vet_at(
    venue: &impl Venue,
    proposal: &Proposal,
    note: &dyn Fn(&str),
    store: &std::path::Path,
) -> Result<Vetted> {
    proposal.check()?;
    let tell = |experiment: &Experiment| {
        experiment.understood().to_string().lines().for_each(note);
        experiment.understood().clone()
    };
    let mut outcome = Outcome::default();
    let (model, understood, mut skipped);
    if proposal.is_remote() {
        let timed = Timed::on_real_machines(proposal)?;
        let last = &timed[timed.len() - 1].experiment;
        (model, understood, skipped) = (timed_model(proposal, last), tell(last), None);
        timed.iter().try_for_each(|stage| time(venue, stage, proposal, &mut outcome))?;
    } else {
        let Counts { stages, model: counted } = Counts::new(proposal)?;
        (model, understood, skipped) = (Some(counted), tell(&stages[0].experiment), None);
        let cores = venue.with(&stages[0].experiment, |context| {
            outcome.add(context, proposal, &stages).map(|()| context.provider.capacity().cores)
        })?;
        let cpus = (cores / 2).min(*KVM_CPUS.end());
        if outcome.has_kvm && KVM_CPUS.contains(&cpus) {
            // The counts stand, whatever becomes of these.
            match Timed::under_kvm(proposal, cpus as u32)
                .and_then(|stage| time(venue, &stage, proposal, &mut outcome))
            {
                Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
                timed => {
                    skipped = timed
                        .err()
                        .map(|error| format!("timed trials, which could not run ({error})"))
                }
            }
        }
    }

    let Outcome { parts, timings, catalogue, tuning, .. } = outcome;
    let mut not_tested = not_tested(proposal, &Vec::from_iter(parts.iter().map(|one| one.part)));
    not_tested.extend(skipped);
    let left_out = Some(understood.left_out).filter(|_| !proposal.traffic.logs.is_empty());
    let has_writers = proposal.has_writers();
    let trials = Trials { parts, catalogue, model, left_out, not_tested, has_writers };
    let upgrade = Upgrade::new(&Store::open(store)?, trials, proposal.threshold)?;
    Ok(Vetted { upgrade, run: timings[0].run, parts: timings, tuning, understood })
}

/// Sends load flat out to both sides first, to choose the stage's rate.
fn time(
    venue: &impl Venue,
    stage: &Timed,
    proposal: &Proposal,
    outcome: &mut Outcome,
) -> Result<()> {
    venue.with(&stage.experiment, |context| {
        let gauged = Scheduler::new(context)?.gauge(&stage.experiment.settings.targets)?.concat();
        outcome.add(context, proposal, &[stage.at(rate_for(&gauged)?, proposal)?])
    })
}

/// A new side that does not work is left to fail in its trials.
fn rate_for(gauged: &[Measurement]) -> Result<Rate> {
    let peak = |side: &Measurement| side.get(&GOODPUT).filter(|&rate| rate > 0.0);
    if peak(&gauged[0]).is_none() {
        let cause = gauged[0].cause.as_deref().unwrap_or("it served nothing");
        return Err(Error::environment(format!("the old side does not work: {cause}")));
    }
    Ok(Rate(two_figures(LOAD_SHARE * gauged.iter().filter_map(peak).fold(f64::MAX, f64::min))))
}

/// `None` if no cache was limited.
fn timed_model(proposal: &Proposal, experiment: &Experiment) -> Option<Model> {
    let target = &experiment.settings.targets[0];
    let cache = target.memory?.0;
    let remarks =
        vec![format!("it has {} of files", rounded_size(experiment.workload.catalog.bytes()))];
    let server_cache = proposal
        .site
        .cache
        .into_iter()
        .chain(proposal.site.container)
        .min()
        .map_or(cache, |size| size.0);
    Some(Model {
        cache_mib: cache >> 20,
        server_cache_mib: server_cache >> 20,
        remarks,
        ..Model::default()
    })
}

fn not_tested(proposal: &Proposal, parts: &[Part]) -> Vec<String> {
    let lacks = |area: &Area| {
        *area == Area::Writes && !proposal.has_writers()
            || parts.iter().all(|part| !part.areas().contains(area))
    };
    let areas = Area::ALL.into_iter().filter(lacks).map(|area| match area {
        Area::Disk => "the disk (--cache)".into(),
        area => area.noun().into(),
    });
    let hardware = match parts.contains(&Part::TimedCpu) {
        _ if proposal.is_remote() => None,
        true => Some("real disks and network cards (coldserve vet ssh://OLD ssh://NEW)"),
        false => Some("many cores and real hardware (coldserve vet ssh://OLD ssh://NEW)"),
    };
    let others = [
        hardware,
        proposal.traffic.logs.is_empty().then_some("your traffic (--log)"),
        proposal.traffic.config.is_none().then_some("your server (--config)"),
    ];
    areas.chain(others.into_iter().flatten().map(String::from)).collect()
}
