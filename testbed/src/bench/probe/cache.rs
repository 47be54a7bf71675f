use std::time::Duration;

use probes::CacheProbe;
use trial::units::Size;
use trial::{Benchmark, Measurement, Result};

use super::{Probe, ProbeBench, UsualSizes, ask};
use crate::agent::requests::ProbeCache;
use crate::bench::{Bench, Needs, Subject};
use crate::spec::Equipment;
use crate::target::Outline;

pub(super) struct CacheBench;

impl ProbeBench for CacheBench {
    fn usual_sizes(&self) -> UsualSizes {
        UsualSizes { file_set: Size(256 << 20), cache: Some(Size(48 << 20)) }
    }
}

impl Bench for CacheBench {
    fn benchmark(&self) -> Benchmark {
        Probe::Cache.benchmark()
    }

    fn needs(&self, cache_bytes: u64) -> Needs {
        Needs {
            equipment: Equipment { agent: true, ..Equipment::default() },
            least_cache_bytes: CacheProbe::LEAST_CACHE_BYTES,
            files: CacheProbe::file_needs(cache_bytes).into(),
        }
    }

    fn typical_time(&self, outline: &Outline) -> Result<Duration> {
        Ok(outline.typical_start + Duration::from_secs(10))
    }

    fn looks_for(&self, code: &str) -> bool {
        probes::FINDINGS.contains(&code)
    }

    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        let mut measurement = subject.trial(|host, measurement| {
            let place = host.place().clone();
            let request = ProbeCache {
                folder: place.folder.clone(),
                cache_bytes: subject.outline().cache_bytes,
            };
            ask(request, place, subject, host, measurement)
        })?;
        let options = subject.target.identity().probe_options.iter().map(String::as_str);
        let command = shlex::try_join(["coldserve", "probe", "cache"].into_iter().chain(options));
        measurement.set_reproduce(|_| command.clone().unwrap_or_default());
        Ok(measurement)
    }
}
