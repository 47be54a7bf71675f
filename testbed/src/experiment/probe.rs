//! The experiment that `coldserve probe` stands for.

use std::path::Path;

use toml::{Table, Value};
use trial::{Error, Result};

use super::Experiment;
use crate::bench::Probe;

/// The memory of a guest whose cache does not matter.
const ROOMY_GUEST: &str = "384MiB";

/// A guest to probe, in place of this machine's own kernel.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProbeGuest {
    pub kernel: String,
    pub append: Option<String>,
    /// Settings in the guest, each as `PATH=VALUE`.
    pub set: Vec<String>,
}

impl ProbeGuest {
    fn add_to(&self, target: &mut Table) -> Result<()> {
        let tunable = |setting: &String| {
            let pair = setting.split_once('=').map(|(path, value)| (path.to_owned(), value.into()));
            pair.ok_or_else(|| {
                Error::input(format!(
                    "{setting:?} is not a setting; write it like vm.swappiness=10"
                ))
            })
        };
        target.insert("kernel".into(), self.kernel.as_str().into());
        target.extend(
            self.append.as_deref().map(|arguments| ("append".into(), Value::from(arguments))),
        );
        target
            .insert("set".into(), self.set.iter().map(tunable).collect::<Result<Table>>()?.into());
        Ok(())
    }
}

impl Probe {
    /// This probe alone, with a target that suits it.
    pub fn experiment(self, guest: Option<&ProbeGuest>, repeats: u32) -> Result<Experiment> {
        let sizes = self.bench().usual_sizes();
        let cache = sizes.cache.map(|cache| cache.to_string());
        let (kind, limit) = match (guest, cache) {
            (None, cache) => ("local", cache.map(|cache| ("memory", cache))),
            (Some(_), Some(cache)) => ("vm", Some(("cache", cache))),
            (Some(_), None) => ("vm", Some(("memory", ROOMY_GUEST.into()))),
        };
        let keys = [("kind", kind.to_owned())].into_iter().chain(limit);
        let mut target: Table = keys.map(|(key, value)| (key.into(), value.into())).collect();
        if let Some(guest) = guest {
            guest.add_to(&mut target)?;
        }
        let text = format!(
            "name = \"probe-{self}\"\nrepeats = {repeats}\nfileset.size = \"{}\"\nprobes = [\"{self}\"]\n",
            sizes.file_set
        );
        let targets = Table::from_iter([("target".to_owned(), vec![target].into())]);
        Experiment::from_text(Path::new("the probe's experiment"), &format!("{text}\n{targets}"))
    }
}
