//! Web trials: a server under load, at one rate or in a search for its highest.

mod capacity;
mod client;
mod disk_reads;
mod instructions;
mod judge;
mod kernel_tls;
mod ladder;
mod large_files;
mod memory;
mod names;
mod network;
mod passes;
mod pressure;
mod rates;
mod recovery;
mod sequences;
mod settings;
mod stretches;
mod window;
mod workload;
mod writers;
mod writes;

use std::net::SocketAddr;
use std::time::Duration;

use agent::Call;
use agent::requests::CheckServer;
use agent::spec::server::{Provisions, Server};
use agent::spec::{Equipment, Isolation, Program};
use fileset::Random;
use loadgen::{Load, Search};
use machines::{Machine, Outline, Start, Target};
use server_variants::Tls;
use tls::Identity;
use trial::units::Rate;
use trial::{Benchmark, Error, Measurement, Result, Status, Warning, codes, metrics};

pub(crate) use capacity::{Demand, two_figures};
pub(crate) use rates::Rates;
pub(crate) use sequences::Model;
pub use settings::LoadSettings;
pub(crate) use workload::{SHUFFLE_BRANCH, Workload};

use super::{Bench, Needs, Subject};
use disk_reads::DiskCount;
use instructions::InstructionCount;
use memory::MemoryUse;
use network::DistantClients;
use window::WebTrial;
use workload::FLAT_OUT_BRANCH;

const TRIES_IN_A_SEARCH: u32 = 12;

impl Workload {
    /// The benchmarks of one round, once the rates are known.
    pub(crate) fn benches(&self, rates: &[Rate]) -> Vec<Box<dyn Bench + '_>> {
        if let Some(network) = self.settings.network {
            let trial = |server| Box::new(DistantClients { workload: self, server, network }) as _;
            return self.servers.iter().map(trial).collect();
        } else if self.counts_instructions {
            let count = |server| Box::new(InstructionCount { workload: self, server }) as _;
            return self.servers.iter().map(count).collect();
        } else if self.measures_memory() {
            let trial = |server| Box::new(MemoryUse { workload: self, server }) as _;
            return self.servers.iter().map(trial).collect();
        } else if self.settings.counts_disk_reads() {
            let count = |server| Box::new(DiskCount { workload: self, server }) as _;
            return self.servers.iter().map(count).collect();
        }
        let mut benches: Vec<Box<dyn Bench>> = Vec::new();
        if self.settings.rates == Rates::Search {
            benches.extend(
                self.servers
                    .iter()
                    .map(|server| Box::new(RateSearch { workload: self, server }) as _),
            );
        }
        for traced in [false, true].into_iter().filter(|&traced| !traced || self.traces) {
            for server in &self.servers {
                benches.extend(
                    rates.iter().map(|&rate| {
                        Box::new(AtRate { workload: self, server, rate, traced }) as _
                    }),
                );
            }
        }
        benches
    }

    fn trial(
        &self,
        subject: &Subject,
        server: &Server,
        load: &Load,
        traced: bool,
    ) -> Result<Measurement> {
        let (outline, threads) = (subject.outline(), self.settings.threads);
        let warmup = self.warmup(outline.cache_bytes)?;
        let (warmup, fill) = (&warmup, self.fill(load));
        let flat_out = self.settings.flat_out.filter(|_| load.rate.is_some()).map(|length| {
            // The window's own requests would find its files cached.
            let mut load = self.flat_out_for(length);
            load.seed = Random::new(load.seed).bits(FLAT_OUT_BRANCH);
            load.playlist.take_if(|list| list.variety().is_none());
            load
        });
        let flat_out = flat_out.as_ref();
        let mut measurement = subject.trial(|machine, measurement| {
            let (provisions, fill) = (&self.provisions(server, machine)?, fill.as_ref());
            WebTrial {
                server,
                provisions,
                warmup,
                load,
                flat_out,
                fill,
                threads,
                traced,
                outline,
                subject,
            }
            .run(machine, measurement)
        })?;
        measurement.warnings.extend(load.rate.and_then(|rate| self.doubt_about_replay(rate)));
        Ok(measurement)
    }

    /// Readies the host for the server, and returns what that is to be given.
    fn provisions(&self, server: &Server, machine: &mut Machine) -> Result<Provisions> {
        if server.kit().is_some() {
            let own = match server.preflight().and_then(|preflight| preflight.site.listener) {
                Some(SocketAddr::V4(own)) if !own.ip().is_unspecified() => Some(*own.ip()),
                _ => None,
            };
            machine.welcome_server(own)?;
        }
        if server.kit().is_some()
            && self.load.changes_files()
            && machine.place.isolation == Isolation::None
        {
            return Err(Error::input(
                "without a sandbox, this load would change the file set; use a Linux target that has one",
            ));
        }
        let make =
            || Identity::make(&[machine.place.address.to_string(), self.load.server_name()?]);
        let identity = (!server.tls().is_off()).then(make).transpose()?;
        Ok(Provisions {
            identity,
            room_to_write: self.room_to_write(server),
            changes_files: self.load.changes_files(),
        })
    }

    /// Fails before any trial for a configuration that its server rejects on this target, and for
    /// kernel TLS on a machine that lacks it. What a guest's kernel lacks is left to the trials.
    pub(crate) fn check_servers(&self, target: &dyn Target) -> Result<()> {
        let checked = machines::measure(target, Start::Counting, |machine, _| {
            self.servers.iter().filter(|server| server.is_worth_checking()).try_for_each(|server| {
                let (provisions, place) =
                    (self.provisions(server, machine)?, machine.place.clone());
                machine.server.call(CheckServer { server: server.clone(), place, provisions })
            })
        });
        checked.map(drop)
    }

    fn needs(&self, server: &Server, traced: bool) -> Needs {
        let (room_to_write, kernel_tls) = (self.room_to_write(server), server.tls() == Tls::Kernel);
        let equipment = Equipment {
            programs: server.programs().into_iter().map(Program::named).collect(),
            agent: traced || matches!(server, Server::Own(_)) || room_to_write > 0 || kernel_tls,
            files: server.preflight().iter().flat_map(|seen| seen.system_files.clone()).collect(),
            writable_disk: server.preflight().is_some_and(|seen| !seen.logs.is_empty()),
            room_to_write,
            kernel_tls,
            link: self.settings.network.is_some(),
            ..Equipment::default()
        };
        Needs { equipment, ..Needs::default() }
    }

    /// A guess at the length of one trial at one rate.
    pub(crate) fn typical_time(&self, outline: &Outline) -> Result<Duration> {
        let warmup_requests = self.warmup(outline.cache_bytes)?.count.unwrap_or(0);
        Ok(outline.typical_start
            + Duration::from_secs_f64(warmup_requests as f64 / outline.typical_peak_rps)
            + self.load.duration.map_or(Duration::ZERO, |span| span.0)
            + self.settings.flat_out.map_or(Duration::ZERO, |span| span.0)
            + self.load.timeout.0 / 2)
    }
}

struct AtRate<'a> {
    workload: &'a Workload,
    server: &'a Server,
    rate: Rate,
    traced: bool,
}

impl Bench for AtRate<'_> {
    fn benchmark(&self) -> Benchmark {
        // A trace has no throughput, so it is no point of a sweep.
        let (kind, key) = if self.traced { ("trace", "offered") } else { ("web", Benchmark::RATE) };
        self.workload.benchmark(kind, self.server, (key, self.rate.to_string()))
    }

    fn needs(&self, _cache_bytes: u64) -> Needs {
        self.workload.needs(self.server, self.traced)
    }

    fn typical_time(&self, outline: &Outline) -> Result<Duration> {
        self.workload.typical_time(outline)
    }

    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        let Self { workload, server, rate, traced } = *self;
        let mut measurement = workload.trial(subject, server, &workload.measured(rate), traced)?;
        let requirements = workload.settings.requirements().iter().filter(|_| !traced);
        let missed: Vec<_> = requirements.filter_map(|bound| bound.check(&measurement)).collect();
        measurement.warnings.extend(missed);
        Ok(measurement)
    }
}

/// Finds the highest rate that meets the requirements.
struct RateSearch<'a> {
    workload: &'a Workload,
    server: &'a Server,
}

impl Bench for RateSearch<'_> {
    fn benchmark(&self) -> Benchmark {
        let target: Vec<_> =
            self.workload.settings.requirements().iter().map(ToString::to_string).collect();
        self.workload.benchmark("search", self.server, ("require", target.join(",")))
    }

    fn needs(&self, _cache_bytes: u64) -> Needs {
        self.workload.needs(self.server, false)
    }

    fn typical_time(&self, outline: &Outline) -> Result<Duration> {
        Ok(self.workload.typical_time(outline)? * TRIES_IN_A_SEARCH)
    }

    /// Each try starts from the known state. The result is that of the highest rate that passed.
    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        let Self { workload, server } = *self;
        let requirements = Search::target(workload.settings.requirements())?;
        let (mut last, mut broken) = (Measurement::default(), None);
        let found = Search::run(Search::FIRST, &requirements, |rate| {
            last = workload.trial(subject, server, &workload.measured(rate), false)?;
            if last.status == Status::Failed {
                broken.get_or_insert_with(|| last.clone());
            }
            Ok(last.clone())
        })?;
        // A server that died or sent wrong bytes did not merely miss the target.
        if let Some(measurement) = broken {
            return Ok(measurement);
        }
        let Some((rate, mut measurement)) = found.highest else {
            if last.status == Status::Ok {
                last.fail("no rate met the requirements");
            }
            return Ok(last);
        };
        measurement.metrics.values_mut().for_each(|metric| metric.headline = false);
        measurement.set(&metrics::HIGHEST_RATE, rate.0);
        if found.is_lower_bound {
            let message = format!(
                "the trials above {rate} requests a second were invalid, so the server may do more"
            );
            measurement.warn(Warning::invalidating(
                codes::SEARCH_CUT_SHORT,
                message,
                "run at such a rate to see why",
            ));
        }
        Ok(measurement)
    }
}
