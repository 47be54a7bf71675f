use std::time::Duration;

use trial::units::Size;
use trial::{Benchmark, Measurement, Result, emulation};

use super::{Probe, ProbeBench, UsualSizes, ask};
use crate::agent::requests::ProbeOps;
use crate::bench::{Bench, Needs, Subject};
use crate::spec::{Equipment, Limits, Place};
use crate::target::Outline;

pub(super) struct OpsBench;

impl ProbeBench for OpsBench {
    fn usual_sizes(&self) -> UsualSizes {
        UsualSizes { file_set: Size(5 << 20), cache: None }
    }
}

impl Bench for OpsBench {
    fn benchmark(&self) -> Benchmark {
        Probe::Ops.benchmark()
    }

    fn needs(&self, _cache_bytes: u64) -> Needs {
        Needs { equipment: Equipment { agent: true, ..Equipment::default() }, ..Needs::default() }
    }

    fn typical_time(&self, outline: &Outline) -> Result<Duration> {
        Ok(outline.typical_start + Duration::from_secs(10))
    }

    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        subject.trial(|host, measurement| {
            // This probe needs 100 MiB, and is not about the page cache.
            host.release_memory()?;
            let place = Place { limits: Limits::default(), ..host.place().clone() };
            ask(ProbeOps { folder: place.folder.clone() }, place, subject, host, measurement)?;
            if emulation::is_emulated(&measurement.environment) {
                emulation::doubt_times(measurement);
            }
            Ok(())
        })
    }
}
