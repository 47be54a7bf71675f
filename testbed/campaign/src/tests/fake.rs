//! A target whose agents make their replies up.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use agent::requests::*;
use agent::spec::Place;
use agent::spec::counters::{Counter, Reading, Readings};
use agent::{Peer, Request, Table};
use fileset::Random;
use loadgen::{Load, Report};
use machines::Artifacts;
use machines::kernel::{Configuration, Source, options_in};
use machines::{
    Brief, Capacity, Host, Identity, Machine, Outline, Provider, Start, Target, TargetSettings,
};
use parking_lot::{Condvar, Mutex, MutexGuard};
use probes::Outcome;
use serde::Deserialize;
use serde_json::{Value, json};
use trial::environment::Setting;
use trial::{
    Breakdown, Error, Facts, Finding, Measurement, Result, Shortfall, Warning, codes, environment,
    metrics,
};

use super::fake_counts::{Counting, Quirk};
use super::fake_guest::{Costs, Ledger};

/// The KiB a second that the server reads from disk.
const SERVER_READS: f64 = 10_000.0;
const BOOT_TIME: Duration = Duration::from_secs(5);

/// How a made-up kernel behaves.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct System {
    /// Requests a second that the server can answer, and the share by which trials differ in that.
    capacity: f64,
    scatter: f64,
    /// For this many trials of the whole lab, the capacity is halved.
    bad_spell: u64,
    /// The generator falls behind above this rate.
    generator_limit: f64,
    /// It also does so in these trials of the whole lab, counted from 0.
    hiccups: Vec<u64>,
    /// The MiB that something writes in each window.
    written: f64,
    /// The share of the time in which QEMU waits for a CPU.
    qemu_wait: f64,
    /// The server's disk reads over those of LRU.
    reads_over_lru: f64,
    /// The disk reads of other processes over the server's.
    other_reads: f64,
    failed_share: f64,
    emulated: bool,
    cpu_share: f64,
    /// Whether the CPU is instead as busy as the load is near the capacity.
    cpu_follows_load: bool,
    /// The send method under which the cache probe finds that small files are evicted.
    evicts_under: Option<String>,
    /// What every scenario costs here. With none, no scenario can be assessed.
    scenario_cost: Option<f64>,
    boots: bool,
    /// Its I/O scheduler, which is the only one that it can be given.
    scheduler: Option<String>,
    /// Whether multi-generational LRU is on unless it is set, and the share of the capacity that it leaves.
    has_mglru_on: Option<bool>,
    mglru_leaves: f64,
    /// The share of the capacity that is left when descriptors are not kept.
    reopening_leaves: f64,
    /// What it makes of generated patterns.
    quirks: Vec<Quirk>,
    costs: Costs,
    has_kvm: bool,
    /// The factor by which reopening files raises the instructions.
    reopening_costs: f64,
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
    scenarios: usize,
    /// The user interrupts this boot, and another coldserve counts during that one.
    pub(super) interrupts_boot: Option<u64>,
    pub(super) company_in_boot: Option<u64>,
    has_company: bool,
}

#[derive(Default)]
pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    convoy_leaves: Condvar,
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
        let agent = Arc::new(FakeAgent {
            ledger: ledger.clone(),
            takes_readings: Mutex::default(),
            counting: Counting { quirks: system.quirks.clone(), boot: trial },
            system,
            shared: self.shared.clone(),
            loads: Mutex::default(),
            reopens: Mutex::default(),
            utilisation: Mutex::default(),
        });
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

struct FakeAgent {
    system: System,
    counting: Counting,
    shared: Arc<Shared>,
    loads: Mutex<Table<LoadId, Load>>,
    reopens: Mutex<bool>,
    ledger: Arc<Mutex<Ledger>>,
    /// Whether the last sampler was for a single reading, as in a count.
    takes_readings: Mutex<bool>,
    /// The last load's share of the capacity.
    utilisation: Mutex<f64>,
}

impl Peer for FakeAgent {
    fn answer(&self, request: AnyRequest, _: Duration, _: Option<&dyn Peer>) -> Result<Value> {
        match request {
            AnyRequest::StartServer(request) => {
                request.answer(|StartServer { place, server, .. }| {
                    *self.reopens.lock() =
                        server.parameters().get("open_files").is_some_and(|kept| kept == "0");
                    if *self.reopens.lock() {
                        let costs = &mut self.ledger.lock().costs;
                        costs.reads /= self.system.reopening_leaves;
                        costs.read_bytes /= self.system.reopening_leaves;
                        costs.instructions *= self.system.reopening_costs;
                    }
                    let address = (place.address, place.port).into();
                    Ok(Started {
                        server: 1.into(),
                        address,
                        pid: None,
                        version: None,
                        lets_writeback_pass: false,
                    })
                })
            }
            AnyRequest::Throttle(request) => request.answer(|_| Ok(())),
            AnyRequest::TryTunables(request) => request.answer(|TryTunables { mut tunables }| {
                tunables.retain(|path, _| !path.ends_with("scheduler"));
                Ok(tunables)
            }),
            AnyRequest::ServerStats(request) => request.answer(|_| Ok(None)),
            AnyRequest::PrepareLoad(request) => {
                request.answer(|request| Ok(self.loads.lock().add(*request.load)))
            }
            AnyRequest::SendLoad(request) => {
                request.answer(|request| Ok(self.report(&self.loads.lock().take(request.load)?)))
            }
            AnyRequest::CountLoad(request) => {
                request.answer(|request| Ok(self.report(&self.loads.lock().take(request.load)?)))
            }
            AnyRequest::StartSampling(request) => {
                request.answer(|StartSampling { window, .. }| {
                    *self.takes_readings.lock() = window.is_zero();
                    Ok(1.into())
                })
            }
            AnyRequest::FinishSampling(request) => request.answer(|_| {
                Ok(if *self.takes_readings.lock() {
                    self.ledger.lock().reading()
                } else {
                    self.readings()
                })
            }),
            AnyRequest::OwnInstructions(request) => request.answer(|_| Ok(0)),
            AnyRequest::StartProfile(request) => request.answer(|_| Ok(false)),
            AnyRequest::TakeProfiles(request) => request.answer(|_| Ok(Default::default())),
            AnyRequest::PrepareFill(request) => request.answer(|_| Ok(())),
            AnyRequest::PrepareWriters(request) => request.answer(|_| Ok(())),
            AnyRequest::StartWriters(request) => request.answer(|request| {
                self.ledger.lock().write(request.writes.total());
                Ok(())
            }),
            AnyRequest::FinishWriters(request) => request.answer(|_| Ok(0)),
            AnyRequest::HoldConnections(request) => {
                request.answer(|HoldConnections { count, .. }| {
                    self.ledger.lock().idle_connections = count;
                    Ok(count)
                })
            }
            AnyRequest::CrossLink(request) => {
                request.answer(|request| Ok(self.ledger.lock().cross(&request.crossing)))
            }
            AnyRequest::WhatIsCached(request) => request.answer(|_| Ok(Measurement::default())),
            AnyRequest::ReplayServed(request) => request.answer(|_| {
                let mut model = Measurement::default();
                model.set(&metrics::MODEL_LRU, SERVER_READS / self.system.reads_over_lru);
                let curve = Breakdown::new(vec!["lru".into()], vec![("32".into(), vec![1])]);
                model.breakdowns.insert(metrics::MISS_CURVE.into(), curve);
                Ok(model)
            }),
            AnyRequest::Confined(confined) => self.answer(confined.request, Duration::ZERO, None),
            AnyRequest::ProbeCache(request) => request.answer(|_| Ok(self.probe())),
            AnyRequest::StageScenario(request) => {
                request.answer(|_| Ok((self.outcome(), Facts::new())))
            }
            AnyRequest::StartTallying(request) => request.answer(|_| {
                Ok((
                    probes::search::System::Linux,
                    Facts::new(),
                    vec![probes::search::OtherFileSystem::Xfs],
                ))
            }),
            AnyRequest::TallyPattern(request) => {
                request.answer(|request| self.counting.tally(&request, &self.shared))
            }
            request => panic!("{request:?}"),
        }
    }
}

impl FakeAgent {
    /// One second of a server that is quick until it saturates.
    fn report(&self, load: &Load) -> Report {
        let mut state = self.shared.state.lock();
        state.most_up_under_load = state.most_up_under_load.max(state.up);
        let System { capacity, generator_limit, failed_share, .. } = self.system;
        let capacity =
            capacity * if *self.reopens.lock() { self.system.reopening_leaves } else { 1.0 };
        let rate = load.rate.map_or(capacity, |rate| rate.0);
        *self.utilisation.lock() = (rate / capacity).min(1.0);
        let lag = (rate > generator_limit)
            .then(|| Warning::invalidating(codes::GENERATOR_LAG, "late", ""));
        let scheduled = load.count.unwrap_or(1000);
        let failed =
            if load.count.is_some() { 0 } else { (scheduled as f64 * failed_share) as u64 };
        let is_fixed = load.playlist.is_some() && load.count.is_some();
        let connections = if is_fixed { self.ledger.lock().serve(load) } else { 1 };
        let latency = json!({ "p99": if rate > capacity { 1e6 } else { 1e3 } });
        let report = json!({
            "valid": lag.is_none(), "interrupted": false, "warnings": Vec::from_iter(lag),
            "duration_s": 1.0, "goodput_rps": rate.min(capacity), "throughput_mbps": 1.0,
            "body_bytes": 1, "window_body_bytes": 1 << 30,
            "requests": { "scheduled": scheduled, "ok": scheduled - failed, "timeout": failed },
            "by_size": [], "by_step": [], "failures": [], "series": {}, "histograms": {},
            "latency_us": latency, "service_us": latency, "send_lag_us": {},
            "bodies_verified": 0, "connections": connections, "reconnects": 0, "retries": 0, "generator_cpu_s": 0.1,
        });
        serde_json::from_value(report).unwrap()
    }

    fn readings(&self) -> Readings {
        let after = |seconds: f64| {
            let rates = [
                (Counter::Seconds, 1.0),
                (Counter::ServerBlocksIn, SERVER_READS),
                (Counter::BlocksIn, SERVER_READS * (1.0 + self.system.other_reads)),
                (Counter::DiskReads, SERVER_READS / 40.0),
                (Counter::DiskReadKib, SERVER_READS),
                (Counter::EvictedPages, SERVER_READS / 4.0),
                (Counter::WrittenMib, self.system.written),
                (Counter::CpuTicks, 1.0),
                (
                    Counter::SystemTicks,
                    if self.system.cpu_follows_load {
                        *self.utilisation.lock()
                    } else {
                        self.system.cpu_share
                    },
                ),
            ];
            let levels = [(Counter::PageBytes, 4096.0), (Counter::CacheMib, 32.0)];
            Reading::from_iter(
                rates.map(|(counter, rate)| (counter, rate * seconds)).into_iter().chain(levels),
            )
        };
        Readings(vec![after(0.0), after(1.0)])
    }

    fn outcome(&self) -> Outcome {
        let Shared { state, convoy_leaves } = &*self.shared;
        let mut state = state.lock();
        state.scenarios += 1;
        let full = state.scenarios.next_multiple_of(state.convoy.max(1));
        convoy_leaves.notify_all();
        convoy_leaves.wait_while_for(
            &mut state,
            |state| state.scenarios < full,
            Duration::from_secs(60),
        );
        assert!(state.scenarios >= full, "only {} machines are at work", state.up);
        let Some(cost) = self.system.scenario_cost else {
            return Outcome::not_run("it is made up");
        };
        let counts = json!({ "test": 100.0 * cost, "control": 100.0 });
        let verdict = json!({
            "is_found": cost > 2.0, "counts": counts, "workaround": 100.0, "votes": 2, "tries": 2, "cache": 0,
        });
        serde_json::from_value(json!({ "system": "Linux", "cases": [{ "Assessed": verdict }] }))
            .unwrap()
    }

    fn probe(&self) -> Measurement {
        let mut measurement = Measurement::default();
        probes::FINDINGS.iter().for_each(|code| measurement.assess(code, 1.0));
        if let Some(send) = &self.system.evicts_under {
            let about = [(Finding::SEND.into(), send.clone())].into();
            measurement.add_finding(Finding::new(
                probes::FINDINGS[0],
                about,
                "files go",
                "reopen them",
            ));
        }
        measurement
    }
}
