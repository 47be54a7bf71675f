//! The cache probe: real servers for the paper's three faults, and then the built-in scenarios.

use std::time::Duration;

use agent::requests::ProbeCache;
use agent::spec::Equipment;
use machines::Outline;
use probes::{CacheProbe, Counting, FINDINGS, Outcome, Scenario};
use trial::{Benchmark, Facts, Measurement, Result, State, Status};

use super::{Probe, ask, scenario};
use crate::bench::{Bench, Needs, Subject};

/// About the longest that one of its scenarios takes, with a boot.
const LONGEST_SCENARIO: Duration = Duration::from_secs(15);

/// Its costs are no headline metrics, since a new finding fails a comparison without them.
pub(crate) struct CacheBench {
    /// The servers need files of certain sizes. Without those, there are only the scenarios.
    pub(super) has_servers: bool,
    pub(super) scenarios: Vec<&'static Scenario>,
}

impl CacheBench {
    pub(crate) fn whole(has_servers: bool) -> Self {
        Self { has_servers, scenarios: Scenario::catalogue().iter().collect() }
    }

    /// Whether it could get through a scenario in that time. Those that it has no time for are left unassessed.
    pub(crate) fn fits_in(time: Duration) -> bool {
        time > LONGEST_SCENARIO
    }

    fn scenarios_for(&self, trial: &Measurement) -> Vec<&'static Scenario> {
        self.scenarios
            .iter()
            .copied()
            .filter(|scenario| scenario.is_for(&trial.environment))
            .collect()
    }
}

impl Bench for CacheBench {
    fn benchmark(&self) -> Benchmark {
        match self.has_servers {
            true => Probe::Cache.benchmark(),
            false => Benchmark::new(
                "probe/scenarios",
                [("kind".into(), "probe-scenarios".into())].into(),
            ),
        }
    }

    fn only_counts(&self) -> bool {
        true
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
        Some(Box::new(Self {
            has_servers: self.has_servers,
            scenarios: vec![Scenario::built_in(code)?],
        }))
    }

    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        let mut measurement = subject.trial(|machine, measurement| {
            if self.has_servers {
                let (place, cache_bytes) = (machine.place.clone(), subject.outline().cache_bytes);
                let request = ProbeCache { folder: place.folder.clone(), cache_bytes };
                ask(request, place, subject, machine, measurement)?;
            }
            for scenario in self.scenarios_for(measurement) {
                // The scenario for one of the paper's faults gives its C program, or a longer try.
                let is_clear = measurement.state_of(scenario.code()) == Some(State::Clear);
                if measurement.status == Status::Ok && !is_clear {
                    let reply = match Self::fits_in((subject.time_left)()) {
                        true => {
                            scenario::ask(scenario, machine, subject.counting(Counting::Totals))?
                        }
                        false => (Outcome::not_run("the time ran out"), Facts::new()),
                    };
                    scenario::record(scenario, reply, measurement);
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
