//! Experiment files.

mod guest;
mod load;
mod repeats;
mod shorthand;
mod source;
mod target;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use fileset::{Preset, Recipe};
use serde::Deserialize;
use serde_json::Value;
use server_variants::Variant;
use trial::units::Size;
use trial::{Error, Result};

pub(crate) use load::{LoadSettings, Rates};
use repeats::Repeats;
use source::Source;

use crate::Probe;
use crate::cache::Digest;

pub(crate) use guest::FileSystem;
pub(crate) use target::{Disk, Hooks, Kind, Limits, TargetSettings};

const BUILT_IN: &str = include_str!("built-in.toml");

/// An experiment that has been read and found sound.
#[derive(Clone, Debug)]
pub struct Experiment {
    pub(crate) name: String,
    pub(crate) text: String,
    path: PathBuf,
    /// The built-in experiment makes do where a limit cannot be set. A user's file does not.
    pub(crate) is_built_in: bool,
    pub(crate) settings: Settings,
}

#[derive(Clone, Debug, Deserialize, serde::Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    name: Option<String>,
    #[serde(default = "default_repeats", deserialize_with = "shorthand::deserialize")]
    pub(crate) repeats: Repeats,
    #[serde(default = "default_seed")]
    pub(crate) seed: u64,
    fileset: FileSetSettings,
    #[serde(default)]
    pub(crate) load: LoadSettings,
    #[serde(default)]
    pub(crate) probes: Vec<Probe>,
    #[serde(default)]
    pub(crate) trace: bool,
    #[serde(rename = "server", default)]
    pub(crate) servers: Vec<Variant>,
    #[serde(rename = "target", default = "one_default")]
    pub(crate) targets: Vec<TargetSettings>,
}

#[derive(Clone, Debug, Deserialize, serde::Serialize)]
#[serde(deny_unknown_fields)]
struct FileSetSettings {
    #[serde(default)]
    preset: Preset,
    size: Size,
}

fn default_repeats() -> Repeats {
    Repeats::exactly(5)
}

fn default_seed() -> u64 {
    1
}

fn one_default<T: Default>() -> Vec<T> {
    vec![T::default()]
}

impl Experiment {
    pub fn built_in() -> Result<Self> {
        Ok(Self { is_built_in: true, ..Self::from_text(Path::new("built-in.toml"), BUILT_IN)? })
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(Source::read(path)?)
    }

    pub(crate) fn from_text(name: &Path, text: &str) -> Result<Self> {
        Self::parse(Source::new(name, text))
    }

    fn parse(source: Source) -> Result<Self> {
        let mut settings: Settings = source.deserialize()?;
        if settings.servers.is_empty() && settings.probes.is_empty() {
            settings.servers = one_default();
        }
        settings.check(&source)?;
        let stem = source.path.file_stem().unwrap_or_default().to_string_lossy();
        let name = settings.name.clone().unwrap_or(stem.into_owned());
        Ok(Self { name, text: source.text, path: source.path, is_built_in: false, settings })
    }

    /// Where relative paths are looked for: beside the file, then in the current folder.
    pub(crate) fn bases(&self) -> [&Path; 2] {
        let here = Path::new(".");
        [self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(here), here]
    }

    /// Equal for experiments that differ only in comments, layout and the spelling of units.
    pub(crate) fn identity(&self) -> String {
        let mut canonical = serde_json::to_value(&self.settings).unwrap_or_default();
        drop_unset(&mut canonical);
        Digest::default().add(canonical.to_string()).key()
    }
}

/// So that a key which a later version adds does not keep an old run from being resumed.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        Value::Object(table) => {
            table.retain(|_, value| !value.is_null());
            table.values_mut().for_each(drop_unset);
        }
        _ => {}
    }
}

impl Settings {
    pub(crate) fn recipe(&self) -> Recipe {
        Recipe::new(self.fileset.preset, self.fileset.size, self.seed)
    }

    fn check(&self, source: &Source) -> Result<()> {
        let refuse = |path: &[&str], rule: &str| Err(source.locate(path, &Error::input(rule)));
        if self
            .name
            .as_ref()
            .is_some_and(|name| name.trim().is_empty() || name.contains(char::is_control))
        {
            return refuse(&["name"], "the name must be one line of text");
        }
        self.repeats.check().map_err(|error| source.locate(&["repeats"], &error))?;
        if self.targets.is_empty() {
            return refuse(&["target"], "give at least one [[target]]");
        }
        if (1..self.probes.len()).any(|index| self.probes[..index].contains(&self.probes[index])) {
            return refuse(&["probes"], "a probe is listed twice; use `repeats` to repeat it");
        }
        self.recipe().check().map_err(|error| source.locate(&["fileset"], &error))?;
        if let Some(sessions) = self.load.sessions {
            sessions.check().map_err(|error| source.locate(&["load", "sessions"], &error))?;
        }
        self.load.check().map_err(|error| source.locate(&["load"], &error))?;

        for (index, server) in self.servers.iter().enumerate() {
            let path = ["server", &index.to_string()];
            server.check().map_err(|error| source.locate(&path, &error))?;
            if self.servers[..index]
                .iter()
                .any(|earlier| earlier.parameters() == server.parameters())
            {
                return refuse(
                    &path,
                    "this server is the same as an earlier one; change or remove it",
                );
            }
        }
        for (index, target) in self.targets.iter().enumerate() {
            let path = ["target", &index.to_string()];
            target.check().map_err(|error| source.locate(&path, &error))?;
            if target.label.is_some()
                && self.targets[..index].iter().any(|earlier| earlier.label == target.label)
            {
                return refuse(&path, "an earlier target has this label; choose another");
            }
        }
        Ok(())
    }
}
