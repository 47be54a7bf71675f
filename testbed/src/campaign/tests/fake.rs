//! A target whose agents make their replies up.

use std::cell::{Cell, RefCell};
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use fileset::Random;
use loadgen::{Load, Report};
use probes::Outcome;
use serde::Deserialize;
use serde_json::{Value, json};
use trial::environment::Setting;
use trial::{
    Breakdown, Error, Facts, Finding, Measurement, Result, Warning, codes, environment, metrics,
};

use super::fake_counts::{Counting, Quirk};
use crate::agent::requests::*;
use crate::agent::{Peer, Request, Table};
use crate::guest::Artifacts;
use crate::guest::kernel::{Configuration, Source, options_in};
use crate::spec::Place;
use crate::spec::counters::{Counter, Reading, Readings};
use crate::target::{self, Brief, Host, Identity, Outline, Provider, Target, TargetSettings, Work};

/// The KiB a second that the server reads from disk.
const SERVER_READS: f64 = 10_000.0;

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
    #[serde(skip)]
    refusal: Option<String>,
    /// Whether multi-generational LRU is on unless it is set, and the share of the capacity that it leaves.
    has_mglru_on: Option<bool>,
    mglru_leaves: f64,
    /// The share of the capacity that is left when descriptors are not kept.
    reopening_leaves: f64,
    /// What it makes of generated patterns.
    quirks: Vec<Quirk>,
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
            refusal: None,
            has_mglru_on: None,
            mglru_leaves: 1.0,
            reopening_leaves: 1.0,
            quirks: Vec::new(),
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

#[derive(Default)]
pub(super) struct Fakes {
    /// How many trials have begun, which also seeds their noise.
    pub(super) trials: Rc<Cell<u64>>,
    /// Only boots and generated patterns take time.
    pub(super) clock: Rc<Cell<Duration>>,
}

impl Provider for Fakes {
    fn prepare<'s>(
        &self,
        settings: &TargetSettings,
        brief: &Brief<'s>,
        _: &Artifacts<'s>,
    ) -> Result<Vec<Box<dyn Target + 's>>> {
        let sources = settings.kernel.as_ref().unwrap().sources(brief.bases)?;
        let outlines = target::outlines(settings, brief.bases)?;
        let fake = |(source, outline): (&Source, Outline)| {
            let fingerprint = [("kernel".into(), format!("{source:?}"))].into();
            let mut identity =
                Identity { release: source.name(), fingerprint, ..Identity::default() };
            (identity.label, identity.family) = settings.label_and_family(!brief.has_many_kernels);
            let mut system = System::of(source);
            if let Some(value) =
                settings.set.as_ref().and_then(|set| set.0.get(Setting::MULTI_GEN_LRU.path))
            {
                system.has_mglru_on = Some(value == "y");
            }
            system.refusal = settings
                .set
                .iter()
                .flat_map(|set| set.0.keys())
                .find(|path| path.ends_with("scheduler"))
                .cloned();
            Box::new(Fake {
                system,
                outline,
                identity,
                trials: self.trials.clone(),
                clock: self.clock.clone(),
            }) as _
        };
        Ok(sources.iter().zip(outlines).map(fake).collect())
    }
}

struct Fake {
    system: System,
    outline: Outline,
    identity: Identity,
    trials: Rc<Cell<u64>>,
    clock: Rc<Cell<Duration>>,
}

impl Target for Fake {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn needs_files_here(&self) -> bool {
        false
    }

    fn with_host<'s>(
        &self,
        _: &'s AtomicBool,
        measurement: &mut Measurement,
        work: &mut Work<'_, 's>,
    ) -> Result<()> {
        let (trial, mut system) = (self.trials.replace(self.trials.get() + 1), self.system.clone());
        if !system.boots {
            return Err(Error::subject("the guest did not boot"));
        }
        if let Some(path) = &system.refusal {
            return Err(Error::input(format!("cannot set {path}")));
        }
        measurement
            .environment
            .extend(system.scheduler.clone().map(|name| ("disk.scheduler".into(), name)));
        let noise = Random::new(1).bits(trial) as f64 / u64::MAX as f64 - 0.5;
        system.capacity *=
            (1.0 + system.scatter * noise) * if trial < system.bad_spell { 0.5 } else { 1.0 };
        if let Some(is_on) = system.has_mglru_on {
            let flags = if is_on { "0x0003" } else { "0x0000" };
            measurement.environment.insert(Setting::MULTI_GEN_LRU.key.into(), flags.into());
            system.capacity *= if is_on { system.mglru_leaves } else { 1.0 };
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
            isolation: crate::spec::Isolation::None,
        };
        let counting = Counting::boot(system.quirks.clone(), trial, self.clock.clone());
        work(
            &mut FakeHost(
                Rc::new(FakeAgent {
                    system,
                    counting,
                    loads: RefCell::default(),
                    reopens: Cell::new(false),
                    utilisation: Cell::new(0.0),
                }),
                place,
            ),
            measurement,
        )
    }
}

struct FakeHost(Rc<FakeAgent>, Place);

impl<'s> Host<'s> for FakeHost {
    fn server_agent(&self) -> Rc<dyn Peer + 's> {
        self.0.clone()
    }

    fn generator_agent(&self) -> Rc<dyn Peer + 's> {
        self.0.clone()
    }

    fn generator_threads(&self) -> usize {
        1
    }

    fn place(&self) -> &Place {
        &self.1
    }

    fn throttle(&mut self, _: bool) -> Result<()> {
        Ok(())
    }
}

struct FakeAgent {
    system: System,
    counting: Counting,
    loads: RefCell<Table<LoadId, Load>>,
    reopens: Cell<bool>,
    /// The last load's share of the capacity.
    utilisation: Cell<f64>,
}

impl Peer for FakeAgent {
    fn answer(&self, request: AnyRequest, _: Duration, _: Option<&dyn Peer>) -> Result<Value> {
        match request {
            AnyRequest::StartServer(request) => {
                request.answer(|StartServer { place, server, .. }| {
                    self.reopens
                        .set(server.parameters().get("open_files").is_some_and(|kept| kept == "0"));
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
            AnyRequest::ServerStats(request) => request.answer(|_| Ok(None)),
            AnyRequest::PrepareLoad(request) => {
                request.answer(|request| Ok(self.loads.borrow_mut().add(*request.load)))
            }
            AnyRequest::SendLoad(request) => request
                .answer(|request| Ok(self.report(&self.loads.borrow_mut().take(request.load)?))),
            AnyRequest::StartSampling(request) => request.answer(|_| Ok(1.into())),
            AnyRequest::FinishSampling(request) => request.answer(|_| Ok(self.readings())),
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
            AnyRequest::StartTallying(request) => {
                request.answer(|_| Ok((probes::search::System::Linux, Facts::new())))
            }
            AnyRequest::TallyPattern(request) => {
                request.answer(|request| self.counting.tally(&request.text))
            }
            request => panic!("{request:?}"),
        }
    }
}

impl FakeAgent {
    /// One second of a server that is quick until it saturates.
    fn report(&self, load: &Load) -> Report {
        let System { capacity, generator_limit, failed_share, .. } = self.system;
        let capacity =
            capacity * if self.reopens.get() { self.system.reopening_leaves } else { 1.0 };
        let rate = load.rate.map_or(capacity, |rate| rate.0);
        self.utilisation.set((rate / capacity).min(1.0));
        let lag = (rate > generator_limit)
            .then(|| Warning::invalidating(codes::GENERATOR_LAG, "late", ""));
        let scheduled = load.count.unwrap_or(1000);
        let failed =
            if load.count.is_some() { 0 } else { (scheduled as f64 * failed_share) as u64 };
        let latency = json!({ "p99": if rate > capacity { 1e6 } else { 1e3 } });
        let report = json!({
            "valid": lag.is_none(), "interrupted": false, "warnings": Vec::from_iter(lag),
            "duration_s": 1.0, "goodput_rps": rate.min(capacity), "throughput_mbps": 1.0,
            "body_bytes": 1, "window_body_bytes": 1 << 30,
            "requests": { "scheduled": scheduled, "ok": scheduled - failed, "timeout": failed },
            "by_size": [], "by_step": [], "failures": [], "series": {}, "histograms": {},
            "latency_us": latency, "service_us": latency, "send_lag_us": {},
            "bodies_verified": 0, "connections": 1, "reconnects": 0, "retries": 0, "generator_cpu_s": 0.1,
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
                        self.utilisation.get()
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
