//! A web trial that counts disk reads: fixed requests in their order, flat out, with no throttle.

use std::time::Duration;

use agent::Call;
use agent::requests::{PrepareLoad, SendLoad, ServerStats, Started};
use agent::spec::counters::Readings;
use agent::spec::server::Server;
use fileset::{Fetch, Sequence};
use loadgen::{Load, Playlist, Report};
use machines::{Machine, Outline};
use trial::units::Span;
use trial::{Benchmark, Measurement, Result};

use super::kernel_tls::KernelTls;
use super::stretches::{FEWEST_STRETCHES, Stretches};
use super::window::{aimed, read_counters, start_server};
use super::{Model, Workload, judge};
use crate::bench::{Bench, Needs, Subject};

/// One connection keeps the requests in their order. On it, so many go out together, which spares an
/// emulated guest most of its packets and interrupts.
const BURST: u32 = 1000;
/// A burst gets this long, and more for its bytes, at a rate that the busiest host exceeds.
const LEAST_TIMEOUT: Duration = Duration::from_secs(120);
const SLOWEST_BYTES_PER_S: f64 = 5e6;
const TYPICAL_REQUESTS_PER_S: f64 = 10_000.0;

pub(super) struct DiskCount<'a> {
    pub(super) workload: &'a Workload,
    pub(super) server: &'a Server,
}

impl Bench for DiskCount<'_> {
    fn benchmark(&self) -> Benchmark {
        let mut benchmark = self.workload.benchmark("web", self.server, ("rates", "count".into()));
        benchmark.parameters.extend(self.workload.model.iter().flat_map(Model::parameters));
        benchmark
    }

    fn only_counts(&self) -> bool {
        true
    }

    fn needs(&self, _cache_bytes: u64) -> Needs {
        self.workload.needs(self.server, false)
    }

    fn typical_time(&self, outline: &Outline) -> Result<Duration> {
        let [fewest, most] = self.workload.requests_in_a_count(outline.cache_bytes)?;
        let turnovers =
            FEWEST_STRETCHES.midpoint(Sequence::STRETCHES) / Sequence::STRETCHES_IN_A_TURNOVER;
        let seconds = fewest.midpoint(most) as f64 / TYPICAL_REQUESTS_PER_S
            + turnovers as f64 * outline.cache_bytes as f64 / outline.typical_bytes_per_s;
        Ok(outline.typical_start + Duration::from_secs_f64(seconds))
    }

    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        let Self { workload, .. } = self;
        let (outline, server) = (subject.outline(), &workload.scaled(self.server));
        let sequence = workload.sequence(outline.cache_bytes, subject.repeat)?;
        subject.trial(|machine, measurement| {
            let provisions = workload.provisions(server, machine)?;
            let started = start_server(server, &provisions, machine, measurement)?;
            machine.host.make_room_for_server()?;
            let load = aimed(&workload.load.flat_out(1), server, &provisions, started.address);
            let mut kernel_tls = KernelTls::watch(server, &*machine.server)?;
            let stretches =
                outline.hooks.around(&*machine.server, started.pid, measurement, || {
                    let mut stretches = Stretches::new(read_counters(machine, &started)?);
                    for (fetches, model) in sequence.stretches() {
                        let (report, readings) = send(fetches, &load, machine, &started)?;
                        kernel_tls.check(&report)?;
                        stretches.add(model, readings)?;
                        if stretches.have_settled() {
                            break;
                        }
                    }
                    Ok(stretches)
                })?;
            stretches.record(sequence.typical_misses(), outline.disk, measurement);
            measurement.warnings.extend(workload.doubt_about_log());
            Ok(())
        })
    }
}

/// It also gives the counters after the last reply.
fn send(
    fetches: Vec<Fetch>,
    load: &Load,
    machine: &Machine,
    started: &Started,
) -> Result<(Report, Readings)> {
    let Machine { server: agent, generator, .. } = machine;
    let bursts = fetches
        .chunks(BURST as usize)
        .map(|burst| burst.iter().map(|fetch| fetch.length).sum::<u64>());
    let timeout = LEAST_TIMEOUT
        + Duration::from_secs_f64(bursts.max().unwrap_or(0) as f64 / SLOWEST_BYTES_PER_S);
    let longest = timeout * fetches.len().div_ceil(BURST as usize) as u32;
    let mut load = load.clone();
    (load.count, load.duration, load.timeout) = (Some(fetches.len() as u64), None, Span(timeout));
    (load.playlist, load.pipeline, load.fail_fast) =
        (Some(Playlist::of_fetches(fetches)), BURST, true);
    let load = generator.call(PrepareLoad { load: load.into() })?;
    let report = generator.call_watching(SendLoad { load }, longest, Some(&**agent))?;
    // If the server died, that is the cause to tell.
    agent.call(ServerStats { server: started.server })?;
    judge::require_success(&report)?;
    Ok((report, read_counters(machine, started)?))
}
