//! Experiment files.

mod explore;
mod probe;
mod repeats;
mod server;
mod source;
mod target_sweep;
#[cfg(test)]
mod tests;
mod vet;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fileset::{Catalog, Design, Lines, Logs};
use loadgen::Load;
use probes::Scenario;
use serde::Deserialize;
use serde_json::Value;
use server_variants::Variant;
use trial::metrics::{self, Description};
use trial::units::{Rate, Size};
use trial::{Better, Error, Measurement, Result, Understood};

pub use probe::{ProbeGuest, ProbeOptions};
use repeats::Repeats;
use server::ServerTable;
use source::Source;
pub use vet::{Candidate, Traffic};
pub(crate) use vet::{Draft, table};

use crate::bench::{Bench, CommandBench, LoadSettings, Probe, ScenarioBench, Workload};
use crate::spec::server::Server;
use crate::spec::{Bases, Digest, Equipment, shorthand};
use crate::target::{AgentChoice, Brief, TargetSettings};

const BUILT_IN: &str = include_str!("built-in.toml");

/// An experiment that has been read and found sound.
#[derive(Clone, Debug)]
pub struct Experiment {
    pub(crate) name: String,
    pub(crate) text: String,
    pub(crate) bases: Bases,
    /// The built-in experiment makes do where a limit cannot be set. A user's file does not.
    is_built_in: bool,
    is_swept: bool,
    pub(crate) settings: Settings,
    pub(crate) workload: Workload,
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
    load: LoadSettings,
    #[serde(default)]
    pub(crate) probes: Vec<Probe>,
    /// Whether the cache probe goes on from its servers to the built-in scenarios.
    catalogue: Option<bool>,
    /// Built-in scenarios by their names, and others by their files.
    #[serde(rename = "scenarios", default, skip_serializing)]
    scenario_names: Vec<PathBuf>,
    /// What those stand for.
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub(crate) scenarios: Vec<ScenarioBench>,
    /// Whether the targets are there to be explored, and do no other work.
    #[serde(skip_deserializing, skip_serializing_if = "std::ops::Not::not")]
    explores: bool,
    #[serde(default)]
    trace: bool,
    /// Metrics that decide verdicts, besides those that always do.
    headlines: Option<Vec<String>>,
    #[serde(rename = "server", default, skip_serializing)]
    server_tables: Vec<ServerTable>,
    /// What those tables stand for.
    #[serde(skip_deserializing, serialize_with = "without_kits")]
    servers: Vec<Server>,
    #[serde(rename = "command", default)]
    pub(crate) commands: Vec<CommandBench>,
    #[serde(rename = "target", default = "one_default")]
    pub(crate) targets: Vec<TargetSettings>,
}

fn without_kits<S: serde::Serializer>(
    servers: &[Server],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(servers.iter().map(Server::without_kit))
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

    /// It also runs each configuration of the user's once, in a sandbox, to learn what that needs.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(Source::read(path)?)?.with_servers_tried()
    }

    pub(crate) fn from_text(name: &Path, text: &str) -> Result<Self> {
        Self::parse(Source::generated(name, text))?.with_servers_tried()
    }

    fn with_servers_tried(mut self) -> Result<Self> {
        let is_needed = self.settings.targets.iter().any(TargetSettings::is_private);
        server::try_servers(&mut self.workload, is_needed)?;
        self.settings.servers.clone_from(&self.workload.servers);
        Ok(self)
    }

    fn parse(mut source: Source) -> Result<Self> {
        Self::settle(source.deserialize()?, source)
    }

    fn settle(mut settings: Settings, source: Source) -> Result<Self> {
        let bases = Bases::of_file(&source.path);
        for (target, origin) in settings.targets.iter_mut().zip(&source.origins) {
            target.is_label_made = origin.is_label_made;
        }
        settings.scenarios = settings.read_scenarios(&source, &bases)?;
        settings.servers = settings.expand_servers(&source, &bases)?;
        settings.check(&source)?;
        let workload = settings.workload(&source, &bases)?;
        settings.load.settle_rates();
        let stem = source.path.file_stem().unwrap_or_default().to_string_lossy();
        let name = settings.name.clone().unwrap_or(stem.into_owned());
        let (text, is_swept) = (source.text.clone(), source.is_swept());
        let experiment =
            Self { name, text, bases, is_built_in: false, is_swept, settings, workload };
        for (index, target) in experiment.settings.targets.iter().enumerate() {
            let path = ["target", &index.to_string()];
            experiment.check_work_suits(target).map_err(|error| source.locate(&path, &error))?;
        }
        Ok(experiment)
    }

    /// Whether a list in a target's settings makes several targets, which are then to be ranked.
    pub fn is_swept(&self) -> bool {
        self.is_swept
    }

    /// What was made of the log, table and list that it names.
    pub fn understood(&self) -> &Understood {
        &self.workload.understood
    }

    /// What each target does in a round, at these rates.
    pub(crate) fn benches(&self, rates: &[Rate]) -> Vec<Box<dyn Bench + '_>> {
        self.settings.benches().chain(self.workload.benches(rates)).collect()
    }

    /// As many benchmarks as a run will have, and with the same needs, before its rates are known.
    pub(crate) fn planned_benches(&self) -> Vec<Box<dyn Bench + '_>> {
        self.benches(&self.workload.planned_rates())
    }

    pub(crate) fn mark_headlines(&self, measurement: &mut Measurement) {
        for name in self.settings.headlines.iter().flatten() {
            measurement
                .metrics
                .entry(metrics::full_name(name))
                .and_modify(|metric| metric.headline = true);
        }
    }

    fn equipment(&self) -> Equipment {
        let benches = self.planned_benches();
        let needs = benches.iter().map(|bench| bench.needs(0).equipment);
        needs.chain(self.settings.explores.then(Equipment::for_scenarios)).collect()
    }

    pub(crate) fn brief(&self) -> Brief<'_> {
        Brief {
            bases: &self.bases,
            catalog: &self.workload.catalog,
            equipment: self.equipment(),
            makes_do: self.is_built_in,
            has_many_kernels: false,
            only_counts: self.settings.explores,
        }
    }

    fn check_work_suits(&self, target: &TargetSettings) -> Result<()> {
        if target.agent == Some(AgentChoice::Without) && self.equipment().agent {
            return Err(Error::input(
                "without an agent there are only outside servers, and no probes, scenarios, traces, writes or kernel TLS",
            ));
        }
        if !target.is_private() && self.workload.servers.iter().any(Server::has_own_ports) {
            return Err(Error::input(
                "on this target the server listens for real, so its configuration must listen on {address}:{port}, \
                 and serve {folder}; to run it as it is, use a local target on Linux, or a guest of a kernel",
            ));
        }
        if target.clients.is_some() && self.settings.load.hdr_logs == Some(true) {
            return Err(Error::input("clients keep no interval logs; leave out hdr_logs"));
        }
        Ok(())
    }

    /// A digest that is equal for experiments that differ only in comments, layout and the spelling of units.
    pub(crate) fn identity(&self) -> String {
        let mut canonical = serde_json::to_value(&self.settings).unwrap_or_default();
        drop_unset(&mut canonical);
        let Load { fileset, playlist, body, .. } = &self.workload.load;
        Digest::of(&(canonical, fileset, playlist, body))
    }
}

/// Unset keys are dropped, so that one which a later version adds does not keep an old run from
/// being resumed.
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
    fn expand_servers(&self, source: &Source, bases: &Bases) -> Result<Vec<Server>> {
        let (mut servers, mut seen) = (Vec::new(), BTreeSet::new());
        for (index, table) in self.server_tables.iter().enumerate() {
            let locate = |error| source.locate(&["server", &index.to_string()], &error);
            for server in table.servers(bases, self.load.http2).map_err(locate)? {
                if !seen.insert((server.parameters(), server.chosen_program().map(String::from))) {
                    return Err(locate(Error::input(
                        "this server is the same as an earlier one; change or remove it",
                    )));
                }
                servers.push(server);
            }
        }
        let has_no_work = !self.explores && servers.is_empty() && self.benches().next().is_none();
        if has_no_work && self.load.http2 {
            return Err(source.locate(&["load", "http2"], &Error::input(server::NO_HTTP2)));
        }
        servers.extend(has_no_work.then(|| Server::Own(Variant::default())));
        Ok(servers)
    }

    fn read_scenarios(&self, source: &Source, bases: &Bases) -> Result<Vec<ScenarioBench>> {
        let mut benches: Vec<ScenarioBench> = Vec::new();
        for (index, name) in self.scenario_names.iter().enumerate() {
            let is_built_in = name.to_str().and_then(Scenario::built_in).is_some();
            let path = bases.find(name).filter(|_| !is_built_in).unwrap_or(name.clone());
            let scenario = Scenario::named(&path)?;
            if benches.iter().any(|earlier| earlier.scenario.code() == scenario.code()) {
                let rule =
                    Error::input("an earlier scenario has this name; remove one, or rename it");
                return Err(source.locate(&["scenarios", &index.to_string()], &rule));
            }
            benches.push(ScenarioBench {
                scenario,
                argument: path.components().collect::<PathBuf>().display().to_string(),
            });
        }
        Ok(benches)
    }

    /// The benchmarks that are not web trials.
    fn benches(&self) -> impl Iterator<Item = Box<dyn Bench + '_>> {
        let probes = self.probes.iter().map(|probe| match self.catalogue {
            Some(false) => probe.bench_without_catalogue() as _,
            _ => probe.bench() as _,
        });
        probes
            .chain(self.scenarios.iter().map(|scenario| Box::new(scenario.clone()) as _))
            .chain(self.commands.iter().map(|command| Box::new(command.clone()) as _))
    }

    /// Reads the files that the settings name.
    fn workload(&self, source: &Source, bases: &Bases) -> Result<Workload> {
        let mut design = self.fileset.clone();
        bases.resolve(&mut design.table);
        bases.resolve(&mut design.log);
        for log in design.logs.iter_mut().flatten() {
            *log = bases.find(log).unwrap_or(log.clone());
        }
        let reads_files = !self.servers.is_empty()
            || self.benches().any(|bench| !bench.needs(0).files.is_empty());
        if !reads_files && design == Design::default() {
            // No one asked for files, and a guest needs a disk.
            design.size = Some(Size(1));
        }
        let in_fileset = |error| source.locate(&["fileset"], &error);
        // Only a configuration treats one URL differently from another.
        let read = match self.servers.iter().any(Server::is_configured) && !self.load.has_list() {
            true => Design::read_with_urls,
            false => Design::read,
        };
        let (recipe, understood) = read(&design, self.seed).map_err(in_fileset)?;
        let catalog = Catalog::new(&recipe).map_err(in_fileset)?;
        let logs = Some(Logs::new(design.log_paths(), None)).filter(|logs| !logs.paths.is_empty());
        let (servers, load) = (self.servers.clone(), self.load.clone().located(bases));
        let mut workload =
            Workload::new(servers, catalog, load, logs.as_ref(), self.trace, self.seed)
                .map_err(|error| source.locate(&["load"], &error))?;
        workload.understood.left_out = understood.left_out;
        workload.understood.formats.splice(..0, understood.formats);
        let skipped = recipe.lines().into_iter().flat_map(Lines::notes);
        workload.understood.notes.splice(..0, understood.notes.into_iter().chain(skipped));
        Ok(workload)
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
        if self.catalogue.is_some() && !self.probes.contains(&Probe::Cache) {
            let rule = "the catalogue is part of the cache probe; add `probes = [\"cache\"]`";
            return refuse(&["catalogue"], rule);
        }
        for (index, name) in self.headlines.iter().flatten().enumerate() {
            let known = Description::of(&metrics::full_name(name));
            if known.is_none_or(|known| known.with_value(0.0).better == Better::None) {
                let rule = "a headline must be a metric with a better direction, such as \"p99\" or \"failed_share\"";
                return refuse(&["headlines", &index.to_string()], rule);
            }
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
            target.check().map_err(|error| source.locate(&path, &error))?;
            if target.label.is_some()
                && !target.is_label_made
                && self.targets[..index].iter().any(|earlier| earlier.label == target.label)
            {
                return refuse(&path, "an earlier target has this label; choose another");
            }
        }
        Ok(())
    }
}
