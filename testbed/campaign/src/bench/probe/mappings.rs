use std::time::Duration;

use agent::requests::ProbeMappings;
use agent::spec::Equipment;
use machines::Outline;
use probes::MappingsProbe;
use trial::{Benchmark, Measurement, Result};

use super::{Probe, ask};
use crate::bench::{Bench, Needs, Subject};

/// An emulated guest takes about this long for each 256 MiB of its cache.
const TYPICAL_TIME: Duration = Duration::from_secs(8);

pub(super) struct MappingsBench;

impl Bench for MappingsBench {
    fn benchmark(&self) -> Benchmark {
        Probe::Mappings.benchmark()
    }

    fn only_counts(&self) -> bool {
        true
    }

    fn needs(&self, cache_bytes: u64) -> Needs {
        Needs {
            equipment: Equipment { agent: true, ..Equipment::default() },
            least_cache_bytes: MappingsProbe::LEAST_CACHE_BYTES,
            files: vec![MappingsProbe::file_need(cache_bytes)],
            ..Needs::default()
        }
    }

    fn typical_time(&self, outline: &Outline) -> Result<Duration> {
        Ok(outline.typical_start
            + TYPICAL_TIME.mul_f64(outline.cache_bytes as f64 / f64::from(256 << 20)))
    }

    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        subject.trial(|machine, measurement| {
            let (place, cache_bytes) = (machine.place.clone(), subject.outline().cache_bytes);
            let request = ProbeMappings { folder: place.folder.clone(), cache_bytes };
            ask(request, place, subject, machine, measurement)
        })
    }
}
