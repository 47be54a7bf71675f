//! What `vet` is asked. The comments on the flags' fields are the command's help.

use std::path::{Path, PathBuf};
use std::time::Duration;

use agent::spec::server::Preset;
use agent::spec::server::text::without_comments;
use agent::spec::{Bases, Disk, FileSystem, Network, Tunables};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use fileset::Design;
use machines::kernel::KernelChoice;
use machines::{Kind, TargetSettings};
use trial::units::{Bandwidth, Share, Size};
use trial::{Error, Result};

use crate::experiment::server::{self, ServerTable};

const LARGEST_CONFIGURATION: u64 = 16 << 20;
const IMAGE_ENDINGS: [&str; 7] = [".qcow2", ".raw", ".img", ".vmdk", ".vhd", ".vhdx", ".vdi"];
/// With less, a server's own memory would be most of it.
const LEAST_CACHE: Size = Size(32 << 20);

#[derive(Clone, Debug)]
pub struct Proposal {
    pub old: Candidate,
    pub new: Candidate,
    pub traffic: Traffic,
    pub site: Site,
    /// For all of it. With `tune`, the answer gets half.
    pub time: Duration,
    pub tune: bool,
    /// Whether the old side is measured even if an earlier run has left its counts.
    pub is_fresh: bool,
    /// The loss that matters, in place of each area's own.
    pub threshold: Option<Share>,
}

/// One side of an upgrade.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    /// A kernel, as a guest's `kernel` takes it, a FreeBSD disk image, or `ssh://HOST`.
    pub system: String,
    pub append: Option<String>,
    /// Settings in the guest, each as `PATH=VALUE`.
    pub set: Vec<String>,
    /// Programs and packages for an image.
    pub programs: Vec<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Your traffic and your server")]
pub struct Traffic {
    /// Send the requests of this access log; may be repeated [default: a built-in mix of files]
    #[arg(long = "log", value_name = "FILE")]
    pub logs: Vec<PathBuf>,
    #[arg(long, value_name = "FORMAT", requires = "logs", help = Self::LOG_FORMAT_HELP)]
    log_format: Option<String>,
    /// Take the log's /a?x and /a?y for two files
    #[arg(long, requires = "logs")]
    keep_query: bool,
    /// Take a log's path as one file, even where its replies differ in size by query
    #[arg(long, requires = "logs", conflicts_with = "keep_query")]
    drop_query: bool,
    /// Read only this share of the log's files, such as 10%, each with all its requests
    #[arg(long, value_name = "SHARE", requires = "logs")]
    sample: Option<Share>,
    /// Leave out the log's larger files
    #[arg(long, value_name = "BYTES", requires = "logs")]
    largest: Option<Size>,
    /// Serve with this configuration of nginx, Apache or lighttpd, as it is
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The server to run, with a plain configuration unless --config gives yours [default: coldserve's own, or by the directives]
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(["nginx", "apache", "lighttpd"]).try_map(|name| name.parse::<Preset>()))]
    server: Option<Preset>,
    /// The site to ask for [default: the log's hosts, or the configuration's only site]
    #[arg(long, value_name = "NAME", requires = "config")]
    host: Option<String>,
    /// The port that takes the load [default: the one that sends the files]
    #[arg(long, requires = "config")]
    port: Option<u16>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Your machine")]
pub struct Site {
    /// Its page cache, as buff/cache in `free`; over 1 GiB, or 256 MiB with an image, it is scaled down [default: that much, or an eighth of the log's files]
    #[arg(long, value_name = "SIZE")]
    pub(crate) cache: Option<Size>,
    /// Its disk: hdd, ssd, or IOPS and bandwidth like 3000,250MB/s [default: ssd]
    #[arg(long, value_name = "D")]
    pub(crate) disk: Option<Disk>,
    /// Its file system, on each side whose system has it [default: ext4, or ufs]
    #[arg(long, value_name = "FS")]
    #[arg(value_parser = PossibleValuesParser::new(["ext4", "xfs", "btrfs", "ufs", "zfs"]).try_map(|name| name.parse::<FileSystem>()))]
    filesystem: Option<FileSystem>,
    /// The path to its clients, like 80ms or 30ms,0.5% [default: 80ms]
    #[arg(long, value_name = "RTT[,LOSS]")]
    pub(crate) network: Option<Network>,
    /// How fast it writes new files, like 20MB/s [default: a quarter of what it reads]
    #[arg(long, value_name = "RATE")]
    pub(crate) fill: Option<Bandwidth>,
    /// The memory limit of the server's container
    #[arg(long, value_name = "SIZE")]
    pub(crate) container: Option<Size>,
}

impl Proposal {
    pub(crate) fn sides(&self) -> [&Candidate; 2] {
        [&self.old, &self.new]
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.old.is_remote()
    }

    pub(crate) fn has_image(&self) -> bool {
        self.sides().iter().any(|side| side.is_image())
    }

    /// Writers run only between guests of Linux.
    pub(crate) fn has_writers(&self) -> bool {
        !self.is_remote() && !self.has_image()
    }

    pub(crate) fn time_to_answer(&self) -> Duration {
        self.time / if self.tune { 2 } else { 1 }
    }

    /// Refuses what could not be done, or would be ignored.
    pub(crate) fn check(&self) -> Result<()> {
        let (Site { cache, disk, filesystem, network, fill, container }, sides) =
            (&self.site, self.sides());
        let (is_remote, has_image) = (self.is_remote(), self.has_image());
        let is_changed = sides.iter().any(|side| side.append.is_some() || !side.set.is_empty());
        let is_no_file = |log: &PathBuf| log.exists() && !log.is_file() || log == Path::new("-");
        let mistakes = [
            (
                is_remote != self.new.is_remote(),
                "a real machine cannot be compared with a guest; give ssh://HOST for both sides or for neither",
            ),
            (sides.iter().any(|side| side.system == "ssh://"), "name a host, as in ssh://web1"),
            (
                is_remote && (is_changed || self.tune),
                "vet changes no setting of a real machine; set it there yourself, or vet its kernel in a guest",
            ),
            (
                is_remote && (disk.is_some() || filesystem.is_some()),
                "a real machine has its own disk; leave out --disk and --filesystem",
            ),
            (
                (is_remote || has_image) && (network.is_some() || fill.is_some()),
                "--network and --fill are for guests of Linux kernels; leave them out",
            ),
            (
                has_image && container.is_some(),
                "FreeBSD cannot limit a container's cache; give the limit as --cache",
            ),
            (
                sides.iter().any(|side| !side.is_image() && !side.programs.is_empty()),
                "--old-program and --new-program are for an image; a kernel's guest runs this machine's programs",
            ),
            (
                [cache, container].into_iter().flatten().any(|&size| size < LEAST_CACHE),
                "--cache and --container must be 32MiB or more; give a unit, as in 64GiB",
            ),
            (
                self.traffic.logs.iter().any(is_no_file),
                "vet reads its logs more than once, so each must be a file",
            ),
        ];
        if let Some((_, rule)) = mistakes.iter().find(|(is_made, _)| *is_made) {
            return Err(Error::input(rule));
        }
        for side in sides {
            let table = self.target(
                side,
                "side",
                &TargetSettings { cache: Some(LEAST_CACHE), ..Default::default() },
            )?;
            let count = machines::outlines(&table, &Bases::of_file(Path::new("")))?.len();
            if count != 1 {
                return Err(Error::input(format!(
                    "{} names {count} kernels; name one",
                    side.system
                )));
            }
        }
        Ok(())
    }

    /// The tables of both sides, which start from `common`. Their labels start with `prefix`.
    pub(super) fn targets(
        &self,
        prefix: &str,
        common: &TargetSettings,
    ) -> Result<Vec<TargetSettings>> {
        let table = |(side, name)| self.target(side, &format!("{prefix}{name}"), common);
        self.sides().into_iter().zip(["old", "new"]).map(table).collect()
    }

    fn target(
        &self,
        side: &Candidate,
        label: &str,
        common: &TargetSettings,
    ) -> Result<TargetSettings> {
        let common = TargetSettings { label: Some(label.into()), ..common.clone() };
        if side.is_remote() {
            // Two hosts may share their homes.
            let dir = format!("coldserve-vet-{}-{}", std::process::id(), label.replace('/', "-"));
            let label = Some(format!("{label}/{}", side.system.trim_start_matches("ssh://")));
            let (host, dir) = (Some(side.system.clone()), Some(dir));
            return Ok(TargetSettings {
                kind: Kind::Remote,
                label,
                host,
                dir,
                is_borrowed: true,
                ..common
            });
        }
        let (set, is_image) = (Tunables::parse(&side.set)?, side.is_image());
        let is_across_systems = self.old.is_image() != self.new.is_image();
        let is_its_own = |kind: &FileSystem| !is_across_systems || kind.is_freebsds() == is_image;
        Ok(TargetSettings {
            kind: Kind::Vm,
            image: is_image.then(|| side.system.clone().into()),
            kernel: (!is_image).then(|| KernelChoice::Names(vec![side.system.clone()])),
            filesystem: self.site.filesystem.filter(is_its_own),
            programs: (!side.programs.is_empty()).then(|| side.programs.clone()),
            own_read_ahead: (!is_image).then_some(true),
            append: side.append.clone(),
            set: (!set.0.is_empty()).then_some(set),
            ..common
        })
    }
}

impl Candidate {
    fn is_image(&self) -> bool {
        let name = self.system.trim_end_matches(".xz");
        !self.is_remote() && IMAGE_ENDINGS.iter().any(|ending| name.ends_with(ending))
    }

    fn is_remote(&self) -> bool {
        self.system.starts_with("ssh://")
    }
}

impl Site {
    /// What bounds the server's cache, if that was given.
    pub(super) fn cache_limit(&self) -> Option<Size> {
        self.cache.into_iter().chain(self.container).min()
    }
}

impl Traffic {
    pub const LOG_FORMAT_HELP: &str = "For a log in no usual format: nginx's log_format, Apache's LogFormat, \
        fields by name like path=req.url,size=len, or oracleGeneral";

    /// The logs' files at their own scale, if there are logs.
    pub(super) fn design(&self) -> Option<Design> {
        (!self.logs.is_empty()).then(|| Design {
            logs: Some(self.logs.clone()),
            log_format: self.log_format.clone(),
            keep_query: (self.keep_query || self.drop_query).then_some(self.keep_query),
            sample: self.sample,
            largest: self.largest,
            ..Design::default()
        })
    }

    pub(super) fn headers(&self) -> Option<Vec<String>> {
        self.host.as_ref().map(|host| vec![format!("Host: {host}")])
    }

    /// Whether coldserve's own server is to serve.
    pub(crate) fn has_no_server(&self) -> bool {
        self.config.is_none() && self.server.is_none()
    }

    /// The outside server that was asked for, if any.
    pub(super) fn server(&self) -> Result<Option<ServerTable>> {
        let Some(config) = self.config.clone() else {
            return Ok(self.server.map(ServerTable::preset));
        };
        let preset = self.server.map_or_else(|| server_of(&config), Ok)?;
        Ok(Some(ServerTable::configured(preset, config, self.port)))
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
    server::server_of(&code).ok_or_else(question)
}
