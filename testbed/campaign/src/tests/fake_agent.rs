//! An agent that makes its replies up.

use std::sync::Arc;
use std::time::Duration;

use agent::requests::*;
use agent::spec::counters::{Counter, Reading, Readings};
use agent::{Peer, Request, Table};
use loadgen::{Load, Report};
use parking_lot::Mutex;
use probes::Outcome;
use serde_json::{Value, json};
use trial::{Breakdown, Facts, Finding, Measurement, Result, Warning, codes, metrics};

use super::fake::{Shared, System};
use super::fake_counts::Counting;
use super::fake_guest::Ledger;

/// The KiB a second that the server reads from disk.
const SERVER_READS: f64 = 10_000.0;

pub(super) struct FakeAgent {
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
            AnyRequest::EvictCache(request) => request.answer(|_| Ok(true)),
            AnyRequest::LimitCache(request) => request.answer(|_| Ok(true)),
            AnyRequest::ProbeMappings(request) => {
                request.answer(|_| Ok(self.ledger.lock().mappings()))
            }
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
    /// `boot` is its machine's number in the lab.
    pub(super) fn new(
        system: System,
        boot: u64,
        shared: Arc<Shared>,
        ledger: Arc<Mutex<Ledger>>,
    ) -> Self {
        Self {
            counting: Counting { quirks: system.quirks.clone(), boot },
            system,
            shared,
            ledger,
            takes_readings: Mutex::default(),
            loads: Mutex::default(),
            reopens: Mutex::default(),
            utilisation: Mutex::default(),
        }
    }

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
