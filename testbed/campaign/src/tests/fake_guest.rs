//! What a made-up guest counts for fixed requests: disk reads, instructions, memory and virtual time.

use std::time::Duration;

use agent::spec::counters::{Counter, Reading, Readings};
use agent::spec::{Crossed, Crossing, Traffic};
use loadgen::{Load, requested_files};
use serde::Deserialize;
use trial::{Measurement, metrics};

/// Each is a factor on what a sound kernel takes.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Costs {
    pub(super) reads: f64,
    pub(super) read_bytes: f64,
    /// Of the reads, while something is written.
    beside_writers: f64,
    pub(super) instructions: f64,
    connection_instructions: f64,
    connection_memory: f64,
    download: f64,
    /// Of the downloads that lose a segment.
    recovery: f64,
    /// Of what a mapping with `MADV_RANDOM` reads.
    random_lookups: f64,
    has_link: bool,
}

impl Default for Costs {
    fn default() -> Self {
        Self {
            reads: 1.0,
            read_bytes: 1.0,
            beside_writers: 1.0,
            instructions: 1.0,
            connection_instructions: 1.0,
            connection_memory: 1.0,
            download: 1.0,
            recovery: 1.0,
            random_lookups: 1.0,
            has_link: true,
        }
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) costs: Costs,
    pub(super) instructions: f64,
    reads: f64,
    read_kib: f64,
    written_kib: f64,
    requests: f64,
    pub(super) idle_connections: usize,
}

impl Ledger {
    pub(super) fn of(costs: Costs) -> Self {
        Self { costs, ..Self::default() }
    }

    /// Returns the connections that it took. Only large replies are read from disk.
    pub(super) fn serve(&mut self, load: &Load) -> u64 {
        let (Costs { reads, read_bytes, beside_writers, .. }, mut kib) = (self.costs, 0.0);
        let count = load.count.unwrap();
        requested_files(load, |fetch| {
            kib += fetch.map(|fetch| fetch.length).filter(|&bytes| bytes > 4096).unwrap_or(0)
                as f64
                / 1024.0;
            true
        })
        .unwrap();
        self.reads +=
            kib / 64.0 * reads * if self.written_kib > 0.0 { beside_writers } else { 1.0 };
        self.read_kib += kib * read_bytes;
        self.requests += count as f64;
        let connections = load.requests_per_connection.map_or(1, |each| count / u64::from(each));
        self.instructions += 5e4 * self.costs.instructions * count as f64;
        self.instructions += 1e5 * self.costs.connection_instructions * connections as f64;
        connections
    }

    pub(super) fn write(&mut self, bytes: u64) {
        self.written_kib += bytes as f64 / 1024.0;
        self.instructions += 3.0 * bytes as f64;
    }

    pub(super) fn mappings(&self) -> Measurement {
        let (mut measurement, metric) = (Measurement::default(), metrics::LOOKUP_READ_KIB);
        for (advice, kib) in [("plain", 128.0), ("random", 16.0 * self.costs.random_lookups)] {
            measurement.record(&format!("{}/{advice}", metric.name()), metric.with_value(kib));
        }
        measurement.set(&metrics::SCAN_READS, 8.0);
        measurement
    }

    pub(super) fn reading(&self) -> Readings {
        let memory =
            2.0 * self.requests + 4.0 * self.costs.connection_memory * self.idle_connections as f64;
        Readings(vec![Reading::from([
            (Counter::DiskReads, self.reads),
            (Counter::DiskReadKib, self.read_kib),
            (Counter::BlocksIn, self.read_kib),
            (Counter::EvictedPages, self.read_kib / 4.0),
            (Counter::PageBytes, 4096.0),
            (Counter::DiskWrites, self.written_kib / 512.0),
            (Counter::DiskWrittenKib, self.written_kib),
            (Counter::DirtiedKib, self.written_kib),
            (Counter::OverheadKib, memory),
        ])])
    }

    pub(super) fn cross(
        &self,
        Crossing { network, traffic, .. }: &Crossing,
    ) -> Result<Crossed, String> {
        let (count, factor) = match traffic {
            Traffic::Requests { load, .. } if network.loss.is_some() => {
                (load.count.unwrap(), self.costs.recovery)
            }
            Traffic::Requests { load, .. } => (load.count.unwrap(), self.costs.download),
            Traffic::Bulk(_) => (1, 1.0),
        };
        let times = vec![[Duration::from_millis(500).mul_f64(factor); 2]; count as usize];
        self.costs
            .has_link
            .then(|| Crossed { times, ..Crossed::default() })
            .ok_or("CONFIG_TUN".into())
    }
}
