//! The cache probe: real servers for the paper's three faults, and then the built-in scenarios.

use std::time::Duration;

use probes::{CacheProbe, FINDINGS, Scenario};
use trial::units::Size;
use trial::{Benchmark, Measurement, Result, State, Status};

use super::{Probe, ProbeBench, UsualSizes, ask, scenario};
use crate::agent::requests::ProbeCache;
use crate::bench::{Bench, Needs, Subject};
use crate::spec::Equipment;
use crate::target::{Outline, USUAL_CACHE};

/// Its costs are no headline metrics: the trials of format 1 lack them, and a comparison with those
/// must still be possible. A new finding fails a comparison all the same.
pub(super) struct CacheBench {
    scenarios: Vec<&'static Scenario>,
}

impl CacheBench {
    pub(super) fn whole() -> Self {
        Self { scenarios: Scenario::catalogue().iter().collect() }
    }

    pub(super) fn without_catalogue() -> Self {
        Self { scenarios: Vec::new() }
    }

    fn scenarios_for(&self, trial: &Measurement) -> Vec<&'static Scenario> {
        self.scenarios
            .iter()
            .copied()
            .filter(|scenario| scenario.is_for(&trial.environment))
            .collect()
    }
}

impl ProbeBench for CacheBench {
    fn usual_sizes(&self) -> UsualSizes {
        UsualSizes { file_set: Size(256 << 20), cache: Some(USUAL_CACHE) }
    }
}

impl Bench for CacheBench {
    fn benchmark(&self) -> Benchmark {
        Probe::Cache.benchmark()
    }

    /// A built-in scenario that a large cache takes beyond its limits is left unassessed, so that
    /// the rest can run.
    fn needs(&self, cache_bytes: u64) -> Needs {
        Needs {
            equipment: Equipment::for_scenarios(),
            least_cache_bytes: CacheProbe::LEAST_CACHE_BYTES,
            files: CacheProbe::file_needs(cache_bytes).into(),
            ..Needs::default()
        }
    }

    fn typical_time(&self, outline: &Outline) -> Result<Duration> {
        Ok(outline.typical_start + scenario::TYPICAL_TIME * (1 + self.scenarios.len() as u32))
    }

    fn seeking(&self, code: &str) -> Option<Box<dyn Bench>> {
        Some(Box::new(Self { scenarios: vec![Scenario::built_in(code)?] }))
    }

    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        let mut measurement = subject.trial(|host, measurement| {
            subject.next.boot_during(|| {
                let place = host.place().clone();
                let cache_bytes = subject.outline().cache_bytes;
                let request = ProbeCache { folder: place.folder.clone(), cache_bytes };
                ask(request, place, subject, host, measurement)
            })?;
            for scenario in self.scenarios_for(measurement) {
                // The scenario for one of the paper's faults gives its C program, or a longer try.
                let is_clear = measurement.state_of(scenario.code()) == Some(State::Clear);
                if measurement.status == Status::Ok && !is_clear {
                    scenario::run(scenario, host, measurement)?;
                }
            }
            Ok(())
        })?;
        for scenario in self.scenarios_for(&measurement) {
            scenario::account_for(scenario, &mut measurement);
        }
        measurement.set_reproduce(|finding| {
            let alone = (!FINDINGS.contains(&&*finding.code)).then_some(&*finding.code);
            scenario::command(subject, alone)
        });
        Ok(measurement)
    }
}
