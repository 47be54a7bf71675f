//! A web trial in a guest whose clock counts instructions: fixed requests, one after another.

use std::time::Duration;

use agent::Call;
use agent::requests::{
    CountLoad, EvictCache, FinishWriters, LimitCache, PrepareFill, PrepareLoad, PrepareWriters,
    SendLoad, ServerStats, StartWriters, Started,
};
use agent::spec::Writes;
use agent::spec::counters::Readings;
use agent::spec::server::Server;
use loadgen::{Load, Outcome, Report};
use machines::{Machine, Outline};
use probes::Profiler;
use trial::metrics::{self, Description};
use trial::{Benchmark, Measurement, Result};

use super::kernel_tls::KernelTls;
use super::passes::{FEWEST_REQUESTS, LONGEST_PASS, Passes};
use super::window::{aimed, read_counters, start_server};
use super::{Model, Workload, judge, pressure};
use crate::bench::{Bench, Needs, Subject};

/// With these, a function that grows by 1% of a request stands out from the noise in three trials.
const REQUEST_SAMPLES: u32 = 5000;
const CONNECTION_SAMPLES: u32 = 3000;
/// Writers write this much, in the proportions of their settings.
const WRITTEN_BYTES: u64 = 16 << 20;
/// In the end, a server's control group is left this much cache, and its writers write twice as much.
const FULL_GROUPS_CACHE: u64 = 16 << 20;
const TYPICAL_REQUEST_TIME: Duration = Duration::from_millis(2);

pub(super) struct InstructionCount<'a> {
    pub(super) workload: &'a Workload,
    pub(super) server: &'a Server,
}

impl Bench for InstructionCount<'_> {
    fn benchmark(&self) -> Benchmark {
        let mut benchmark =
            self.workload.benchmark("web", self.server, ("clock", "instructions".into()));
        if self.workload.settings.counts_disk_reads() {
            benchmark.parameters.insert("rates".into(), "count".into());
            benchmark.parameters.extend(self.workload.model.iter().flat_map(Model::parameters));
        }
        benchmark
    }

    fn needs(&self, _cache_bytes: u64) -> Needs {
        self.workload.needs(self.server, false)
    }

    fn typical_time(&self, outline: &Outline) -> Result<Duration> {
        let Passes { warmup, requests, .. } = Passes::new(self.workload, outline)?;
        let sent = warmup.count.unwrap_or(0) + 2 * requests.count.unwrap_or(0);
        Ok(2 * outline.typical_start + TYPICAL_REQUEST_TIME.mul_f64(sent as f64))
    }

    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        let passes = Passes::new(self.workload, subject.outline())?;
        subject.trial(|machine, measurement| {
            let provisions = self.workload.provisions(self.server, machine)?;
            let started = start_server(self.server, &provisions, machine, measurement)?;
            machine.host.make_room_for_server()?;
            let aim = |load: &Load| aimed(load, self.server, &provisions, started.address);
            // Profiles take most of the time of a count's own requests, and one set of them will do.
            let takes_profiles = passes.cold.is_none() || subject.repeat == 1;
            Sender {
                machine,
                started: &started,
                aim: &aim,
                workload: self.workload,
                takes_profiles,
            }
            .run(self.server, &passes, measurement)
        })
    }
}

/// Sends loads to a server that has started.
struct Sender<'a> {
    machine: &'a Machine,
    started: &'a Started,
    aim: &'a dyn Fn(&Load) -> Load,
    workload: &'a Workload,
    takes_profiles: bool,
}

/// What one load took.
struct Counted<'l> {
    load: &'l Load,
    report: Report,
    instructions: f64,
}

impl Counted<'_> {
    fn per_request(&self) -> f64 {
        self.instructions / self.report.requests[Outcome::Ok] as f64
    }
}

impl Sender<'_> {
    /// Connections come first, while memory is plentiful. Requests are profiled after they are
    /// counted, since sampling takes instructions and memory. What needs a full control group comes last.
    fn run(&self, server: &Server, passes: &Passes, measurement: &mut Measurement) -> Result<()> {
        let mut kernel_tls = KernelTls::watch(server, &*self.machine.server)?;
        let connections = passes.connections.as_ref();
        let connections =
            connections.map(|both| self.count_connections(both, passes.tries, measurement));
        let connections = connections.transpose()?.flatten();
        let requests = self.count_requests(passes, measurement)?;
        kernel_tls.check(&requests.report)?;
        let warnings = requests.report.warnings.iter().cloned();
        measurement
            .warnings
            .extend(warnings.filter(|warning| Report::ABOUT_REPLIES.contains(&&*warning.code)));

        let writers = self.workload.settings.writers;
        if let Some(each_request) = writers {
            self.machine.server.call(PrepareFill { server: self.started.server })?;
            self.machine.server.call(PrepareWriters { sizes: self.workload.fill_sizes() })?;
            self.count_writers(
                (each_request, WRITTEN_BYTES),
                &metrics::WRITE_INSTRUCTIONS,
                measurement,
            )?;
        }
        if self.takes_profiles {
            self.profile_requests(passes, &requests, connections, measurement)?;
        }
        if passes.cold.is_some() {
            self.count_evicted(&passes.requests, measurement)?;
        }
        let limit = LimitCache { server: self.started.server, bytes: FULL_GROUPS_CACHE };
        if let Some(each_request) = writers
            && self.machine.server.call(limit)?
        {
            let writes = (each_request, 2 * FULL_GROUPS_CACHE);
            self.count_writers(writes, &metrics::FULL_WRITE_INSTRUCTIONS, measurement)?;
        }
        if self.takes_profiles {
            self.machine.collect_profiles(measurement)?;
            split_by_mode(measurement);
        }
        Ok(())
    }

    fn profile_requests(
        &self,
        passes: &Passes,
        requests: &Counted,
        connections: Option<[Counted; 2]>,
        measurement: &Measurement,
    ) -> Result<()> {
        // A part of the requests could fall between two waves of reclaim, or have other sizes.
        let takes_all = passes.is_under_pressure || passes.cold.is_some();
        let least = if takes_all { requests.report.requests.scheduled } else { 0 };
        self.profile(metrics::REQUEST_INSTRUCTIONS.name(), requests, REQUEST_SAMPLES, least)?;
        let metric = &metrics::COLD_REQUEST_INSTRUCTIONS;
        if let Some((load, each)) = passes.cold.as_ref().zip(measurement.get(metric)) {
            let send = self.prepare(load)?;
            self.machine.profile(
                (metric.name(), each),
                each * least as f64,
                REQUEST_SAMPLES,
                || send().map(drop),
            )?;
        }
        if let Some([kept, fresh]) = connections {
            self.machine.host.release_memory()?;
            self.profile(metrics::CONNECTION_INSTRUCTIONS.name(), &fresh, CONNECTION_SAMPLES, 0)?;
            self.profile(metrics::SMALL_REQUEST_INSTRUCTIONS.name(), &kept, CONNECTION_SAMPLES, 0)?;
        }
        Ok(())
    }

    /// Counts requests whose files the kernel has just evicted, and remembers. It needs a control group.
    fn count_evicted(&self, load: &Load, measurement: &mut Measurement) -> Result<()> {
        let evict = || self.machine.server.call(EvictCache { server: self.started.server });
        if !evict()? {
            return Ok(());
        }
        let (counted, metric) = (self.count(load)?, &metrics::REFAULT_INSTRUCTIONS);
        measurement.set(metric, counted.per_request());
        if self.takes_profiles && evict()? {
            let (each, send) = ((metric.name(), counted.per_request()), self.prepare(load)?);
            self.machine
                .profile(each, counted.instructions, CONNECTION_SAMPLES, || send().map(drop))?;
        }
        Ok(())
    }

    /// Counts the writing of so many bytes, with their writeback, and then profiles as much again.
    fn count_writers(
        &self,
        (each_request, bytes): (Writes, u64),
        metric: &Description,
        measurement: &mut Measurement,
    ) -> Result<()> {
        let writes = each_request.times(bytes.div_ceil(each_request.total()));
        let write = || {
            self.machine.server.call(StartWriters { writes, syncs: true })?;
            self.machine.server.call_watching(FinishWriters {}, LONGEST_PASS.0, None).map(drop)
        };
        let ((), instructions) = self.machine.count(write)?;
        let each = instructions / mebibytes(writes);
        measurement.set(metric, each);
        match self.takes_profiles {
            true => {
                self.machine.profile((metric.name(), each), instructions, CONNECTION_SAMPLES, write)
            }
            false => Ok(()),
        }
    }

    /// It gives `None` for a server that keeps no connection open, whose requests include theirs.
    fn count_connections<'l>(
        &self,
        [kept, fresh]: &'l [Load; 2],
        tries: usize,
        measurement: &mut Measurement,
    ) -> Result<Option<[Counted<'l>; 2]>> {
        self.count(kept)?;
        let (kept, fresh) = (self.median(kept, tries)?, self.median(fresh, tries)?);
        let more = fresh.report.connections.saturating_sub(kept.report.connections);
        Ok((more > fresh.report.requests.scheduled / 2).then(|| {
            let each = (fresh.instructions - kept.instructions) / more as f64;
            measurement.set(&metrics::CONNECTION_INSTRUCTIONS, each);
            measurement.set(&metrics::SMALL_REQUEST_INSTRUCTIONS, kept.per_request());
            [kept, fresh]
        }))
    }

    fn count_requests<'l>(
        &self,
        passes: &'l Passes,
        measurement: &mut Measurement,
    ) -> Result<Counted<'l>> {
        let Passes { warmup, requests, is_under_pressure, cold, tries, .. } = passes;
        if warmup.count != Some(0) {
            let first = self.count(warmup)?;
            if cold.is_some() {
                measurement.set(&metrics::COLD_REQUEST_INSTRUCTIONS, first.per_request());
            }
            if !is_under_pressure {
                // A page's second use moves it to another list, and a server fills its own caches.
                let mut rehearsal = requests.clone();
                rehearsal.count = requests
                    .count
                    .map(|count| if cold.is_some() { count } else { count.div_ceil(4) });
                self.count(&rehearsal)?;
            }
        }
        measurement.set(&metrics::WARMUP_REQUESTS, warmup.count.unwrap_or(0) as f64);
        self.machine.await_idle(measurement)?;

        let reading = || read_counters(self.machine, self.started.server);
        let (before, counted, after) = (reading()?, self.median(requests, *tries)?, reading()?);
        measurement.set(&metrics::REQUEST_INSTRUCTIONS, counted.per_request());
        if *is_under_pressure {
            let readings = Readings([before.0, after.0].concat());
            pressure::judge(&readings, measurement);
            let read = pressure::read_kib(&readings).map_or(f64::NAN, |kib| 1024.0 * kib);
            let served = counted.report.body_bytes as f64;
            measurement.set(&metrics::DISK_BYTES_PER_BYTE_SERVED, read / served);
        }
        Ok(counted)
    }

    /// Sends a counted load again, for as many requests as the samples take, and at least `least`.
    fn profile(&self, metric: &str, counted: &Counted, samples: u32, least: u64) -> Result<()> {
        let (mut load, each) = (counted.load.clone(), counted.per_request());
        let needed = (u64::from(samples) * Profiler::LEAST_PERIOD) as f64 / each;
        let count = (needed as u64).max(least).max(FEWEST_REQUESTS);
        load.count = Some(count);
        let send = self.prepare(&load)?;
        self.machine.profile((metric, each), each * count as f64, samples, || send().map(drop))
    }

    fn median<'l>(&self, load: &'l Load, tries: usize) -> Result<Counted<'l>> {
        let mut all = (0..tries).map(|_| self.count(load)).collect::<Result<Vec<_>>>()?;
        all.sort_by(|a, b| a.instructions.total_cmp(&b.instructions));
        Ok(all.swap_remove(tries / 2))
    }

    fn count<'l>(&self, load: &'l Load) -> Result<Counted<'l>> {
        let (report, instructions) = self.machine.count(self.prepare(load)?)?;
        Ok(Counted { load, report, instructions })
    }

    /// Returns what sends the load.
    fn prepare(&self, load: &Load) -> Result<impl FnOnce() -> Result<Report>> {
        let Machine { server: agent, generator, .. } = self.machine;
        let load = generator.call(PrepareLoad { load: (self.aim)(load).into() })?;
        Ok(move || {
            let report = match self.machine.has_generator_inside() {
                true => generator.call_watching(CountLoad { load }, LONGEST_PASS.0, None)?,
                false => {
                    generator.call_watching(SendLoad { load }, LONGEST_PASS.0, Some(&**agent))?
                }
            };
            judge::require_success(&report).or_else(|failure| {
                // If the server died, that is the cause to tell.
                agent.call(ServerStats { server: self.started.server }).and(Err(failure))
            })?;
            Ok(report)
        })
    }
}

fn mebibytes(writes: Writes) -> f64 {
    writes.total() as f64 / f64::from(1 << 20)
}

/// Parts each count into the server's own code and the kernel's, as the profiles have it.
fn split_by_mode(measurement: &mut Measurement) {
    let small = measurement.profiles.get(metrics::SMALL_REQUEST_INSTRUCTIONS.name());
    let baseline = small.map(|profile| profile.user_instructions());
    let mut split =
        |whole: &Description, less: Option<f64>, [kernel, server]: [&Description; 2]| {
            let own = measurement.profiles.get(whole.name())?.user_instructions() - less?;
            measurement.set(kernel, measurement.get(whole)? - own);
            measurement.set(server, own);
            Some(())
        };
    let of_requests =
        [&metrics::REQUEST_KERNEL_INSTRUCTIONS, &metrics::REQUEST_SERVER_INSTRUCTIONS];
    split(&metrics::REQUEST_INSTRUCTIONS, Some(0.0), of_requests);
    let of_connections =
        [&metrics::CONNECTION_KERNEL_INSTRUCTIONS, &metrics::CONNECTION_SERVER_INSTRUCTIONS];
    split(&metrics::CONNECTION_INSTRUCTIONS, baseline, of_connections);
}
