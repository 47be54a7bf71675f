//! The experiments that `coldserve vet` writes for itself.

use std::path::{Path, PathBuf};

use fileset::{Catalog, Design};
use probes::Scenario;
use toml::{Table, Value};
use trial::units::{Rate, Size, Span};
use trial::{Error, Facts, Result};

use super::Experiment;
use crate::spec::Disk;
use crate::spec::server::text::without_comments;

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

/// What the servers of an upgrade are asked for.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub logs: Vec<PathBuf>,
    pub log_format: Option<String>,
    /// The configuration of nginx, Apache or lighttpd.
    pub config: Option<PathBuf>,
    /// These three settle what a configuration may leave in doubt.
    pub server: Option<String>,
    pub host: Option<String>,
    pub port: Option<u16>,
}

/// An experiment before it has its targets.
#[derive(Clone)]
pub(crate) struct Draft {
    fileset: Table,
    pub(crate) server: Table,
    host: Option<String>,
    pub(crate) has_probes_files: bool,
    /// The disk and the rate, once they have been found.
    pub(crate) sizes: Option<(Disk, Rate)>,
}

pub(crate) fn table<const N: usize>(pairs: [(&str, Value); N]) -> Table {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

fn text(value: impl ToString) -> Value {
    value.to_string().into()
}

impl Candidate {
    pub(crate) fn is_image(&self) -> bool {
        IMAGE_ENDINGS.iter().any(|ending| self.system.trim_end_matches(".xz").ends_with(ending))
    }

    /// Its `[[target]]`, with `more` settings over its own.
    pub(crate) fn target(&self, label: &str, more: &Facts) -> Result<Table> {
        let mut target =
            table([("kind", text("vm")), ("label", text(label)), ("cache", text(CACHE))]);
        if self.is_image() {
            target.insert("image".into(), text(&self.system));
        } else {
            target.extend(table([("kernel", text(&self.system)), ("own_read_ahead", true.into())]));
        }
        target.extend(self.append.as_ref().map(|append| ("append".to_owned(), text(append))));
        let mut set = Table::new();
        for setting in &self.set {
            let (name, value) = setting.split_once('=').ok_or_else(|| {
                Error::input(format!(
                    "{setting:?} is not a setting; write it like vm.swappiness=10"
                ))
            })?;
            set.insert(name.into(), text(value));
        }
        set.retain(|name, _| !more.contains_key(&format!("/proc/sys/{}", name.replace('.', "/"))));
        set.extend(more.iter().map(|(path, value)| (path.clone(), text(value))));
        target.extend((!set.is_empty()).then(|| ("set".to_owned(), set.into())));
        Ok(target)
    }
}

impl Draft {
    pub(crate) fn new(traffic: &Traffic) -> Result<Self> {
        let server = match &traffic.config {
            Some(config) => {
                let arch = traffic.server.clone().map_or_else(|| server_of(config), Ok)?;
                let mut server = table([("arch", text(arch)), ("config", text(config.display()))]);
                server.extend(traffic.port.map(|port| ("port".to_owned(), i64::from(port).into())));
                server
            }
            // A small socket buffer cuts sends short, as a distant client does.
            None => table([
                ("arch", text("event")),
                ("send", text("sendfile-nonblocking")),
                ("socket_buffer", text("64KiB")),
            ]),
        };
        let fileset = match traffic.logs.is_empty() {
            true => table([("size", text(BUILT_IN_FILES))]),
            false => fileset_of_logs(traffic)?,
        };
        Ok(Self {
            fileset,
            server,
            host: traffic.host.clone(),
            has_probes_files: traffic.logs.is_empty(),
            sizes: None,
        })
    }

    /// With `has_catalogue`, it also looks for the known faults.
    pub(crate) fn experiment(
        &self,
        name: &str,
        targets: &[Table],
        has_catalogue: bool,
    ) -> Result<Experiment> {
        let (disk, rate) = self.sizes.unwrap_or((Disk::default(), Rate(1.0)));
        let sized = |target: &Table| {
            let mut target = target.clone();
            let limits = disk.iops.zip(disk.bandwidth);
            let limits = limits.map(|(iops, bytes)| {
                table([("iops", iops.get().into()), ("bandwidth", text(bytes))])
            });
            target.extend(limits.map(|limits| ("disk".to_owned(), limits.into())));
            Value::from(target)
        };
        let mut load = table([
            ("rates", vec![rate.0].into()),
            ("duration", text(WINDOW)),
            ("flat_out", text(FLAT_OUT)),
            ("timeout", text(TIMEOUT)),
        ]);
        load.extend(
            self.host
                .iter()
                .map(|host| ("headers".to_owned(), vec![format!("Host: {host}")].into())),
        );
        let mut root = table([
            ("name", text(name)),
            ("fileset", self.fileset.clone().into()),
            ("load", load.into()),
            ("server", vec![self.server.clone()].into()),
            ("target", Vec::from_iter(targets.iter().map(sized)).into()),
        ]);
        if has_catalogue && self.has_probes_files {
            root.insert("probes".into(), vec!["cache"].into());
        } else if has_catalogue {
            let usual = Scenario::catalogue().iter().filter(|one| one.is_for(&Facts::new()));
            root.insert("scenarios".into(), Vec::from_iter(usual.map(Scenario::code)).into());
        }
        Experiment::from_text(Path::new("vet's experiment"), &root.to_string())
    }
}

fn server_of(config: &Path) -> Result<String> {
    let code = without_comments(&input::read_bytes(config, LARGEST_CONFIGURATION)?);
    let question = || {
        Error::input(format!(
            "which server is {} for? Say it with --server nginx, apache or lighttpd",
            config.display()
        ))
    };
    Ok(super::server::server_of(&code).ok_or_else(question)?.to_string())
}

/// Scales a log's files to the guest's cache. A large site is sampled, which keeps each file's
/// popularity; a small one is copied.
fn fileset_of_logs(Traffic { logs, log_format, .. }: &Traffic) -> Result<Table> {
    if logs.iter().any(|log| log.exists() && !log.is_file() || log == Path::new("-")) {
        return Err(Error::input("vet reads its logs more than once, so each must be a file"));
    }
    let mut design = Design::default();
    design.logs = Some(logs.clone());
    design.log_format.clone_from(log_format);
    design.largest = Some(LARGEST_FILE);
    let catalog = Catalog::new(&design.recipe(1)?)?;
    let over_cache = catalog.footprint_bytes() as f64 / catalog.cache_that_misses(MISSED_SHARE);
    let footprint = CACHE.0 as f64 * over_cache.clamp(SET_OVER_CACHE[0], SET_OVER_CACHE[1]);
    let scale = footprint / catalog.footprint_bytes() as f64;
    if !scale.is_finite() {
        return Err(Error::input(
            "every reply in the log is empty; check its format with `fileset create --from-log`",
        ));
    }
    let mut fileset = table([
        ("logs", Vec::from_iter(logs.iter().map(|log| text(log.display()))).into()),
        ("largest", text(LARGEST_FILE)),
    ]);
    fileset.extend(log_format.as_ref().map(|format| ("log_format".to_owned(), text(format))));
    match scale {
        ..1.0 => fileset.insert("sample".into(), text(format!("{scale:.9}"))),
        _ => fileset.insert(
            "size".into(),
            text(Size(((scale * catalog.bytes() as f64) as u64).next_multiple_of(1 << 20))),
        ),
    };
    Ok(fileset)
}
