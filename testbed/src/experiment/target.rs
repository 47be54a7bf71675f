//! The `[[target]]` tables.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;

use analysis::Label;
use serde::{Deserialize, Serialize};
use trial::units::{Bandwidth, Size, Span};
use trial::{Error, Result};

use super::guest::{FileSystem, KernelNames, Tunables};
use super::shorthand::{self, Shorthand};

/// Kernels round a limit down to whole pages, and one of no pages can mean no limit.
const LEAST_MEMORY: Size = Size(64 << 10);
const MOST_GUEST_CPUS: u32 = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    #[default]
    Local,
    Vm,
}

/// One flat table for every kind, because serde loses the position of an error in a tagged enum.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TargetSettings {
    pub(crate) kind: Kind,
    pub(crate) label: Option<String>,
    pub(crate) memory: Option<Size>,
    #[serde(default, deserialize_with = "shorthand::deserialize")]
    pub(crate) disk: Disk,
    /// Whether a trial without evictions is invalid. By default it is, if memory is limited.
    pub(crate) pressure: Option<bool>,

    /// Where the server takes the load.
    pub(crate) address: Option<IpAddr>,
    before_trial: Option<String>,
    during_trial: Option<String>,

    // The rest are for `vm` alone.
    pub(crate) kernel: Option<KernelNames>,
    pub(crate) modules: Option<PathBuf>,
    pub(crate) cache: Option<Size>,
    pub(crate) cpus: Option<u32>,
    pub(crate) filesystem: Option<FileSystem>,
    pub(crate) append: Option<String>,
    pub(crate) set: Option<Tunables>,
    pub(crate) programs: Option<Vec<String>>,
    pub(crate) cgroup: Option<Limits>,
    pub(crate) boot_timeout: Option<Span>,
}

/// A user's shell commands, to run on the target.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Hooks {
    pub(crate) before: Option<String>,
    pub(crate) during: Option<String>,
}

impl Hooks {
    /// They can change the system, so they are part of its fingerprint.
    pub(crate) fn facts(self) -> impl Iterator<Item = (String, String)> {
        let scripts = [("before_trial", self.before), ("during_trial", self.during)];
        scripts.into_iter().filter_map(|(key, script)| Some((key.to_owned(), script?)))
    }
}

impl TargetSettings {
    pub(crate) fn hooks(&self) -> Hooks {
        Hooks { before: self.before_trial.clone(), during: self.during_trial.clone() }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.label.as_deref().map(Label::check_name).transpose()?;
        let group_memory = self.cgroup.and_then(|limits| limits.memory);
        for (key, size) in
            [("memory", self.memory), ("cache", self.cache), ("cgroup memory", group_memory)]
        {
            if let Some(size) = size.filter(|&size| size < LEAST_MEMORY) {
                return Err(Error::input(format!(
                    "{size} of {key} is too little; give a unit, as in \"128MiB\""
                )));
            }
        }
        match self.kind {
            Kind::Local => self.check_local(),
            Kind::Vm => self.check_guest(),
        }
    }

    fn check_local(&self) -> Result<()> {
        if self.address.is_some_and(|address| !address.is_loopback()) {
            return Err(Error::input(
                "a local server's address must be on loopback, such as \"::1\"",
            ));
        }
        let guest_keys = [
            ("kernel", self.kernel.is_some()),
            ("modules", self.modules.is_some()),
            ("cache", self.cache.is_some()),
            ("cpus", self.cpus.is_some()),
            ("filesystem", self.filesystem.is_some()),
            ("append", self.append.is_some()),
            ("set", self.set.is_some()),
            ("programs", self.programs.is_some()),
            ("cgroup", self.cgroup.is_some()),
            ("boot_timeout", self.boot_timeout.is_some()),
        ];
        guest_keys.iter().find(|(_, given)| *given).map_or(Ok(()), |(key, _)| {
            Err(Error::input(format!(
                "`{key}` needs a guest; remove it, or make this target's kind \"vm\""
            )))
        })
    }

    fn check_guest(&self) -> Result<()> {
        let refuse = |rule: &str| Err(Error::input(rule));
        if self.kernel.as_ref().is_none_or(|names| names.0.is_empty()) {
            return refuse(
                "a guest needs a `kernel`: a bzImage, a build tree, .deb files or \"apt:PACKAGE\"",
            );
        }
        if self.address.is_some() {
            return refuse("a guest's address is fixed; leave it out");
        }
        match (self.memory, self.cache) {
            (None, None) => return refuse("a guest needs `memory` or `cache`, such as \"192MiB\""),
            (Some(memory), Some(cache)) if cache >= memory => {
                return refuse("the cache must be smaller than the memory");
            }
            _ => {}
        }
        if self.cpus.is_some_and(|cpus| !(1..=MOST_GUEST_CPUS).contains(&cpus)) {
            return refuse(&format!("cpus must be from 1 to {MOST_GUEST_CPUS}"));
        }
        if self
            .append
            .as_ref()
            .is_some_and(|text| text.contains(char::is_control) || text.len() > 1500)
        {
            return refuse("append must be one line of up to 1500 bytes");
        }
        Ok(())
    }
}

/// What a control group imposes on a server.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub(crate) memory: Option<Size>,
    #[serde(deserialize_with = "shorthand::deserialize")]
    pub(crate) disk: Disk,
}

impl Limits {
    pub(crate) fn any(self) -> bool {
        self.memory.is_some() || self.disk.is_throttled()
    }
}

/// A throttle on reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Disk {
    pub(crate) iops: Option<NonZeroU32>,
    pub(crate) bandwidth: Option<Bandwidth>,
}

impl Disk {
    pub(crate) fn is_throttled(self) -> bool {
        self != Self::default()
    }
}

impl Shorthand for Disk {
    type Full = Self;
    const EXPECTED: &str = "\"hdd\", \"ssd\", or a table such as { iops = 500 }";

    fn from_full(disk: Self) -> Self {
        disk
    }

    /// Random reads and streaming of a 7,200 rpm disk, and of a SATA flash drive.
    fn from_word(profile: &str) -> Option<Self> {
        let (iops, megabytes) = match profile {
            "hdd" => (150, 150),
            "ssd" => (20_000, 500),
            _ => return None,
        };
        Some(Self {
            iops: NonZeroU32::new(iops),
            bandwidth: Some(Bandwidth(megabytes * 1_000_000)),
        })
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.iops, self.bandwidth) {
            (None, None) => f.write_str("unthrottled"),
            (Some(iops), None) => write!(f, "{iops} IOPS"),
            (None, Some(bandwidth)) => write!(f, "{bandwidth}"),
            (Some(iops), Some(bandwidth)) => write!(f, "{iops} IOPS, {bandwidth}"),
        }
    }
}
