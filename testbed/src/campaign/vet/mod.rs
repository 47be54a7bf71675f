//! From two kernels to an answer: sizes an experiment, and runs it until it is sure.

mod changes;
mod rounds;
mod tune;

use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use analysis::{RunId, Sides, Upgrade};
use serde::Serialize;
use toml::Table;
use trial::environment::Setting;
use trial::units::{Rate, Share, rounded_size};
use trial::{Error, ErrorKind, Facts, Measurement, Result, Understood, codes};

pub use tune::{Tried, Tuning};

use super::run::{Context, Progress, Resume, RunOptions, Runner, on_this_machine};
use crate::bench::{Demand, two_figures};
use crate::experiment::{Candidate, Draft, Experiment, Traffic};
use crate::spec::{Disk, Tunables};
use crate::target;
use rounds::{Arm, Clock};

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

impl Proposal {
    pub fn new(old: Candidate, new: Candidate, time: Duration, threshold: Share) -> Self {
        Self { old, new, traffic: Traffic::default(), time, tune: false, threshold }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Vetted {
    #[serde(flatten)]
    pub upgrade: Upgrade,
    pub run: RunId,
    pub tuning: Option<Tuning>,
    pub understood: Understood,
}

pub fn vet(
    proposal: &Proposal,
    options: &RunOptions,
    progress: &dyn Fn(Progress),
    stop: &AtomicBool,
) -> Result<Vetted> {
    let (draft, unsized_experiment) = draft(proposal)?;
    for line in unsized_experiment.understood().to_string().lines() {
        progress(Progress::Note(line.into()));
    }
    on_this_machine(&unsized_experiment, options, progress, stop, |context| {
        let start = Instant::now();
        vet_in(context, proposal, draft, &|| start.elapsed())
    })
}

/// The draft, and its experiment before that is sized.
pub(super) fn draft(proposal: &Proposal) -> Result<(Draft, Experiment)> {
    let draft = Draft::new(&proposal.traffic)?;
    let experiment = draft.experiment("vet", &own_targets(proposal)?, true)?;
    for (table, side) in experiment.settings.targets.iter().zip([&proposal.old, &proposal.new]) {
        let count = target::outlines(table, &experiment.bases)?.len();
        if count != 1 {
            return Err(Error::input(format!("{} names {count} kernels; name one", side.system)));
        }
    }
    Ok((draft, experiment))
}

fn own_targets(Proposal { old, new, .. }: &Proposal) -> Result<Vec<Table>> {
    Ok(vec![old.target("old", &Facts::new())?, new.target("new", &Facts::new())?])
}

/// `elapsed` is the time since the start.
pub(super) fn vet_in(
    context: Context,
    proposal: &Proposal,
    mut draft: Draft,
    elapsed: &dyn Fn() -> Duration,
) -> Result<Vetted> {
    let mut runner = Runner::new(context)?;
    let gauged = runner.gauge(&context.experiment.settings.targets)?.concat();
    let [old, new] = &gauged[..] else { return Err(Error::input("each side must be one kernel")) };
    if let Some(flaw) =
        gauged.iter().flat_map(|side| &side.warnings).find(|one| one.code == codes::NOT_A_KERNEL)
    {
        return Err(Error::input(&flaw.message));
    }
    draft.sizes = Some(sizes(old, new)?);

    let mut targets = own_targets(proposal)?;
    let equal_settings = those_that_take(runner, as_in_old(&old.environment, &new.environment))?;
    if !equal_settings.is_empty() {
        targets.push(proposal.new.target("new-with-old-settings", &equal_settings)?);
    }
    let experiment = draft.experiment("vet", &targets, true)?;
    let clock = Clock::new(elapsed, proposal.time / if proposal.tune { 2 } else { 1 });
    let (upgrade, run) =
        answer(Context { experiment: &experiment, ..context }, proposal, &draft, &clock, old)?;
    let clock = Clock::new(elapsed, proposal.time);
    // The answer stands, whatever becomes of the search.
    let tune = || {
        tune::tune(context, proposal, &draft, [&old.environment, &new.environment], &clock)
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
fn those_that_take(mut runner: Runner, mut settings: Facts) -> Result<Facts> {
    let mut table = runner.context.experiment.settings.targets[1].clone();
    while !settings.is_empty() {
        table.set = Some(Tunables(settings.clone()));
        let (stop, count) = (runner.context.stop, settings.len());
        let targets = runner.ready(&table)?;
        let starts =
            targets.iter().map(|target| target::measure(&**target, stop, &mut |_, _| Ok(())));
        match starts.collect::<Result<Vec<_>>>() {
            Ok(_) => break,
            Err(refusal) => {
                settings.retain(|path, _| !refusal.to_string().contains(path));
                if settings.len() == count {
                    return Err(refusal);
                }
            }
        }
    }
    Ok(settings)
}

fn answer(
    context: Context,
    proposal: &Proposal,
    draft: &Draft,
    clock: &Clock,
    gauged: &Measurement,
) -> Result<(Upgrade, RunId)> {
    let experiment = context.experiment;
    let mut runner = Runner::new(context)?.for_many_kernels().with_servers_checked();
    let subjects: Vec<usize> = runner.add(&experiment.settings.targets)?.collect();
    let begun = runner.begin("vet", &subjects, Resume::None)?;
    let web = experiment.workload.benches(&begun.rates);
    let arms = Vec::from_iter(subjects.iter().map(|&subject| Arm { subject, bench: &*web[0] }));
    rounds::until_sure(&runner, begun.run, &arms, proposal.threshold, clock)?;
    match rounds::catalogue(&runner, begun.run, draft.has_probes_files, clock) {
        Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
        Err(error) => runner.note(format!("the catalogue could not run: {error}")),
        Ok(()) => {}
    }
    runner.store()?.finish_run(begun.run)?;

    let all = subjects
        .iter()
        .map(|&subject| runner.results(begun.run, subject))
        .collect::<Result<Vec<_>>>()?;
    let sides = Sides { old: &all[0], new: &all[1], equal: all.get(2) };
    let not_tested = not_tested(proposal, experiment, &gauged.environment);
    let left_out =
        Some(experiment.understood().left_out).filter(|_| !proposal.traffic.logs.is_empty());
    Ok((Upgrade::new(runner.store()?, sides, proposal.threshold, not_tested, left_out)?, begun.run))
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
