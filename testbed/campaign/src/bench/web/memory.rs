//! The memory that a guest takes for each idle connection, and for each file beside its pages.
//!
//! Each figure is the growth from a first batch to a larger one, since the first fills the room that
//! the kernel's slabs and the server's heap had to spare.

use std::time::Duration;

use agent::Call;
use agent::requests::HoldConnections;
use agent::spec::GuestSetup;
use agent::spec::counters::{Counter, Readings};
use agent::spec::server::Server;
use fileset::{Catalog, Fetch};
use machines::Outline;
use trial::environment::{FREEBSD, SYSTEM};
use trial::{Benchmark, Measurement, Result, metrics};

use super::Workload;
use super::client::Client;
use crate::bench::{Bench, Needs, Subject};

/// The first batch of files fills a server's cache of descriptors too.
const FILES: [usize; 2] = [1000, 3000];
const CONNECTIONS: [usize; 2] = [500, 2000];
const STEPS: usize = 4;
const PAGE_BYTES: u64 = 4096;
const HUGE_PAGE_KIB: f64 = 2048.0;

pub(super) struct MemoryUse<'a> {
    pub(super) workload: &'a Workload,
    pub(super) server: &'a Server,
}

impl Bench for MemoryUse<'_> {
    fn benchmark(&self) -> Benchmark {
        self.workload.benchmark("web", self.server, ("rates", "memory".into()))
    }

    fn only_counts(&self) -> bool {
        true
    }

    fn needs(&self, _cache_bytes: u64) -> Needs {
        self.workload.needs(self.server, false)
    }

    fn typical_time(&self, outline: &Outline) -> Result<Duration> {
        Ok(2 * outline.typical_start)
    }

    /// A figure is absent if the server cannot hold so much.
    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        subject.trial(|machine, measurement| {
            let client = &Client::of_new_server(self.workload, self.server, machine, measurement)?;
            let mut set =
                |metric, kib: Option<f64>| measurement.set(metric, kib.unwrap_or(f64::NAN));
            set(&metrics::FILE_MEMORY, per_file(&self.workload.catalog, client)?);
            set(&metrics::CONNECTION_MEMORY, per_connection(client)?);
            Ok(())
        })
    }
}

/// Adds these figures to a count's. They take a boot of their own, since a count leaves the slabs full of holes.
pub(super) fn add(
    workload: &Workload,
    server: &Server,
    subject: &Subject,
    measurement: &mut Measurement,
) -> Result<()> {
    let is_freebsd = measurement.environment.get(SYSTEM).is_some_and(|name| name == FREEBSD);
    let outline = subject.outline();
    // A small guest would reclaim meanwhile.
    let is_large = outline.host_memory_bytes >= GuestSetup::FULL_SIZE_CACHE.0;
    if !is_freebsd && outline.isolated_cpus.is_some() && is_large {
        let mut own = MemoryUse { workload, server }.measure(subject)?.metrics;
        own.retain(|_, metric| metric.headline);
        measurement.metrics.extend(own);
    }
    Ok(())
}

fn per_file(catalog: &Catalog, client: &Client) -> Result<Option<f64>> {
    // The last byte of a large file brings in one page, as a small file does.
    let fetch = |(file, &size): (u32, &u64)| match size {
        0 => None,
        1..=PAGE_BYTES => Some(Fetch { file, offset: 0, length: size }),
        _ => Some(Fetch { file, offset: size - 1, length: 1 }),
    };
    let fetches = Vec::from_iter((0..).zip(catalog.sizes()).filter_map(fetch).take(FILES[1]));
    if fetches.len() < FILES[1] {
        return Ok(None);
    }
    let mut sent = 0;
    growth(FILES, client, |count| {
        client.send(&fetches[std::mem::replace(&mut sent, count)..count]).map(|_| true)
    })
}

fn per_connection(client: &Client) -> Result<Option<f64>> {
    if client.load.http2 || client.load.url.starts_with("https") {
        return Ok(None);
    }
    let (generator, address) = (&client.machine.generator, client.started.address);
    let hold = |count| Ok(generator.call(HoldConnections { address, count })? == count);
    growth(CONNECTIONS, client, hold)
}

/// The KiB for each one from the first count to the second. `reach` brings their number to a count, and tells whether it could.
fn growth(
    [first, last]: [usize; 2],
    client: &Client,
    mut reach: impl FnMut(usize) -> Result<bool>,
) -> Result<Option<f64>> {
    let (mut readings, step) = (Readings::default(), (last - first) / STEPS);
    for count in (first..=last).step_by(step) {
        if !reach(count)? {
            return Ok(None);
        }
        readings.0.extend(client.read_counters()?.0);
    }
    let is_undisturbed = readings.growth(Counter::EvictedPages) == Some(0.0);
    let kib: Option<Vec<f64>> =
        readings.0.iter().map(|reading| reading.get(&Counter::OverheadKib).copied()).collect();
    Ok(kib.filter(|_| is_undisturbed).map(|levels| usual_step(&levels) / step as f64))
}

/// The mean step between these levels, without any in which a heap got a huge page, or the kernel freed as much.
fn usual_step(levels_kib: &[f64]) -> f64 {
    let mut steps = Vec::from_iter(levels_kib.windows(2).map(|pair| pair[1] - pair[0]));
    steps.sort_by(f64::total_cmp);
    let middle = steps[(steps.len() - 1) / 2];
    steps.retain(|step| (step - middle).abs() < HUGE_PAGE_KIB / 2.0);
    steps.iter().sum::<f64>() / steps.len() as f64
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_huge_page_is_no_part_of_the_growth() {
        assert_eq!(super::usual_step(&[0.0, 900.0, 2000.0, 3000.0, 4000.0]), 1000.0);
        assert_eq!(super::usual_step(&[0.0, 900.0, 2000.0, 5048.0, 6048.0]), 1000.0);
        assert_eq!(super::usual_step(&[0.0, -1700.0, -800.0, 300.0, 1300.0]), 1000.0);
    }
}
