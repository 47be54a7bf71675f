//! The experiments that `coldserve vet` writes for itself.

use std::path::{Path, PathBuf};

use agent::spec::server::Preset;
use agent::spec::server::text::without_comments;
use agent::spec::{Disk, Tunables};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use fileset::{Catalog, Design};
use machines::kernel::KernelChoice;
use machines::{Kind, TargetSettings};
use probes::Scenario;
use trial::units::{Rate, Share, Size, Span};
use trial::{Error, Facts, Result};

use super::server::ServerTable;
use super::{Experiment, Settings};
use crate::bench::{Probe, Rates};

/// A small cache is quick to turn over, and the catalogue's scenarios scale with it.
const CACHE: Size = Size(32 << 20);
const BUILT_IN_FILES: Size = Size(256 << 20);
/// A log's set is scaled until LRU would miss this share of the bytes, as it does of the built-in set.
const MISSED_SHARE: f64 = 0.35;
/// Within these multiples of the cache, the pressure is real and the disk is quick to make.
const SET_OVER_CACHE: [f64; 2] = [4.0, 32.0];
/// A larger file would be a good part of a window's reads on its own.
const LARGEST_FILE: Size = Size(CACHE.0 / 16);
const WINDOW: Span = Span::from_millis(1500);
/// Some 700 disk reads under emulation, which give capacity to about 3%.
const FLAT_OUT: Span = Span::from_millis(4000);
/// Nothing that is merely slow reaches it.
const TIMEOUT: Span = Span::from_millis(10_000);
const LARGEST_CONFIGURATION: u64 = 16 << 20;
const IMAGE_ENDINGS: [&str; 5] = [".qcow2", ".raw", ".img", ".vmdk", ".vhd"];

/// One side of an upgrade.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    /// A kernel, as a guest's `kernel` takes it, or a FreeBSD disk image.
    pub system: String,
    pub append: Option<String>,
    /// Settings in the guest, each as `PATH=VALUE`.
    pub set: Vec<String>,
}

// What the servers of an upgrade are asked for. The fields' comments are the command's help.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Traffic {
    /// Take sizes and popularity from this access log; may be repeated [default: a built-in workload]
    #[arg(long = "log", value_name = "FILE")]
    pub logs: Vec<PathBuf>,
    #[arg(long, value_name = "FORMAT", requires = "logs", help = Self::LOG_FORMAT_HELP)]
    log_format: Option<String>,
    /// Serve with this configuration of nginx, Apache or lighttpd, as it is
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// The server that the configuration is for [default: by its directives]
    #[arg(long, value_name = "NAME", requires = "config")]
    #[arg(value_parser = PossibleValuesParser::new(["nginx", "apache", "lighttpd"]).try_map(|name| name.parse::<Preset>()))]
    server: Option<Preset>,
    /// The site to ask for [default: the log's hosts, or the configuration's only site]
    #[arg(long, value_name = "NAME", requires = "config")]
    host: Option<String>,
    /// The port that takes the load [default: the one that sends the files]
    #[arg(long, requires = "config")]
    port: Option<u16>,
}

impl Traffic {
    pub const LOG_FORMAT_HELP: &str = "For a log in no usual format: nginx's log_format, Apache's LogFormat, \
        fields by name like path=req.url,size=len, or oracleGeneral";
}

impl Candidate {
    pub(crate) fn is_image(&self) -> bool {
        IMAGE_ENDINGS.iter().any(|ending| self.system.trim_end_matches(".xz").ends_with(ending))
    }

    /// Its `[[target]]`, with `more` settings over its own.
    pub(crate) fn target(&self, label: &str, more: &Facts) -> Result<TargetSettings> {
        let (Tunables(mut set), is_image) = (Tunables::parse(&self.set)?, self.is_image());
        set.extend(more.clone());
        Ok(TargetSettings {
            kind: Kind::Vm,
            label: Some(label.into()),
            cache: Some(CACHE),
            image: is_image.then(|| self.system.clone().into()),
            kernel: (!is_image).then(|| KernelChoice::Names(vec![self.system.clone()])),
            without_boost: true,
            own_read_ahead: (!is_image).then_some(true),
            append: self.append.clone(),
            set: (!set.is_empty()).then_some(Tunables(set)),
            ..TargetSettings::default()
        })
    }
}

/// An experiment before it has its targets.
pub(crate) struct Draft {
    settings: Settings,
    disk: Disk,
}

impl Draft {
    pub(crate) fn new(traffic: &Traffic) -> Result<Self> {
        let server = match traffic.config.clone() {
            Some(config) => ServerTable::configured(
                traffic.server.map_or_else(|| server_of(&config), Ok)?,
                config,
                traffic.port,
            ),
            None => ServerTable::usual(),
        };
        let mut settings = Settings {
            name: Some("vet".into()),
            server_tables: vec![server],
            ..Settings::default()
        };
        let load = &mut settings.load;
        (load.duration, load.flat_out, load.timeout) =
            (Some(WINDOW), Some(FLAT_OUT), Some(TIMEOUT));
        load.headers = traffic.host.as_ref().map(|host| vec![format!("Host: {host}")]);
        if traffic.logs.is_empty() {
            (settings.fileset.size, settings.probes) = (Some(BUILT_IN_FILES), vec![Probe::Cache]);
        } else {
            // A log's files may not suit the cache probe's servers.
            let usual = Scenario::catalogue().iter().filter(|one| one.is_for(&Facts::new()));
            settings.scenarios = usual.map(|scenario| scenario.code().into()).collect();
            settings.fileset = fileset_of_logs(traffic)?;
        }
        Ok(Self { settings, disk: Disk::default() }.sized(Disk::default(), Rate(1.0)))
    }

    pub(crate) fn sized(mut self, disk: Disk, rate: Rate) -> Self {
        self.settings.load.rates = Rates::Fixed(vec![rate]);
        Self { disk, ..self }
    }

    /// The experiment that gives the answer, and looks for the known faults.
    pub(crate) fn experiment(&self, targets: Vec<TargetSettings>) -> Result<Experiment> {
        self.with_targets(self.settings.clone(), targets)
    }

    /// The experiment in which settings are tried. With `varies_server`, it has a benchmark for each of the server's.
    pub(crate) fn to_tune(
        &self,
        target: TargetSettings,
        varies_server: bool,
    ) -> Result<Experiment> {
        let name = Some("vet-tune".into());
        let mut settings =
            Settings { name, probes: Vec::new(), scenarios: Vec::new(), ..self.settings.clone() };
        if varies_server {
            settings.server_tables = vec![ServerTable::worth_trying()];
        }
        self.with_targets(settings, vec![target])
    }

    fn with_targets(
        &self,
        settings: Settings,
        mut targets: Vec<TargetSettings>,
    ) -> Result<Experiment> {
        targets.iter_mut().for_each(|target| target.disk = self.disk);
        Ok(Experiment {
            is_about_capacity: true,
            ..Experiment::of(Settings { targets, ..settings })?
        })
    }
}

fn server_of(config: &Path) -> Result<Preset> {
    let code = without_comments(&input::read_bytes(config, LARGEST_CONFIGURATION)?);
    let question = || {
        Error::input(format!(
            "which server is {} for? Say it with --server nginx, apache or lighttpd",
            config.display()
        ))
    };
    super::server::server_of(&code).ok_or_else(question)
}

/// Scales a log's files to the guest's cache. A large site is sampled, which keeps each file's
/// popularity; a small one is copied.
fn fileset_of_logs(Traffic { logs, log_format, .. }: &Traffic) -> Result<Design> {
    if logs.iter().any(|log| log.exists() && !log.is_file() || log == Path::new("-")) {
        return Err(Error::input("vet reads its logs more than once, so each must be a file"));
    }
    let (logs, log_format) = (Some(logs.clone()), log_format.clone());
    let design = Design { logs, log_format, largest: Some(LARGEST_FILE), ..Design::default() };
    let catalog = Catalog::new(&design.recipe(1)?)?;
    let over_cache = catalog.footprint_bytes() as f64 / catalog.cache_that_misses(MISSED_SHARE);
    let footprint = CACHE.0 as f64 * over_cache.clamp(SET_OVER_CACHE[0], SET_OVER_CACHE[1]);
    let scale = footprint / catalog.footprint_bytes() as f64;
    if !scale.is_finite() {
        return Err(Error::input(
            "every reply in the log is empty; check its format with `fileset create --from-log`",
        ));
    }
    let size = Size(((scale * catalog.bytes() as f64) as u64).next_multiple_of(1 << 20));
    Ok(match scale {
        ..1.0 => Design { sample: Some(Share((scale * 1e9).round() / 1e9)), ..design },
        _ => Design { size: Some(size), ..design },
    })
}
