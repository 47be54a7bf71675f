//! An experiment as a value: the keys of its file, their checks, and the files that they name.

use std::collections::BTreeSet;
use std::path::PathBuf;

use agent::spec::server::Server;
use agent::spec::{Bases, shorthand};
use analysis::Label;
use fileset::{Catalog, Design, Lines, Logs};
use machines::TargetSettings;
use probes::Scenario;
use serde::{Deserialize, Serialize};
use server_variants::Variant;
use trial::metrics::{self, Description};
use trial::units::Size;
use trial::{Better, Error, Result};

use super::repeats::Repeats;
use super::server::{self, ServerTable};
use super::source::Source;
use crate::bench::{Bench, CommandBench, LoadSettings, Model, Probe, ScenarioBench, Workload};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub(super) name: Option<String>,
    #[serde(deserialize_with = "shorthand::deserialize")]
    pub(crate) repeats: Repeats,
    pub(crate) seed: u64,
    pub(super) fileset: Design,
    pub(super) load: LoadSettings,
    pub(crate) probes: Vec<Probe>,
    /// Whether the cache probe goes on from its servers to the built-in scenarios.
    pub(super) catalogue: Option<bool>,
    /// Built-in scenarios by their names, and others by their files.
    pub(super) scenarios: Vec<PathBuf>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) trace: bool,
    /// Metrics that decide verdicts, besides those that always do.
    pub(super) headlines: Option<Vec<String>>,
    #[serde(rename = "server")]
    pub(super) server_tables: Vec<ServerTable>,
    #[serde(rename = "command")]
    pub(crate) commands: Vec<CommandBench>,
    #[serde(rename = "target")]
    pub(crate) targets: Vec<TargetSettings>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: None,
            repeats: Repeats::exactly(5),
            seed: 1,
            fileset: Design::default(),
            load: LoadSettings::default(),
            probes: Vec::new(),
            catalogue: None,
            scenarios: Vec::new(),
            trace: false,
            headlines: None,
            server_tables: Vec::new(),
            commands: Vec::new(),
            targets: vec![TargetSettings::default()],
        }
    }
}

/// An empty list stands for a key that was left out, and most keys refuse one.
fn drop_empty_lists(value: &mut toml::Value) {
    match value {
        toml::Value::Array(items) => items.iter_mut().for_each(drop_empty_lists),
        toml::Value::Table(table) => table.retain(|_, value| {
            drop_empty_lists(value);
            value.as_array().is_none_or(|list| !list.is_empty())
        }),
        _ => {}
    }
}

impl Settings {
    /// The text of a file that gives these settings.
    pub(super) fn to_toml(&self) -> Result<String> {
        let mut value = toml::Value::try_from(self).map_err(Error::input)?;
        drop_empty_lists(&mut value);
        toml::to_string(&value).map_err(Error::input)
    }

    pub(super) fn servers(
        &self,
        explores: bool,
        source: &Source,
        bases: &Bases,
    ) -> Result<Vec<Server>> {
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
        let has_no_work = !explores
            && servers.is_empty()
            && self.probes.is_empty()
            && self.scenarios.is_empty()
            && self.commands.is_empty();
        if has_no_work && self.load.http2 {
            return Err(source.locate(&["load", "http2"], &Error::input(server::NO_HTTP2)));
        }
        servers.extend(has_no_work.then(|| Server::Own(Variant::default())));
        Ok(servers)
    }

    pub(super) fn read_scenarios(
        &self,
        source: &Source,
        bases: &Bases,
    ) -> Result<Vec<ScenarioBench>> {
        let mut benches: Vec<ScenarioBench> = Vec::new();
        for (index, name) in self.scenarios.iter().enumerate() {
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

    pub(super) fn probe_benches<'a>(&self) -> impl Iterator<Item = Box<dyn Bench + 'a>> {
        self.probes.iter().map(|probe| probe.bench(self.catalogue != Some(false)) as _)
    }

    /// Reads the files that the settings name.
    pub(super) fn workload(
        &self,
        servers: Vec<Server>,
        source: &Source,
        bases: &Bases,
    ) -> Result<Workload> {
        let mut design = self.fileset.clone();
        bases.resolve(&mut design.table);
        bases.resolve(&mut design.log);
        for log in design.logs.iter_mut().flatten() {
            *log = bases.find(log).unwrap_or(log.clone());
        }
        let reads_files = !servers.is_empty()
            || self.probe_benches().any(|bench| !bench.needs(0).files.is_empty());
        if !reads_files && design == Design::default() {
            // No one asked for files, and a guest needs a disk.
            design.size = Some(Size(1));
        }
        let in_fileset = |error| source.locate(&["fileset"], &error);
        // Only a configuration treats one URL differently from another.
        let keeps_urls = servers.iter().any(Server::is_configured) && !self.load.has_list();
        let scale = self.scale().map_err(in_fileset)?;
        let (recipe, samples, understood) =
            design.model(self.seed, scale, keeps_urls).map_err(in_fileset)?;
        let model = scale
            .map(|scale| Model { scale, samples: samples.into_iter().map(Into::into).collect() });
        let catalog = Catalog::new(&recipe).map_err(in_fileset)?;
        let logs = Some(Logs::new(design.log_paths(), None)).filter(|logs| !logs.paths.is_empty());
        let load = self.load.clone().located(bases);
        let mut workload =
            Workload::new(servers, catalog, load, logs.as_ref(), self.trace, self.seed)
                .map_err(|error| source.locate(&["load"], &error))?;
        workload.understood.left_out = understood.left_out;
        workload.understood.formats.splice(..0, understood.formats);
        let skipped = recipe.lines().into_iter().flat_map(Lines::notes);
        workload.understood.notes.splice(..0, understood.notes.into_iter().chain(skipped));
        model.into_iter().for_each(|model| workload.set_model(model));
        self.with_longest_count(workload).map_err(in_fileset)
    }

    pub(super) fn with_longest_count(&self, mut workload: Workload) -> Result<Workload> {
        let counts = workload.counts_disk_reads();
        for target in self.targets.iter().filter(|_| counts) {
            let [_, most] = workload.requests_in_a_count(target.cache_bytes())?;
            workload.longest_count = workload.longest_count.max(most);
        }
        Ok(workload)
    }

    pub(super) fn check(&self, source: &Source) -> Result<()> {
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
            target
                .label
                .as_deref()
                .map_or(Ok(()), Label::check_name)
                .and_then(|()| target.check())
                .map_err(|error| source.locate(&path, &error))?;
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
