//! Made-up kernels, and the provider that boots them.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use agent::spec::Place;
use fileset::Random;
use machines::Artifacts;
use machines::kernel::{Configuration, Source, options_in};
use machines::{
    Brief, Capacity, Host, Identity, Machine, Outline, Provider, Start, Target, TargetSettings,
};
use parking_lot::{Condvar, Mutex, MutexGuard};
use serde::Deserialize;
use trial::environment::Setting;
use trial::{Error, Measurement, Result, Shortfall, environment, metrics};

use super::fake_agent::FakeAgent;
use super::fake_counts::Quirk;
use super::fake_guest::{Costs, Ledger};

const BOOT_TIME: Duration = Duration::from_secs(5);

/// How a made-up kernel behaves.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct System {
    /// Requests a second that the server can answer, and the share by which trials differ in that.
    pub(super) capacity: f64,
    scatter: f64,
    /// For this many trials of the whole lab, the capacity is halved.
    bad_spell: u64,
    /// The generator falls behind above this rate.
    pub(super) generator_limit: f64,
    /// It also does so in these trials of the whole lab, counted from 0.
    hiccups: Vec<u64>,
    /// The MiB that something writes in each window.
    pub(super) written: f64,
    /// The share of the time in which QEMU waits for a CPU.
    qemu_wait: f64,
    /// The server's disk reads over those of LRU.
    pub(super) reads_over_lru: f64,
    /// The disk reads of other processes over the server's.
    pub(super) other_reads: f64,
    pub(super) failed_share: f64,
    emulated: bool,
    pub(super) cpu_share: f64,
    /// Whether the CPU is instead as busy as the load is near the capacity.
    pub(super) cpu_follows_load: bool,
    /// The send method under which the cache probe finds that small files are evicted.
    pub(super) evicts_under: Option<String>,
    /// What every scenario costs here. With none, no scenario can be assessed.
    pub(super) scenario_cost: Option<f64>,
    boots: bool,
    /// Its I/O scheduler, which is the only one that it can be given.
    scheduler: Option<String>,
    /// Whether multi-generational LRU is on unless it is set, and the share of the capacity that it leaves.
    has_mglru_on: Option<bool>,
    mglru_leaves: f64,
    /// The share of the capacity that is left when descriptors are not kept.
    pub(super) reopening_leaves: f64,
    /// What it makes of generated patterns.
    pub(super) quirks: Vec<Quirk>,
    costs: Costs,
    has_kvm: bool,
    /// The factor by which reopening files raises the instructions.
    pub(super) reopening_costs: f64,
}

impl Default for System {
    fn default() -> Self {
        Self {
            capacity: 1000.0,
            scatter: 0.01,
            bad_spell: 0,
            generator_limit: f64::INFINITY,
            hiccups: Vec::new(),
            written: 0.0,
            qemu_wait: 0.0,
            reads_over_lru: 1.0,
            other_reads: 0.0,
            failed_share: 0.0,
            emulated: false,
            cpu_share: 0.5,
            cpu_follows_load: false,
            evicts_under: None,
            scenario_cost: None,
            boots: true,
            scheduler: None,
            has_mglru_on: None,
            mglru_leaves: 1.0,
            reopening_leaves: 1.0,
            quirks: Vec::new(),
            costs: Costs::default(),
            has_kvm: true,
            reopening_costs: 1.0,
        }
    }
}

impl System {
    /// A build is slow if its configuration has `CONFIG_SLOW`.
    fn of(source: &Source) -> Self {
        match source {
            Source::Git(build) => {
                let Configuration::Text(text) = &build.configuration else { panic!("{build:?}") };
                let slow = options_in(text).into_iter().rfind(|(name, _)| name == "CONFIG_SLOW");
                let capacity =
                    if slow.is_some_and(|(_, value)| value == "y") { 700.0 } else { 1000.0 };
                Self { capacity, ..Self::default() }
            }
            file => toml::from_str(&std::fs::read_to_string(file.argument()).unwrap()).unwrap(),
        }
    }
}

/// What the lab's machines share.
#[derive(Default)]
pub(super) struct State {
    /// How many machines have been started, which also seeds their noise.
    pub(super) boots: u64,
    /// Only boots and generated patterns take time.
    pub(super) clock: Duration,
    /// How many machines are up, the most that were, and the most while a load was sent.
    pub(super) up: usize,
    pub(super) most_up: usize,
    pub(super) most_up_under_load: usize,
    /// A scenario ends only together with so many others, so a scheduler that lets a job idle fails.
    pub(super) convoy: usize,
    pub(super) scenarios: usize,
    /// The user interrupts this boot, and another coldserve counts during that one.
    pub(super) interrupts_boot: Option<u64>,
    pub(super) company_in_boot: Option<u64>,
    has_company: bool,
}

#[derive(Default)]
pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    pub(super) convoy_leaves: Condvar,
}

pub(super) struct Fakes {
    shared: Arc<Shared>,
    pub(super) capacity: Capacity,
}

impl Default for Fakes {
    fn default() -> Self {
        Self { shared: Arc::default(), capacity: Capacity { cores: 1, memory_bytes: 1 << 40 } }
    }
}

impl Fakes {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock()
    }
}

impl Provider for Fakes {
    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn elapsed(&self) -> Duration {
        self.state().clock
    }

    fn is_quiet(&self) -> bool {
        !self.state().has_company
    }

    fn await_quiet(&self, _: &dyn Fn()) -> Result<()> {
        self.state().has_company = false;
        Ok(())
    }

    fn prepare<'a>(
        &self,
        settings: &TargetSettings,
        brief: &Brief<'a>,
        _: &Artifacts,
    ) -> Result<Vec<Box<dyn Target + 'a>>> {
        let sources = settings.kernel.as_ref().unwrap().sources(brief.bases)?;
        let outlines = machines::outlines(settings, brief.bases)?;
        let fake = |(source, outline): (&Source, Outline)| {
            let fingerprint = [("kernel".into(), format!("{source:?}"))].into();
            let mut identity =
                Identity { release: source.name(), fingerprint, ..Identity::default() };
            (identity.label, identity.family) = settings.label_and_family(!brief.has_many_kernels);
            let mut system = System::of(source);
            identity
                .shortfalls
                .extend((!system.has_kvm).then(|| (Shortfall::Emulated, "Emulated".into())));
            if let Some(value) =
                settings.set.as_ref().and_then(|set| set.0.get(Setting::MULTI_GEN_LRU.path))
            {
                system.has_mglru_on = Some(value == "y");
            }
            Box::new(Fake {
                digest: format!("{source:?} {settings:?}"),
                system,
                outline,
                identity,
                shared: self.shared.clone(),
            }) as _
        };
        Ok(sources.iter().zip(outlines).map(fake).collect())
    }
}

struct Fake {
    digest: String,
    system: System,
    outline: Outline,
    identity: Identity,
    shared: Arc<Shared>,
}

impl Target for Fake {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn digest(&self) -> Option<String> {
        Some(self.digest.clone())
    }

    fn needs_files_here(&self) -> bool {
        false
    }

    fn boot(&self, _: Start, measurement: &mut Measurement) -> Result<Machine> {
        let (mut state, mut system) = (self.shared.state.lock(), self.system.clone());
        let trial = state.boots;
        (state.boots, state.clock) = (trial + 1, state.clock + BOOT_TIME);
        state.has_company |= state.company_in_boot == Some(state.boots);
        if state.interrupts_boot == Some(state.boots) {
            return Err(Error::interrupted());
        } else if !system.boots {
            return Err(Error::subject("the guest did not boot"));
        }
        state.up += 1;
        state.most_up = state.most_up.max(state.up);
        measurement
            .environment
            .extend(system.scheduler.clone().map(|name| ("disk.scheduler".into(), name)));
        let noise = Random::new(1).bits(trial) as f64 / u64::MAX as f64 - 0.5;
        system.capacity *=
            (1.0 + system.scatter * noise) * if trial < system.bad_spell { 0.5 } else { 1.0 };
        if let Some(is_on) = system.has_mglru_on {
            let flags = if is_on { "0x0003" } else { "0x0000" };
            measurement.environment.insert(Setting::MULTI_GEN_LRU.key.into(), flags.into());
            let leaves = if is_on { system.mglru_leaves } else { 1.0 };
            system.capacity *= leaves;
            (system.costs.reads, system.costs.read_bytes) =
                (system.costs.reads / leaves, system.costs.read_bytes / leaves);
        }
        if system.hiccups.contains(&trial) {
            system.generator_limit = 0.0;
        }
        measurement.set(&metrics::QEMU_CPU_WAIT, system.qemu_wait);
        let emulated = if system.emulated { "yes" } else { "no" };
        measurement.environment.insert(environment::EMULATED.into(), emulated.into());
        let address = Ipv4Addr::LOCALHOST.into();
        let place = Place {
            folder: "files".into(),
            address,
            port: 1,
            cpus: Vec::new(),
            limits: Default::default(),
            isolation: agent::spec::Isolation::None,
        };
        measurement.environment.insert("guest.kernel".into(), self.identity.release.clone());
        let ledger = Arc::new(Mutex::new(Ledger::of(system.costs)));
        let agent = Arc::new(FakeAgent::new(system, trial, self.shared.clone(), ledger.clone()));
        let host = Box::new(FakeHost(self.shared.clone(), ledger));
        Ok(Machine { server: agent.clone(), generator: agent, generator_threads: 1, place, host })
    }
}

struct FakeHost(Arc<Shared>, Arc<Mutex<Ledger>>);

impl Host for FakeHost {
    fn instructions(&self) -> Result<u64> {
        Ok(self.1.lock().instructions as u64)
    }
}

impl Drop for FakeHost {
    fn drop(&mut self) {
        self.0.state.lock().up -= 1;
    }
}
