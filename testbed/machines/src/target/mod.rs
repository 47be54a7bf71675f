//! Targets: the ways to get agents onto a system in a known state.

mod freebsd;
mod guest_host;
mod life;
mod linux;
mod local;
mod lock;
mod probe_options;
mod provider;
mod remote;
mod settings;

use std::time::Duration;

use agent::spec::Disk;
use fileset::FileSet;
use trial::{Error, Facts, Measurement, Result, Shortfall};

pub use life::{Booted, boot, measure};
pub use local::{start_private_network, try_limits};
pub use probe_options::USUAL_CACHE;
pub use provider::{Brief, Capacity, Provider, ThisMachine, file_set_folder, outlines};
pub use settings::{AgentChoice, Clock, Hooks, Kind, TargetSettings};

use crate::artifacts::Artifacts;
use crate::guest::{Devices, Guest};
use crate::machine::Machine;

/// Four threads send several hundred thousand requests a second, which no disk-bound server takes.
const MOST_GENERATOR_THREADS: usize = 4;

/// What can be said of a target from the experiment file alone.
#[derive(Clone, Debug)]
pub struct Outline {
    pub description: String,
    /// The most that the page cache can hold.
    pub cache_bytes: u64,
    pub disk: Disk,
    pub expects_pressure: bool,
    pub hooks: Hooks,
    /// How many more copies of the file set this target keeps on disk, such as its disk image.
    pub extra_disk_copies: u64,
    /// Whether its files are on this machine.
    pub is_here: bool,
    /// The memory of this machine's that it must have.
    pub host_memory_bytes: u64,
    /// The CPUs of a guest that shares no cache and no disk's counters with anything, and so can count
    /// beside other work. `None` for any other target.
    pub isolated_cpus: Option<u32>,
    pub counts_instructions: bool,
    /// These three serve only to estimate how long a run, or a reply, takes.
    pub typical_start: Duration,
    pub typical_peak_rps: f64,
    pub typical_bytes_per_s: f64,
}

/// What tells one system under test from another.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// The label that the experiment file gives, if any.
    pub label: Option<String>,
    /// What comes before the release in a default label.
    pub family: Option<String>,
    pub release: String,
    pub fingerprint: Facts,
    /// The options of `coldserve probe cache` that lead to this system, if any do.
    pub probe_options: Option<Vec<String>>,
    /// How this target falls short of what was asked, each with a notice for the reader.
    pub shortfalls: Vec<(Shortfall, String)>,
    /// Those of an image's guest.
    pub devices: Option<Devices>,
    /// Why the file that was named is no kernel, if it is none.
    pub flaw: Option<Error>,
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

/// What a machine is booted for.
pub enum Start {
    /// The system under test and the generator each keep to their own CPUs.
    Timed,
    /// The same, for a guest of [`Target::boot_ahead`] that was paused.
    Resumed(Guest),
    /// Nothing is timed, so a guest may use any CPU.
    Counting,
}

impl Start {
    /// Lets its paused guest go on, if it has one that still can.
    fn resumed_on(self, host_cpus: &[usize]) -> Option<Guest> {
        if let Self::Resumed(guest) = self { guest.resume_on(host_cpus).ok() } else { None }
    }
}

pub trait Target: Sync {
    fn outline(&self) -> &Outline;
    fn identity(&self) -> &Identity;

    /// A digest of all that decides its counts, coldserve and QEMU included, if that is known.
    fn digest(&self) -> Option<String> {
        None
    }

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

    /// Starts the guest of its next trial on the generator's CPUs, and does not wait for it.
    fn boot_ahead(&self) -> Option<Guest> {
        None
    }

    /// Starts a machine with a cold cache, and records its environment.
    fn boot(&self, start: Start, measurement: &mut Measurement) -> Result<Machine>;
}
