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
pub struct ProbeGuest {
    pub kernel: String,
    pub append: Option<String>,
    /// Settings in the guest, each as `PATH=VALUE`.
    pub set: Vec<String>,
    /// Kernels to probe after `kernel`, each in a guest like its own.
    pub more_kernels: Vec<String>,
    pub modules: Option<String>,
    pub filesystem: Option<String>,
    /// FreeBSD images, each for a guest of its own. With any, `kernel` may be empty.
    pub images: Vec<String>,
}

/// How a probe is run.
#[derive(Clone, Debug, Default)]
pub struct ProbeOptions {
    pub guest: Option<ProbeGuest>,
    pub repeats: u32,
    /// These two are for the cache probe. Scenarios, by name or by file, take the place of all else.
    pub scenarios: Vec<PathBuf>,
    pub cache: Option<Size>,
}

impl ProbeGuest {
    /// A table for the kernels, or one for each if they are `apart`, and one for each image. Each
    /// starts from `common`.
    pub(super) fn targets(&self, common: &Table, apart: bool) -> Result<Vec<Table>> {
        let tunable = |setting: &String| {
            let pair = setting.split_once('=').map(|(path, value)| (path.to_owned(), value.into()));
            pair.ok_or_else(|| {
                Error::input(format!(
                    "{setting:?} is not a setting; write it like vm.swappiness=10"
                ))
            })
        };
        let set: Table = self.set.iter().map(tunable).collect::<Result<_>>()?;
        let text =
            |key: &str, value: &Option<String>| Some((key.to_owned(), Value::from(value.clone()?)));
        let table = |own: &mut dyn Iterator<Item = (String, Value)>| {
            let mut table = common.clone();
            table.extend(own.chain(text("filesystem", &self.filesystem)));
            table.insert("set".into(), set.clone().into());
            table
        };
        let first =
            Some(&self.kernel).filter(|kernel| !kernel.is_empty() || self.images.is_empty());
        let kernels: Vec<_> = first.into_iter().chain(&self.more_kernels).cloned().collect();
        let of_kernels = kernels.chunks(if apart { 1 } else { usize::MAX }).map(|kernels| {
            let own = [
                Some(("kernel".into(), kernels.to_vec().into())),
                text("append", &self.append),
                text("modules", &self.modules),
            ];
            table(&mut own.into_iter().flatten())
        });
        let of_images = self
            .images
            .iter()
            .map(|image| table(&mut [("image".into(), image.as_str().into())].into_iter()));
        Ok(of_kernels.chain(of_images).collect())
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
        let common: Table = keys.map(|(key, value)| (key.into(), value.into())).collect();
        let targets = guest
            .as_ref()
            .map_or(Ok(vec![common.clone()]), |guest| guest.targets(&common, false))?;
        let work = if scenarios.is_empty() {
            format!("fileset.size = \"{}\"\nprobes = [\"{self}\"]", Size(file_set))
        } else {
            let names = scenarios.iter().map(|name| name.to_string_lossy().into_owned());
            format!("scenarios = {}", Value::from(names.collect::<Vec<_>>()))
        };
        let text = format!("name = \"probe-{self}\"\nrepeats = {repeats}\n{work}\n");
        let targets = Table::from_iter([("target".to_owned(), targets.into())]);
        Experiment::from_text(Path::new("the probe's experiment"), &format!("{text}\n{targets}"))
    }
}
