//! Targets: the ways to get agents onto a system in a known state.

mod local;
mod remote;
mod vm;

use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use fileset::FileSet;
use trial::{ErrorKind, Facts, Measurement, Result, Warning};

pub(crate) use local::try_limits;
pub(crate) use vm::{Abilities, try_kvm, try_qemu, try_tap};

use crate::Experiment;
use crate::agent::{Call, Peer, Place, Request};
use crate::cache::Cache;
use crate::experiment::{Hooks, Kind, TargetSettings};

/// Four send several hundred thousand requests a second, which no disk-bound server takes.
const MOST_GENERATOR_THREADS: usize = 4;

/// What can be said of a target from the experiment file alone.
#[derive(Clone, Debug)]
pub(crate) struct Outline {
    pub(crate) description: String,
    /// The most that the page cache can hold.
    pub(crate) cache_bytes: u64,
    pub(crate) expects_pressure: bool,
    pub(crate) hooks: Hooks,
    /// Of the file set, such as a disk image.
    pub(crate) extra_disk_copies: u64,
    /// These two serve only to estimate how long a run takes.
    pub(crate) typical_start: Duration,
    pub(crate) typical_peak_rps: f64,
}

/// What tells one system under test from another.
#[derive(Clone, Debug, Default)]
pub(crate) struct Identity {
    /// From the experiment file, if it gives one.
    pub(crate) label: Option<String>,
    /// What comes before the release in a default label.
    pub(crate) family: Option<String>,
    pub(crate) release: String,
    pub(crate) fingerprint: Facts,
    /// The options of `coldserve probe` that lead to this kernel.
    pub(crate) probe_options: Vec<String>,
    /// How this target falls short of what was asked.
    pub(crate) notices: Vec<String>,
}

/// Of a target that runs its own kernel.
fn machine_fingerprint(kernel: String, settings: &TargetSettings) -> Facts {
    let memory = settings.memory.map_or("unlimited".into(), |memory| memory.to_string());
    let facts = [("kernel", kernel), ("memory", memory), ("disk", settings.disk.to_string())];
    facts
        .into_iter()
        .map(|(key, value)| (key.into(), value))
        .chain(settings.hooks().facts())
        .collect()
}

pub(crate) type Work<'a, 's> = dyn FnMut(&mut dyn Host<'s>, &mut Measurement) -> Result<()> + 'a;

pub(crate) trait Target {
    fn outline(&self) -> &Outline;
    fn identity(&self) -> &Identity;

    /// False if it makes its own copy from the seed.
    fn needs_files_here(&self) -> bool {
        true
    }

    /// Whether a turn begins with a reboot, so that its trials should come together in a round.
    fn is_slow_to_reach(&self) -> bool {
        false
    }

    /// Called before each stretch of its trials.
    fn begin_turn(&self) -> Result<()> {
        Ok(())
    }

    /// Puts the file set where the target's server can read it, if it needs the one here.
    fn install(&mut self, _files: &FileSet, _cache: &Cache) -> Result<()> {
        Ok(())
    }

    /// Starts a host with a cold cache, records its environment, does `work` on it, and leaves nothing behind.
    fn with_host<'s>(
        &self,
        stop: &'s AtomicBool,
        measurement: &mut Measurement,
        work: &mut Work<'_, 's>,
    ) -> Result<()>;
}

/// A started target, for the length of one trial.
pub(crate) trait Host<'s> {
    fn server_agent(&self) -> Rc<dyn Peer + 's>;
    /// Outside the memory limit wherever that is possible.
    fn generator_agent(&self) -> Rc<dyn Peer + 's>;
    fn generator_threads(&self) -> usize;
    fn place(&self) -> &Place;
    fn throttle(&mut self, on: bool) -> Result<()>;

    /// Starts counting what only the target can see, as the load is about to start.
    fn open_window(&mut self, _length: Duration) -> Result<()> {
        Ok(())
    }

    fn record_window(&mut self, _measurement: &mut Measurement) -> Result<()> {
        Ok(())
    }
}

/// One trial of any kind. A fault of the system under test gives a failed measurement, not an error.
pub(crate) fn measure<'s>(
    target: &dyn Target,
    stop: &'s AtomicBool,
    work: &mut Work<'_, 's>,
) -> Result<Measurement> {
    let mut measurement = Measurement::default();
    let outcome = target.with_host(stop, &mut measurement, &mut |host, measurement| {
        if let Some(script) = &target.outline().hooks.before {
            let agent = host.server_agent();
            measurement
                .attachments
                .insert("before_trial".into(), agent.call(Request::RunHook(script.clone()))?);
            // The command may have read the files.
            evict(&*agent, host.place(), measurement)?;
        }
        work(host, measurement)
    });
    match outcome {
        Err(error) if error.kind() == ErrorKind::Subject => measurement.fail(error),
        outcome => outcome?,
    }
    Ok(measurement)
}

fn evict(agent: &dyn Peer, place: &Place, measurement: &mut Measurement) -> Result<()> {
    const CODE: &str = "not-known-cold";
    let is_cold: bool = agent.call(Request::Evict { folder: place.folder.clone() })?;
    if !is_cold && measurement.warnings.iter().all(|warning| warning.code != CODE) {
        let remedy = "keep the file set on a partition of its own, and name that in a remote target's `remount`";
        measurement.warn(Warning::new(CODE, "the cache could not be emptied for certain", remedy));
    }
    Ok(())
}

impl Hooks {
    /// Does `work` with the `during_trial` command running beside it.
    pub(crate) fn around<T>(
        &self,
        agent: &dyn Peer,
        measurement: &mut Measurement,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(script) = &self.during else { return work() };
        agent.call::<()>(Request::StartHook(script.clone()))?;
        let result = work()?;
        measurement.attachments.insert("during_trial".into(), agent.call(Request::InterruptHook)?);
        Ok(result)
    }
}

pub(crate) fn outlines(experiment: &Experiment) -> Result<Vec<Outline>> {
    let mut outlines = Vec::new();
    for settings in &experiment.settings.targets {
        match settings.kind {
            Kind::Local => outlines.push(local::outline(settings)?),
            Kind::Vm if settings.image.is_none() => {
                outlines.extend(vm::outlines(settings, experiment)?)
            }
            Kind::Vm | Kind::Remote => outlines.push(remote::outline(settings)),
        }
    }
    Ok(outlines)
}

/// Checks that the targets of one table can give what the experiment asks. `folder` is where the file set goes.
pub(crate) fn prepare<'s>(
    settings: &TargetSettings,
    experiment: &'s Experiment,
    folder: &Path,
    abilities: &Abilities,
    cache: &Cache<'s>,
) -> Result<Vec<Box<dyn Target + 's>>> {
    let remote = |guest| {
        Ok(vec![Box::new(remote::Remote::new(settings, experiment, guest, cache.stop)?) as _])
    };
    match settings.kind {
        Kind::Local => Ok(vec![Box::new(local::Local::new(
            settings,
            folder,
            experiment.is_built_in,
            cache.stop,
        )?)]),
        Kind::Remote => remote(None),
        Kind::Vm if settings.image.is_some() => {
            remote(Some(vm::ImageGuest::boot(settings, experiment, cache)?))
        }
        Kind::Vm => Ok(vm::prepare(settings, experiment, abilities, cache)?
            .into_iter()
            .map(|guest| Box::new(guest) as _)
            .collect()),
    }
}
