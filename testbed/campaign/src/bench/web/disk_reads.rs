//! A web trial that counts disk reads: fixed requests in their order, flat out, with no throttle.

use std::time::{Duration, Instant};

use agent::spec::Disk;
use agent::spec::server::Server;
use fileset::Sequence;
use machines::Outline;
use trial::{Benchmark, Measurement, Result, Status};

use super::client::Client;
use super::kernel_tls::KernelTls;
use super::{Model, Workload, memory, writers};
use crate::bench::{Bench, Needs, Subject};

/// An emulated guest takes about so many seconds for a request, a byte that it sends, and one that it reads.
const TYPICAL_COSTS: [f64; 3] = [2e-4, 3e-9, 1.5e-8];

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
        let sequence = self.workload.sequence(outline.cache_bytes, 1)?;
        let [fewest, most] = self.workload.requests_in_a_count(outline.cache_bytes)?;
        let each = [1.0, sequence.mean_reply_bytes(), sequence.own_misses()[1]];
        let seconds: f64 = each.iter().zip(TYPICAL_COSTS).map(|(amount, cost)| amount * cost).sum();
        Ok(outline.typical_start + Duration::from_secs_f64(seconds * fewest.midpoint(most) as f64))
    }

    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        let (outline, server) = (subject.outline(), &self.workload.scaled(self.server));
        let sequence = &self.workload.sequence(outline.cache_bytes, subject.repeat)?;
        let mut measurement = subject.trial(|machine, measurement| {
            let client = &Client::of_new_server(self.workload, server, machine, measurement)?;
            let mut counted = Measurement::default();
            counted.environment.clone_from(&measurement.environment);
            let count = || self.count(client, sequence, outline.disk, &mut counted);
            let (agent, pid) = (&*client.machine.server, client.started.pid);
            let outcome = outline.hooks.around(agent, pid, measurement, count);
            measurement.absorb(counted);
            measurement.warnings.extend(self.workload.doubt_about_log());
            outcome
        })?;
        if measurement.status == Status::Ok && self.workload.settings.turnovers.is_none() {
            memory::add(self.workload, server, subject, &mut measurement)?;
        }
        Ok(measurement)
    }
}

impl DiskCount<'_> {
    fn count(
        &self,
        client: &Client,
        sequence: &Sequence,
        disk: Disk,
        measurement: &mut Measurement,
    ) -> Result<()> {
        let Self { workload, server } = *self;
        let (mut kernel_tls, start) =
            (KernelTls::watch(server, &*client.machine.server)?, Instant::now());
        let alone = client.count(sequence, workload.extent(), |fetches| {
            kernel_tls.check(&client.send(fetches)?).map(drop)
        })?;
        let Some(writes) = workload.settings.writers else {
            alone.record(sequence.typical_misses(), disk, false, measurement);
            return Ok(());
        };
        writers::Trial { workload, client, sequence, writes, disk }.run(
            &alone,
            start.elapsed(),
            measurement,
        )
    }
}
