//! Requests to probe the kernel.

use fileset::FileSet;
use probes::{CacheProbe, Gauges, MappingsProbe, Scenario};
use serde_json::Value;
use trial::{Measurement, Result};

use super::Service;
use crate::client::{Agent, Peer};
use crate::process::agent_command;
use crate::protocol::requests::*;
use crate::spec::Place;
use crate::sys;

/// The agent comes first, since a control group can be removed only when it is empty.
pub(super) struct ConfinedAgent {
    pub(super) agent: Agent,
    _group: sys::Group,
}

impl Service {
    pub(super) fn pass_on(
        &self,
        Confined { place, request }: Confined<AnyRequest>,
    ) -> Result<Value> {
        self.start_confined(&place)?.agent.answer(request, Scenario::LONGEST, None)
    }

    pub(super) fn start_confined(&self, place: &Place) -> Result<ConfinedAgent> {
        let group = self.hierarchy.create_counting(place.limits, &place.folder)?;
        let mut command = agent_command()?;
        sys::confine(&mut command, group.procs_files()?, &place.cpus);
        Ok(ConfinedAgent { agent: Agent::spawn(command, self.stop)?, _group: group })
    }

    pub(super) fn probe_ops(&self, ProbeOps { folder, counts }: ProbeOps) -> Result<Measurement> {
        sys::pin(&sys::split_cpus()?.subject[..1])?;
        probes::probe_ops(sys::available_bytes().unwrap_or(u64::MAX), &folder, counts, self.stop)
    }

    pub(super) fn probe_mappings(
        &self,
        ProbeMappings { folder, cache_bytes }: ProbeMappings,
    ) -> Result<Measurement> {
        let (files, gauges) = (&FileSet::open(&folder)?, &sys::Gauges::new(&folder));
        MappingsProbe { files, cache_bytes, gauges, stop: self.stop }.run()
    }

    pub(super) fn probe_cache(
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
