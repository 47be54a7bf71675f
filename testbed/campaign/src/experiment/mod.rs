//! Experiment files.

mod count;
mod guests;
mod network;
mod probe;
mod repeats;
mod server;
mod settings;
mod source;
mod target_sweep;
#[cfg(test)]
mod tests;
mod vet;

use std::collections::HashMap;
use std::path::Path;

use agent::spec::server::Server;
use agent::spec::{Bases, Equipment};
use machines::{AgentChoice, Brief, Clock, Kind, TargetSettings};
use trial::metrics::CAPACITY;
use trial::units::{Rate, Size};
use trial::{Error, Measurement, Result, Understood, metrics, redact};

pub use guests::Guests;
pub use probe::ProbeOptions;
pub(crate) use repeats::Repeats;
pub use vet::{Candidate, Proposal, Site, Traffic};
pub(crate) use vet::{Counts, Stage, Timed, catalogue};

use crate::bench::{Bench, ScenarioBench, Workload};
use settings::Settings;
use source::Source;

/// The cache of an explored guest. It holds any eviction-free pattern, and is quick to turn over.
const EXPLORED_CACHE: Size = Size(32 << 20);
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
    /// Whether capacity is the only headline metric. `vet`'s window is too short and gentle for the others.
    is_about_capacity: bool,
    /// Whether the targets are there to be explored, and do no other work.
    explores: bool,
    pub(crate) settings: Settings,
    pub(crate) scenarios: Vec<ScenarioBench>,
    pub(crate) workload: Workload,
}

impl Experiment {
    pub fn built_in() -> Result<Self> {
        Ok(Self { is_built_in: true, ..Self::parse(Source::generated(BUILT_IN))? })
    }

    /// It also runs each configuration of the user's once, in a sandbox, to learn what that needs.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(Source::read(path)?)?.with_servers_tried()
    }

    /// With `clock = "instructions"` in each of its targets, if `counts`.
    pub fn counting_if(mut self, counts: bool) -> Result<Self> {
        for target in self.settings.targets.iter_mut().filter(|_| counts) {
            if target.kind != Kind::Vm {
                return Err(Error::input(
                    "only a guest counts instructions; name a kernel, or use `kind = \"vm\"`",
                ));
            }
            target.clock = Some(Clock::Instructions);
            target.check()?;
        }
        self.with_clock_settled()
    }

    pub(crate) fn counts_instructions(&self) -> bool {
        self.settings.targets.iter().any(TargetSettings::counts_instructions)
    }

    fn with_clock_settled(mut self) -> Result<Self> {
        if !self.counts_instructions() {
            return Ok(self);
        } else if !self.settings.targets.iter().all(TargetSettings::counts_instructions) {
            return Err(Error::input(
                "counts cannot be compared with times; give every target the same `clock`",
            ));
        }
        // A slower disk adds only idle time.
        self.settings.targets.iter_mut().for_each(|target| target.disk.is_auto = false);
        self.workload.count_instructions().map(|()| self)
    }

    /// The targets of an experiment file, to explore. With `own_defaults`, guests are not made equal.
    pub fn to_explore(path: &Path, own_defaults: bool) -> Result<Self> {
        let mut source = Source::read(path)?;
        Self::of_targets(source.deserialize()?, source, own_defaults)
    }

    /// The same, with a guest for each kernel and each image.
    pub fn to_explore_guests(guests: &Guests, own_defaults: bool) -> Result<Self> {
        // A table each keeps the kernels in their order, and lets one be named twice.
        let targets = guests.targets(&TargetSettings::default(), true)?;
        let settings = Settings { name: Some("explore".into()), targets, ..Settings::default() };
        let source = Source::generated(&settings.to_toml()?);
        Self::of_targets(settings, source, own_defaults)
    }

    fn of_targets(
        Settings { name, seed, mut targets, .. }: Settings,
        source: Source,
        own_defaults: bool,
    ) -> Result<Self> {
        targets.iter_mut().for_each(|target| target.size_guest(EXPLORED_CACHE, own_defaults));
        Self::settle(Settings { name, seed, targets, ..Settings::default() }, source, true)
    }

    /// An experiment that a command has built. Its text is only for the record.
    fn of(settings: Settings) -> Result<Self> {
        let source = Source::generated(&settings.to_toml()?);
        Self::settle(settings, source, false)?.with_servers_tried()
    }

    /// Another experiment on its files, which reads no log and tries no configuration again.
    fn variant(&self, change: impl FnOnce(&mut Settings)) -> Result<Self> {
        let mut settings = self.settings.clone();
        change(&mut settings);
        let source = Source::generated(&settings.to_toml()?);
        let servers = match self.workload.servers.iter().any(Server::is_configured) {
            true => self.workload.servers.clone(),
            false => settings.servers(false, &source, &self.bases)?,
        };
        settings.settle_network(&source)?;
        settings.settle_count(&source)?;
        settings.check(&source)?;
        let workload =
            settings.with_longest_count(self.workload.under(settings.load.clone(), servers)?)?;
        Self { text: source.text, settings, workload, ..self.clone() }.with_clock_settled()
    }

    fn with_servers_tried(mut self) -> Result<Self> {
        let is_needed = self.settings.targets.iter().any(TargetSettings::is_private);
        server::try_servers(&mut self.workload, is_needed).map(|()| self)
    }

    fn parse(mut source: Source) -> Result<Self> {
        Self::settle(source.deserialize()?, source, false)
    }

    fn settle(mut settings: Settings, source: Source, explores: bool) -> Result<Self> {
        let bases = Bases::of_file(&source.path);
        for (target, origin) in settings.targets.iter_mut().zip(&source.origins) {
            target.is_label_made = origin.is_label_made;
        }
        let scenarios = settings.read_scenarios(&source, &bases)?;
        let servers = settings.servers(explores, &source, &bases)?;
        settings.settle_network(&source)?;
        settings.settle_count(&source)?;
        settings.check(&source)?;
        let workload = settings.workload(servers, &source, &bases)?;
        let stem = source.path.file_stem().unwrap_or_default().to_string_lossy();
        let name = settings.name.clone().unwrap_or(stem.into_owned());
        let (text, is_swept) = (source.text.clone(), source.is_swept());
        let experiment = Self {
            name,
            text,
            bases,
            is_built_in: false,
            is_about_capacity: false,
            is_swept,
            explores,
            settings,
            scenarios,
            workload,
        };
        for (index, target) in experiment.settings.targets.iter().enumerate() {
            let path = ["target", &index.to_string()];
            experiment.check_work_suits(target).map_err(|error| source.locate(&path, &error))?;
        }
        experiment.with_clock_settled().map_err(|error| source.locate(&["target", "0"], &error))
    }

    /// Whether it is meant to overload its servers, so that one may be killed for lack of memory.
    pub fn overloads_on_purpose(&self) -> bool {
        self.is_built_in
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
        let scenarios = self.scenarios.iter().map(|scenario| Box::new(scenario.clone()) as _);
        let commands = self.settings.commands.iter().map(|command| Box::new(command.clone()) as _);
        self.settings
            .probe_benches()
            .chain(scenarios)
            .chain(commands)
            .chain(self.workload.benches(rates))
            .collect()
    }

    /// Whether all its trials count, in guests, so that it needs no quiet.
    pub(crate) fn only_counts(&self) -> bool {
        self.counts_instructions()
            || self.settings.targets.iter().all(TargetSettings::is_isolated)
                && self.planned_benches().iter().all(|bench| bench.only_counts())
    }

    /// As many benchmarks as a run will have, and with the same needs, before its rates are known.
    pub(crate) fn planned_benches(&self) -> Vec<Box<dyn Bench + '_>> {
        self.benches(&self.workload.planned_rates())
    }

    pub(crate) fn mark_headlines(&self, measurement: &mut Measurement) {
        if self.is_about_capacity {
            measurement
                .metrics
                .iter_mut()
                .for_each(|(name, metric)| metric.headline = name == CAPACITY.name());
        }
        for name in self.settings.headlines.iter().flatten() {
            measurement.make_headline(&metrics::full_name(name));
        }
    }

    fn equipment(&self) -> Equipment {
        let benches = self.planned_benches();
        let needs = benches.iter().map(|bench| bench.needs(0).equipment);
        let to_explore = Equipment { other_file_systems: true, ..Equipment::for_scenarios() };
        needs.chain(self.explores.then_some(to_explore)).collect()
    }

    pub(crate) fn brief(&self) -> Brief<'_> {
        Brief {
            bases: &self.bases,
            catalog: &self.workload.catalog,
            equipment: self.equipment(),
            makes_do: self.is_built_in,
            has_many_kernels: false,
            only_counts_reads: self.workload.counts_disk_reads()
                && self.only_counts()
                && !self.counts_instructions(),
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

    /// Tells whether a run's stored text is of this experiment. Texts may differ in comments, layout,
    /// the spelling of units, and keys that are at their defaults, even keys that only one release knew.
    pub(crate) fn recogniser(&self) -> impl FnMut(&str) -> bool + use<> {
        let meaning =
            |text: &str| Source::generated(text).deserialize::<Settings>().ok()?.to_toml().ok();
        let (own, mut known) = (meaning(&redact::experiment(&self.text)), HashMap::new());
        move |text| {
            let is_own = || !text.is_empty() && own.is_some() && meaning(text) == own;
            *known.entry(text.to_owned()).or_insert_with(is_own)
        }
    }
}
