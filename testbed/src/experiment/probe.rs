//! The experiment that `coldserve probe` stands for.

use std::path::{Path, PathBuf};

use toml::{Table, Value};
use trial::units::Size;
use trial::{Error, Result};

use super::Experiment;
use crate::bench::Probe;

/// The memory of a guest whose cache does not matter.
const ROOMY_GUEST: &str = "384MiB";

/// The cache probe needs a file set of this many times the cache.
const FILES_PER_CACHE: u64 = 5;

/// A guest to probe, in place of this machine's own kernel.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProbeGuest {
    pub kernel: String,
    pub append: Option<String>,
    /// Settings in the guest, each as `PATH=VALUE`.
    pub set: Vec<String>,
    /// Kernels to probe after `kernel`, each in a guest like its own.
    pub more_kernels: Vec<String>,
    pub modules: Option<String>,
    pub filesystem: Option<String>,
}

/// How a probe is run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProbeOptions {
    pub guest: Option<ProbeGuest>,
    pub repeats: u32,
    /// These two are for the cache probe. Scenarios, by name or by file, take the place of all else.
    pub scenarios: Vec<PathBuf>,
    pub cache: Option<Size>,
}

impl ProbeGuest {
    pub(super) fn add_to(&self, target: &mut Table) -> Result<()> {
        let tunable = |setting: &String| {
            let pair = setting.split_once('=').map(|(path, value)| (path.to_owned(), value.into()));
            pair.ok_or_else(|| {
                Error::input(format!(
                    "{setting:?} is not a setting; write it like vm.swappiness=10"
                ))
            })
        };
        let kernels = [std::slice::from_ref(&self.kernel), &self.more_kernels].concat();
        target.insert("kernel".into(), kernels.into());
        let keys = [
            ("append", &self.append),
            ("modules", &self.modules),
            ("filesystem", &self.filesystem),
        ];
        target.extend(
            keys.into_iter()
                .filter_map(|(key, value)| Some((key.into(), Value::from(value.clone()?)))),
        );
        target
            .insert("set".into(), self.set.iter().map(tunable).collect::<Result<Table>>()?.into());
        Ok(())
    }
}

impl Probe {
    /// This probe alone, with a target that suits it.
    pub fn experiment(self, guest: Option<&ProbeGuest>, repeats: u32) -> Result<Experiment> {
        self.experiment_with(&ProbeOptions {
            guest: guest.cloned(),
            repeats,
            ..ProbeOptions::default()
        })
    }

    pub fn experiment_with(self, options: &ProbeOptions) -> Result<Experiment> {
        let ProbeOptions { guest, repeats, scenarios, cache } = options;
        let sizes = self.bench().usual_sizes();
        if sizes.cache.is_none() && (cache.is_some() || !scenarios.is_empty()) {
            return Err(Error::input(
                "only `probe cache` has scenarios and a cache; leave those options out",
            ));
        }
        let file_set =
            sizes.file_set.0.max(cache.map_or(0, |cache| cache.0.saturating_mul(FILES_PER_CACHE)));
        let cache = cache.or(sizes.cache).map(|cache| cache.to_string());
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
        let work = if scenarios.is_empty() {
            format!("fileset.size = \"{}\"\nprobes = [\"{self}\"]", Size(file_set))
        } else {
            let names = scenarios.iter().map(|name| name.to_string_lossy().into_owned());
            format!("scenarios = {}", Value::from(names.collect::<Vec<_>>()))
        };
        let text = format!("name = \"probe-{self}\"\nrepeats = {repeats}\n{work}\n");
        let targets = Table::from_iter([("target".to_owned(), vec![target].into())]);
        Experiment::from_text(Path::new("the probe's experiment"), &format!("{text}\n{targets}"))
    }
}
