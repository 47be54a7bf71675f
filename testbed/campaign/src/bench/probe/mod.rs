//! Probes as trials.

mod cache;
mod mappings;
mod ops;
mod scenario;

use agent::requests::Confined;
use agent::spec::Place;
use agent::{Call, Request};
use machines::Machine;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use trial::{Benchmark, Facts, Measurement, Result};

pub(crate) use cache::CacheBench;
pub(crate) use scenario::ScenarioBench;

use super::{Bench, Subject};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Probe {
    Cache,
    Mappings,
    Ops,
}

impl Probe {
    /// `has_catalogue` tells whether the cache probe goes on from its servers to the built-in scenarios.
    pub(crate) fn bench(self, has_catalogue: bool) -> Box<dyn Bench> {
        match self {
            Self::Cache if has_catalogue => Box::new(CacheBench::whole(true)),
            Self::Cache => Box::new(CacheBench { has_servers: true, scenarios: Vec::new() }),
            Self::Mappings => Box::new(mappings::MappingsBench),
            Self::Ops => Box::new(ops::OpsBench),
        }
    }

    fn benchmark(self) -> Benchmark {
        Benchmark::new(
            format!("probe/{self}"),
            Facts::from([("kind".into(), format!("probe-{self}"))]),
        )
    }
}

/// Has a fresh agent at `place` answer a probe's request, and adds what it measured.
fn ask(
    request: impl Request<Reply = Measurement>,
    place: Place,
    subject: &Subject,
    machine: &Machine,
    measurement: &mut Measurement,
) -> Result<()> {
    let agent = machine.server.clone();
    let found = subject
        .outline()
        .hooks
        .around(&*agent, None, measurement, || agent.call(Confined { place, request }))?;
    measurement.absorb(found);
    Ok(())
}
