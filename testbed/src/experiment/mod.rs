//! Experiment files.

mod guest;
mod kernel;
mod limits;
mod load;
mod repeats;
mod server;
mod shorthand;
mod source;
mod target;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fileset::{Catalog, Design};
use loadgen::Load;
use serde::Deserialize;
use serde_json::Value;
use server_variants::Variant;
use trial::{Error, Result};

pub(crate) use load::{LoadSettings, Rates};
pub(crate) use repeats::Repeats;
use server::ServerTable;
use source::Source;

use crate::Probe;
use crate::cache::Digest;
use crate::command::CommandBenchmark;
use crate::server::Server;

pub(crate) use guest::FileSystem;
pub(crate) use kernel::{GitTable, KernelChoice};
pub(crate) use limits::{Disk, Limits};
pub(crate) use target::{AgentChoice, Hooks, Kind, Launcher, TargetSettings};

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
    pub(crate) catalog: Catalog,
    /// The measured load, but for its server and its rate.
    pub(crate) load: Load,
}

#[derive(Clone, Debug, Deserialize, serde::Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    name: Option<String>,
    #[serde(default = "default_repeats", deserialize_with = "shorthand::deserialize")]
    pub(crate) repeats: Repeats,
    #[serde(default = "default_seed")]
    pub(crate) seed: u64,
    #[serde(default)]
    fileset: Design,
    #[serde(default)]
    pub(crate) load: LoadSettings,
    #[serde(default)]
    pub(crate) probes: Vec<Probe>,
    #[serde(default)]
    pub(crate) trace: bool,
    #[serde(rename = "server", default, skip_serializing)]
    server_tables: Vec<ServerTable>,
    /// What those tables stand for.
    #[serde(skip_deserializing)]
    pub(crate) servers: Vec<Server>,
    #[serde(rename = "command", default)]
    pub(crate) commands: Vec<CommandBenchmark>,
    #[serde(rename = "target", default = "one_default")]
    pub(crate) targets: Vec<TargetSettings>,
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
        settings.servers = settings.expand_servers(&source)?;
        settings.check(&source)?;
        let (catalog, load) = settings.resolve(&source)?;
        let stem = source.path.file_stem().unwrap_or_default().to_string_lossy();
        let name = settings.name.clone().unwrap_or(stem.into_owned());
        Ok(Self {
            name,
            text: source.text,
            path: source.path,
            is_built_in: false,
            settings,
            catalog,
            load,
        })
    }

    pub(crate) fn bases(&self) -> [&Path; 2] {
        bases(&self.path)
    }

    /// Under a work folder.
    pub(crate) fn file_set_folder(&self) -> String {
        let recipe = self.catalog.recipe();
        let kind = recipe.preset().map_or("own".into(), |preset| preset.to_string());
        format!("filesets/{kind}-{}", Digest::of(recipe))
    }

    /// A file that the experiment names.
    pub(crate) fn find(&self, path: &Path) -> Option<PathBuf> {
        find(&self.path, path)
    }

    /// Equal for experiments that differ only in comments, layout and the spelling of units.
    pub(crate) fn identity(&self) -> String {
        let mut canonical = serde_json::to_value(&self.settings).unwrap_or_default();
        drop_unset(&mut canonical);
        let Load { fileset, playlist, body, .. } = &self.load;
        Digest::of(&(canonical, fileset, playlist, body))
    }
}

/// Where relative paths are looked for: beside the file, then in the current folder.
fn bases(file: &Path) -> [&Path; 2] {
    let here = Path::new(".");
    [file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(here), here]
}

fn find(file: &Path, named: &Path) -> Option<PathBuf> {
    bases(file).iter().map(|base| base.join(named)).find(|path| path.exists())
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
    fn expand_servers(&self, source: &Source) -> Result<Vec<Server>> {
        let (mut servers, mut seen) = (Vec::new(), BTreeSet::new());
        for (index, table) in self.server_tables.iter().enumerate() {
            let locate = |error| source.locate(&["server", &index.to_string()], &error);
            for server in table.servers().map_err(locate)? {
                if !seen.insert(server.parameters()) {
                    return Err(locate(Error::input(
                        "this server is the same as an earlier one; change or remove it",
                    )));
                }
                servers.push(server);
            }
        }
        let has_no_work = servers.is_empty() && self.probes.is_empty() && self.commands.is_empty();
        servers.extend(has_no_work.then(|| Server::Own(Variant::default())));
        Ok(servers)
    }

    /// Reads the files that the settings name.
    fn resolve(&mut self, source: &Source) -> Result<(Catalog, Load)> {
        let find = |path: &mut Option<PathBuf>| {
            *path = path.take().map(|named| find(&source.path, &named).unwrap_or(named));
        };
        let (mut design, mut load) = (self.fileset.clone(), self.load.clone());
        [&mut design.table, &mut design.log].into_iter().for_each(find);
        [&mut load.urls, &mut load.wlog, &mut load.wsesslog, &mut load.body_file]
            .into_iter()
            .for_each(find);
        if self.servers.is_empty()
            && !self.probes.contains(&Probe::Cache)
            && design == Design::default()
        {
            // No one asked for files, and a guest needs a disk.
            design.size = Some(trial::units::Size(1));
        }
        let catalog = design.recipe(self.seed).and_then(|recipe| Catalog::new(&recipe));
        let catalog = catalog.map_err(|error| source.locate(&["fileset"], &error))?;
        let measured = load.resolve(&design, catalog.recipe().clone());
        self.load.rates = load.rates;
        Ok((catalog, measured.map_err(|error| source.locate(&["load"], &error))?))
    }

    fn check_work_suits(&self, target: &TargetSettings) -> Result<()> {
        let needs_agent = self.trace
            || !self.probes.is_empty()
            || self.servers.iter().any(|server| matches!(server, Server::Own(_)));
        if target.agent == Some(AgentChoice::Without) && needs_agent {
            return Err(Error::input(
                "without an agent there are only outside servers, and no probes or traces",
            ));
        }
        if target.clients.is_some() && self.load.hdr_logs == Some(true) {
            return Err(Error::input("clients keep no interval logs; leave out hdr_logs"));
        }
        Ok(())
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
        if let Some(sessions) = self.load.sessions {
            sessions.check().map_err(|error| source.locate(&["load", "sessions"], &error))?;
        }

        for (index, command) in self.commands.iter().enumerate() {
            let path = ["command", &index.to_string()];
            command.check().map_err(|error| source.locate(&path, &error))?;
            if self.commands[..index].iter().any(|earlier| earlier.name == command.name) {
                return refuse(&path, "an earlier command has this name; choose another");
            }
        }
        for (index, target) in self.targets.iter().enumerate() {
            let path = ["target", &index.to_string()];
            target
                .check()
                .and_then(|()| self.check_work_suits(target))
                .map_err(|error| source.locate(&path, &error))?;
            if target.label.is_some()
                && self.targets[..index].iter().any(|earlier| earlier.label == target.label)
            {
                return refuse(&path, "an earlier target has this label; choose another");
            }
        }
        Ok(())
    }
}
