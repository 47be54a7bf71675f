//! Probes as trials.

mod cache;
mod ops;
mod scenario;
mod side_by_side;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use trial::units::Size;
use trial::{Benchmark, Facts, Measurement, Result};

pub(crate) use scenario::ScenarioBench;
pub(crate) use side_by_side::Catalogue;

use super::{Bench, Subject};
use crate::agent::requests::Confined;
use crate::agent::{Call, Request};
use crate::spec::Place;
use crate::target::Host;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Probe {
    Cache,
    Ops,
}

/// A probe is a benchmark that can also run without an experiment file.
pub(crate) trait ProbeBench: Bench {
    fn usual_sizes(&self) -> UsualSizes;
}

/// The sizes with which `coldserve probe` runs a probe.
pub(crate) struct UsualSizes {
    pub(crate) file_set: Size,
    /// The limit on the cache, if the probe is about the cache.
    pub(crate) cache: Option<Size>,
}

impl Probe {
    pub(crate) fn bench(self) -> Box<dyn ProbeBench> {
        match self {
            Self::Cache => Box::new(cache::CacheBench::whole()),
            Self::Ops => Box::new(ops::OpsBench),
        }
    }

    pub(crate) fn bench_without_catalogue(self) -> Box<dyn ProbeBench> {
        match self {
            Self::Cache => Box::new(cache::CacheBench::without_catalogue()),
            other => other.bench(),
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
    host: &dyn Host,
    measurement: &mut Measurement,
) -> Result<()> {
    let agent = host.server_agent();
    let found = subject
        .outline()
        .hooks
        .around(&*agent, None, measurement, || agent.call(Confined { place, request }))?;
    measurement.absorb(found);
    Ok(())
}
