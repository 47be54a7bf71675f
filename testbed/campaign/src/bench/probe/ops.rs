use std::time::Duration;

use agent::requests::ProbeOps;
use agent::spec::{Equipment, Limits, Place};
use machines::Outline;
use trial::{Benchmark, Measurement, Result, emulation};

use super::{Probe, ask};
use crate::bench::{Bench, Needs, Subject};

pub(super) struct OpsBench;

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
        subject.trial(|machine, measurement| {
            // This probe needs 100 MiB, and is not about the page cache.
            machine.host.release_memory()?;
            let place = Place { limits: Limits::default(), ..machine.place.clone() };
            let (folder, counts) = (place.folder.clone(), subject.outline().counts_instructions);
            ask(ProbeOps { folder, counts }, place, subject, machine, measurement)?;
            if !counts && emulation::is_emulated(&measurement.environment) {
                emulation::doubt_times(measurement);
            }
            Ok(())
        })
    }
}
