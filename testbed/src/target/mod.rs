//! Targets: the ways to get agents onto a system in a known state.

mod freebsd_agent;
mod guest_host;
mod local;
mod probe_options;
mod provider;
mod queue;
mod remote;
mod settings;
mod vm;

use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use fileset::FileSet;
use trial::{ErrorKind, Facts, Measurement, Result, Warning, codes, redact};

pub use freebsd_agent::build_freebsd_agent;
pub(crate) use local::{start_private_network, try_limits};
pub(crate) use probe_options::USUAL_CACHE;
pub(crate) use provider::{Brief, Provider, ThisMachine, file_set_folder, outlines};
pub(crate) use settings::{AgentChoice, Hooks, TargetSettings};

use crate::agent::requests::{Evict, InterruptHook, RunHook, StartHook};
use crate::agent::{Call, Peer};
use crate::guest::Artifacts;
use crate::spec::{Disk, Place};

/// Four threads send several hundred thousand requests a second, which no disk-bound server takes.
const MOST_GENERATOR_THREADS: usize = 4;

/// What can be said of a target from the experiment file alone.
#[derive(Clone, Debug)]
pub(crate) struct Outline {
    pub(crate) description: String,
    /// The most that the page cache can hold.
    pub(crate) cache_bytes: u64,
    pub(crate) disk: Disk,
    pub(crate) expects_pressure: bool,
    pub(crate) hooks: Hooks,
    /// How many more copies of the file set this target keeps on disk, such as its disk image.
    pub(crate) extra_disk_copies: u64,
    /// Whether its files are on this machine.
    pub(crate) is_here: bool,
    /// The memory of this machine's that it must have.
    pub(crate) host_memory_bytes: u64,
    /// These three serve only to estimate how long a run, or a reply, takes.
    pub(crate) typical_start: Duration,
    pub(crate) typical_peak_rps: f64,
    pub(crate) typical_bytes_per_s: f64,
}

/// What tells one system under test from another.
#[derive(Clone, Debug, Default)]
pub(crate) struct Identity {
    /// The label that the experiment file gives, if any.
    pub(crate) label: Option<String>,
    /// What comes before the release in a default label.
    pub(crate) family: Option<String>,
    pub(crate) release: String,
    pub(crate) fingerprint: Facts,
    /// The fingerprint that format 1 gave this system, if that left something out.
    pub(crate) former_fingerprint: Option<Facts>,
    /// The options of `coldserve probe cache` that lead to this system, if any do.
    pub(crate) probe_options: Option<Vec<String>>,
    /// How this target falls short of what was asked.
    pub(crate) notices: Vec<String>,
}

/// The fingerprint of a target that runs its own kernel.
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

    /// Returns false if the target makes its own copy of the file set from the seed.
    fn needs_files_here(&self) -> bool {
        true
    }

    /// Whether a turn begins with a reboot, so that its trials should come together in a round.
    fn is_slow_to_reach(&self) -> bool {
        false
    }

    /// Gets the target ready for a stretch of its trials.
    fn begin_turn(&self) -> Result<()> {
        Ok(())
    }

    /// Puts the file set where the target's server can read it, if it needs the one here.
    fn install(&mut self, _files: &FileSet, _artifacts: &Artifacts) -> Result<()> {
        Ok(())
    }

    /// Whether it is a guest that can boot on CPUs which another such guest leaves free.
    fn overlaps_boots(&self) -> bool {
        false
    }

    /// Calls `untimed` once, and meanwhile boots for its own next trial.
    fn boot_during(&self, untimed: &mut dyn FnMut()) {
        untimed();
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
    /// This agent is outside the memory limit wherever that is possible.
    fn generator_agent(&self) -> Rc<dyn Peer + 's>;
    fn generator_threads(&self) -> usize;
    fn place(&self) -> &Place;
    fn throttle(&mut self, on: bool) -> Result<()>;

    /// Readies a private network for a user's own server, if the target has one. `own` is the address
    /// that its configuration listens on, if that names one.
    fn welcome_server(&mut self, _own: Option<Ipv4Addr>) -> Result<()> {
        Ok(())
    }

    /// Whether no other target's reads can show in its counts.
    fn has_own_disk(&self) -> bool {
        false
    }

    /// Lets a guest leave its own CPUs, for work in which nothing is timed.
    fn use_any_cpu(&self) -> Result<()> {
        Ok(())
    }

    /// Fits a guest's cache around a server that has just started. It returns the MiB of programs'
    /// memory that the system will count as cache.
    fn make_room_for_server(&mut self) -> Result<f64> {
        Ok(0.0)
    }

    /// Gives a guest back the memory that was withheld to size its cache.
    fn release_memory(&self) -> Result<()> {
        Ok(())
    }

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
        // A mail about a finding is written from it.
        redact::facts(&mut measurement.environment);
        if let Some(script) = &target.outline().hooks.before {
            let agent = host.server_agent();
            measurement
                .attachments
                .insert("before_trial".into(), agent.call(RunHook { script: script.clone() })?);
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
    let is_cold = agent.call(Evict { folder: place.folder.clone() })?;
    if !is_cold && measurement.warnings.iter().all(|warning| warning.code != codes::NOT_KNOWN_COLD)
    {
        let remedy = "keep the file set on a partition of its own, and name that in a remote target's `remount`";
        measurement.warn(Warning::new(
            codes::NOT_KNOWN_COLD,
            "the cache could not be emptied for certain",
            remedy,
        ));
    }
    Ok(())
}

impl Hooks {
    /// Does `work` with the `during_trial` command running beside it.
    pub(crate) fn around<T>(
        &self,
        agent: &dyn Peer,
        subject_pid: Option<u32>,
        measurement: &mut Measurement,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(script) = &self.during else { return work() };
        let hook = agent.call(StartHook { script: script.clone(), subject_pid })?;
        let result = work()?;
        measurement.attachments.insert("during_trial".into(), agent.call(InterruptHook { hook })?);
        Ok(result)
    }
}
