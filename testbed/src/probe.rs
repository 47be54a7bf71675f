//! Probes as trials, and the experiment that `coldserve probe` stands for.

use std::path::Path;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use toml::{Table, Value};
use trial::{Benchmark, Error, Facts, Measurement, Result};

use crate::Experiment;
use crate::agent::{Call, Request};
use crate::target::{Host, Identity, Outline};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Probe {
    Cache,
    Ops,
}

/// A guest to probe, in place of this machine's own kernel.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProbeGuest {
    pub kernel: String,
    pub append: Option<String>,
    /// Each as `PATH=VALUE`.
    pub set: Vec<String>,
}

impl Probe {
    pub(crate) fn benchmark(self) -> Benchmark {
        Benchmark::new(
            format!("probe/{self}"),
            Facts::from([("kind".into(), format!("probe-{self}"))]),
        )
    }

    pub(crate) fn measure(
        self,
        host: &mut dyn Host,
        outline: &Outline,
        measurement: &mut Measurement,
    ) -> Result<()> {
        let mut place = host.place().clone();
        if self == Self::Ops {
            // It needs 100 MiB, and is not about the page cache.
            place.limits = Default::default();
        }
        let probe = Request::Probe {
            probe: self,
            folder: place.folder.clone(),
            cache_bytes: outline.cache_bytes,
        };
        let agent = host.server_agent();
        let found = outline.hooks.around(&*agent, measurement, || {
            agent.call(Request::Confined { place, request: probe.into() })
        })?;
        measurement.absorb(found);
        Ok(())
    }

    pub(crate) fn say_how_to_reproduce(self, target: &Identity, measurement: &mut Measurement) {
        let options = shlex::try_join(target.probe_options.iter().map(String::as_str));
        let command = format!("coldserve probe {self} {}", options.unwrap_or_default());
        for finding in measurement.warnings.iter_mut().filter(|found| found.is_finding()) {
            finding.reproduce = Some(command.trim_end().to_owned());
        }
    }

    /// This probe alone, with a target that suits it.
    pub fn experiment(self, guest: Option<&ProbeGuest>, repeats: u32) -> Result<Experiment> {
        let mut target = Table::new();
        let mut set = |key: &str, value: Value| target.insert(key.into(), value);
        set("kind", if guest.is_some() { "vm" } else { "local" }.into());
        match (self, guest) {
            (Self::Cache, None) => set("memory", "48MiB".into()),
            (Self::Cache, Some(_)) => set("cache", "48MiB".into()),
            (Self::Ops, Some(_)) => set("memory", "384MiB".into()),
            (Self::Ops, None) => None,
        };
        if let Some(guest) = guest {
            let tunable = |setting: &String| {
                let pair =
                    setting.split_once('=').map(|(path, value)| (path.to_owned(), value.into()));
                pair.ok_or_else(|| {
                    Error::input(format!(
                        "{setting:?} is not a setting; write it like vm.swappiness=10"
                    ))
                })
            };
            set("kernel", guest.kernel.as_str().into());
            guest.append.as_deref().map(|arguments| set("append", arguments.into()));
            set("set", guest.set.iter().map(tunable).collect::<Result<Table>>()?.into());
        }
        let size = if self == Self::Cache { "256MiB" } else { "5MiB" };
        let text = format!(
            "name = \"probe-{self}\"\nrepeats = {repeats}\nfileset.size = \"{size}\"\nprobes = [\"{self}\"]\n"
        );
        let targets = Table::from_iter([("target".to_owned(), vec![target].into())]);
        Experiment::from_text(Path::new("the probe's experiment"), &format!("{text}\n{targets}"))
    }
}
