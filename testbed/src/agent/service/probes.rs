//! Requests to probe the kernel.

use std::time::Duration;

use fileset::FileSet;
use probes::{CacheProbe, Gauges};
use serde_json::Value;
use trial::{Measurement, Result};

use super::Service;
use crate::agent::requests::*;
use crate::agent::{self, Agent, Peer};
use crate::spec::Place;
use crate::sys;

/// The agent comes first, since a control group can be removed only when it is empty.
pub(super) struct ConfinedAgent<'s> {
    pub(super) agent: Agent<'s>,
    _group: sys::Group,
}

impl<'s> Service<'s> {
    pub(crate) fn pass_on(
        &self,
        Confined { place, request }: Confined<AnyRequest>,
    ) -> Result<Value> {
        self.start_confined(&place)?.agent.answer(request, Duration::ZERO, None)
    }

    pub(super) fn start_confined(&self, place: &Place) -> Result<ConfinedAgent<'s>> {
        let group = self.hierarchy.create_counting(place.limits, &place.folder)?;
        let mut command = agent::command(&agent::own_program()?);
        sys::confine(&mut command, group.procs_files()?, &place.cpus);
        Ok(ConfinedAgent { agent: Agent::spawn(command, self.stop)?, _group: group })
    }

    pub(crate) fn probe_ops(&self, ProbeOps { folder }: ProbeOps) -> Result<Measurement> {
        sys::pin(&sys::split_cpus()?.subject[..1])?;
        probes::probe_ops_within(sys::available_bytes().unwrap_or(u64::MAX), &folder, self.stop)
    }

    pub(crate) fn probe_cache(
        &self,
        ProbeCache { folder, cache_bytes }: ProbeCache,
    ) -> Result<Measurement> {
        // Each scenario then says for itself what ZFS hides from it.
        if sys::hides_its_cache(&folder) {
            return Ok(Measurement::default());
        }
        let (files, gauges) = (&FileSet::open(&folder)?, &sys::Gauges::new(&folder));
        let disk_reads = || gauges.disk_reads();
        CacheProbe::new(files, cache_bytes, &disk_reads, self.stop).with_gauges(gauges).run()
    }
}
