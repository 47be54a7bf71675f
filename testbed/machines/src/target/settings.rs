//! The `[[target]]` tables.

use std::net::IpAddr;
use std::path::PathBuf;

use agent::spec::{Disk, FileSystem, Isolation, Limits, Tunables, shorthand};
use serde::{Deserialize, Serialize};
use trial::units::{Size, Span};
use trial::{Error, Result};

use crate::guest::Devices;
use crate::kernel::KernelChoice;

/// Kernels round a limit down to whole pages, and one of no pages can mean no limit.
const LEAST_MEMORY: Size = Size(64 << 10);
const MOST_CLIENTS: usize = 1000;
const MOST_GUEST_CPUS: u32 = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Local,
    Vm,
    Remote,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Launcher {
    #[default]
    Ssh,
    Srun,
}

/// What a guest's clock follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    Time,
    Instructions,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum AgentChoice {
    /// This very program.
    Own,
    Without,
    Program(String),
}

impl<'de> Deserialize<'de> for AgentChoice {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::Boolean(on) => Ok(if on { Self::Own } else { Self::Without }),
            toml::Value::String(path) => Ok(Self::Program(path)),
            _ => Err(serde::de::Error::custom(
                "expected true, false, or the path of a coldserve for that system",
            )),
        }
    }
}

const COMMON_KEYS: [&str; 7] =
    ["kind", "label", "memory", "disk", "pressure", "before_trial", "during_trial"];
// The keys of each kind of target, besides those.
const KERNEL_KEYS: [&str; 14] = [
    "kernel",
    "null_disk",
    "clock",
    "modules",
    "cache",
    "cpus",
    "filesystem",
    "append",
    "set",
    "own_read_ahead",
    "programs",
    "cgroup",
    "kvm",
    "boot_timeout",
];
const LOGIN_KEYS: [&str; 7] =
    ["ssh_options", "agent", "dir", "port", "remount", "release", "boot_timeout"];
const IMAGE_KEYS: [&str; 4] = ["image", "cpus", "user", "kvm"];
/// Those of a FreeBSD image that coldserve takes over, of which the first six ask for that.
const TAKEOVER_KEYS: [&str; 12] = [
    "devices",
    "clock",
    "cache",
    "filesystem",
    "set",
    "programs",
    "image",
    "cpus",
    "kvm",
    "agent",
    "port",
    "boot_timeout",
];
const REMOTE_KEYS: [&str; 8] = [
    "host",
    "address",
    "dedicated",
    "switch",
    "switch_from",
    "clients",
    "launcher",
    "srun_options",
];

/// One flat table for every kind, because serde loses the position of an error in a tagged enum.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct TargetSettings {
    pub kind: Kind,
    pub label: Option<String>,
    /// Whether a sweep made the label up, so that it only comes before the release.
    #[serde(skip)]
    pub is_label_made: bool,
    pub memory: Option<Size>,
    #[serde(default, deserialize_with = "shorthand::deserialize")]
    #[serde(skip_serializing_if = "Disk::is_unlimited")]
    pub disk: Disk,
    /// Whether a trial without evictions is invalid. By default it is, if memory is limited.
    pub pressure: Option<bool>,

    /// Where the server takes the load.
    pub address: Option<String>,
    pub before_trial: Option<String>,
    pub during_trial: Option<String>,
    /// False lets a user's own server run without a sandbox. It makes no other experiment of a file.
    #[serde(skip_serializing)]
    pub sandbox: Option<bool>,

    pub kernel: Option<KernelChoice>,
    pub modules: Option<PathBuf>,
    pub cache: Option<Size>,
    pub cpus: Option<u32>,
    pub clock: Option<Clock>,
    pub filesystem: Option<FileSystem>,
    /// Whether reads of files leave the guest's memory unwritten, so that it may exceed the host's.
    pub null_disk: Option<bool>,
    pub append: Option<String>,
    pub set: Option<Tunables>,
    /// Whether scenarios get the kernel's own read-ahead, and not the same in every kernel.
    pub own_read_ahead: Option<bool>,
    /// The cache of the server that the guest is a model of.
    #[serde(skip)]
    pub server_cache: Option<Size>,
    /// Whether a counting guest of a kernel takes its load through a network card, as that of an image does.
    #[serde(skip)]
    pub is_beside_image: bool,
    pub programs: Option<Vec<String>>,
    pub cgroup: Option<Limits>,
    pub boot_timeout: Option<Span>,

    pub image: Option<PathBuf>,
    pub devices: Option<Devices>,
    pub user: Option<String>,
    pub kvm: Option<bool>,

    pub host: Option<String>,
    pub ssh_options: Option<Vec<String>>,
    pub agent: Option<AgentChoice>,
    pub dir: Option<String>,
    /// Whether the machine is this run's only: `dir` is removed at its end, and since it may have another
    /// kernel next time, its label only comes before its release.
    #[serde(skip)]
    pub is_borrowed: bool,
    pub port: Option<u16>,
    pub dedicated: Option<bool>,
    pub remount: Option<String>,
    pub release: Option<String>,
    pub switch: Option<String>,
    pub switch_from: Option<Vec<String>>,
    pub clients: Option<Vec<String>>,
    pub launcher: Option<Launcher>,
    pub srun_options: Option<Vec<String>>,
}

/// A user's shell commands, to run on the target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hooks {
    pub before: Option<String>,
    pub during: Option<String>,
}

impl Hooks {
    /// Hooks can change the system, so they are part of its fingerprint.
    pub fn facts(self) -> impl Iterator<Item = (String, String)> {
        let scripts = [("before_trial", self.before), ("during_trial", self.during)];
        scripts.into_iter().filter_map(|(key, script)| Some((key.to_owned(), script?)))
    }
}

impl TargetSettings {
    pub fn hooks(&self) -> Hooks {
        Hooks { before: self.before_trial.clone(), during: self.during_trial.clone() }
    }

    pub(super) fn has_null_disk(&self) -> bool {
        self.null_disk == Some(true)
    }

    pub fn counts_instructions(&self) -> bool {
        self.clock == Some(Clock::Instructions)
    }

    /// The most that its page cache can hold, if its memory is limited.
    pub fn cache_bytes(&self) -> u64 {
        match self.is_isolated() {
            true => super::guest_host::outline(self, "").cache_bytes,
            false => self.memory.map_or(u64::MAX, |memory| memory.0),
        }
    }

    /// How a user's own server is confined, on a target that is not thrown away after each trial.
    pub fn isolation(&self) -> Isolation {
        if self.sandbox == Some(false) { Isolation::None } else { Isolation::Sandbox }
    }

    /// Whether a user's own server has a network to itself, and the programs and files of this machine.
    pub fn is_private(&self) -> bool {
        match self.kind {
            Kind::Local => agent::sys::IS_LINUX && self.isolation() != Isolation::None,
            Kind::Vm => self.image.is_none(),
            Kind::Remote => false,
        }
    }

    /// Whether each trial gets a guest of its own, which shares no cache and no disk's counters.
    pub fn is_isolated(&self) -> bool {
        self.kind == Kind::Vm && (self.image.is_none() || self.needs_takeover())
    }

    /// The label, as a system's own or else as what comes before its release. `is_only` tells
    /// whether this table stands for no other system.
    pub fn label_and_family(&self, is_only: bool) -> (Option<String>, Option<String>) {
        if is_only && !self.is_label_made {
            (self.label.clone(), None)
        } else {
            (None, self.label.clone())
        }
    }

    /// Gives a guest this cache, unless its table sizes it. With `own_defaults`, it gets
    /// the memory that would go with its cache, and is left to do with that as it likes.
    pub fn size_guest(&mut self, cache: Size, own_defaults: bool) {
        if self.kind != Kind::Vm {
            return;
        }
        self.cache = self.cache.or(self.memory.is_none().then_some(cache));
        if own_defaults {
            (self.memory, self.cache, self.own_read_ahead) =
                (Some(super::guest_host::memory(self)), None, self.kernel.as_ref().map(|_| true));
        }
    }

    /// Whether an image's table asks for what only a FreeBSD that coldserve takes over can give.
    pub(super) fn needs_takeover(&self) -> bool {
        self.cache.is_some()
            || self.devices.is_some()
            || self.clock.is_some()
            || self.filesystem.is_some()
            || self.set.is_some()
            || self.programs.is_some()
    }

    /// Whether an image's table speaks of a login that the user has prepared.
    pub(super) fn has_login_keys(&self) -> bool {
        self.check_keys("", &TAKEOVER_KEYS).is_err()
    }

    pub fn check(&self) -> Result<()> {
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
        if self.cgroup.is_some_and(|limits| limits.disk.is_auto) {
            return Err(Error::input(
                "a cgroup's disk cannot be \"auto\"; give its limits, or size the target's own disk",
            ));
        }
        if self.cpus.is_some_and(|cpus| !(1..=MOST_GUEST_CPUS).contains(&cpus)) {
            return Err(Error::input(format!("cpus must be from 1 to {MOST_GUEST_CPUS}")));
        }
        match (self.kind, &self.image) {
            (Kind::Local, _) => {
                self.check_keys("a local target", &["address"]).and_then(|()| self.check_local())
            }
            (Kind::Vm, None) => self
                .check_keys("a guest of a kernel", &KERNEL_KEYS)
                .and_then(|()| self.check_guest()),
            (Kind::Vm, Some(_)) if self.needs_takeover() => self
                .check_keys("a FreeBSD guest that coldserve sets up", &TAKEOVER_KEYS)
                .and_then(|()| self.check_guest()),
            (Kind::Vm, Some(_)) if self.memory.is_none() => {
                Err(Error::input("a guest of an image needs `memory`, or on FreeBSD `cache`"))
            }
            (Kind::Vm, Some(_)) => {
                self.check_keys("a guest of an image", &[&IMAGE_KEYS[..], &LOGIN_KEYS].concat())
            }
            (Kind::Remote, _) => self
                .check_keys("a remote target", &[&REMOTE_KEYS[..], &LOGIN_KEYS].concat())
                .and_then(|()| self.check_remote()),
        }
    }

    fn check_keys(&self, kind: &str, own: &[&str]) -> Result<()> {
        let table = serde_json::to_value(self).unwrap_or_default();
        let mut given = table
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, _)| key.as_str());
        given.find(|key| !COMMON_KEYS.contains(key) && !own.contains(key)).map_or(Ok(()), |key| {
            Err(Error::input(format!("`{key}` is not for {kind}; remove it, or change the kind")))
        })
    }

    fn check_local(&self) -> Result<()> {
        if self
            .address
            .as_ref()
            .is_some_and(|address| !address.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
        {
            return Err(Error::input(
                "a local server's address must be on loopback, such as \"::1\"",
            ));
        }
        Ok(())
    }

    fn check_remote(&self) -> Result<()> {
        let clients = self.clients.as_deref();
        let rules = [
            (
                self.host.as_ref().is_some_and(|host| !host.is_empty()),
                "a remote target needs a `host`, as ssh knows it",
            ),
            (
                self.remount.is_none() || self.dedicated == Some(true),
                "remount affects the whole host; allow it with `dedicated = true`",
            ),
            (
                self.switch.is_none() || self.release.is_some(),
                "switch needs the `release` that is to come up, such as \"9.3-*\"",
            ),
            (self.switch.is_some() || self.switch_from.is_none(), "switch_from needs a `switch`"),
            (
                clients.is_none_or(|clients| (1..=MOST_CLIENTS).contains(&clients.len())),
                "clients must name 1 to 1000 machines",
            ),
            (clients.is_some() || self.launcher.is_none(), "a launcher needs `clients`"),
            (
                self.agent != Some(AgentChoice::Without) || !self.disk.is_throttled(),
                "a disk cannot be throttled without an agent",
            ),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(Error::input(rule)))
    }

    fn check_guest(&self) -> Result<()> {
        let refuse = |rule: &str| Err(Error::input(rule));
        let is_freebsd = self.image.is_some();
        if let Some(foreign) = self.filesystem.filter(|kind| kind.is_freebsds() != is_freebsd) {
            return Err(foreign.not_on(if is_freebsd { "FreeBSD" } else { "Linux" }));
        }
        if self.kernel.is_none() && !is_freebsd {
            return refuse(
                "a guest needs an `image`, or a `kernel`: \"running\", an image, a build tree, a package or \"apt:PACKAGE\"",
            );
        }
        if self.counts_instructions() && (self.kvm == Some(true) || self.cpus > Some(1)) {
            return refuse("instructions are counted on one emulated CPU; remove `kvm` and `cpus`");
        }
        if self.counts_instructions() && self.during_trial.is_some() {
            return refuse("the instructions of `during_trial` would count; remove it");
        }
        match (self.memory, self.cache) {
            (None, None) => return refuse("a guest needs `memory` or `cache`, such as \"192MiB\""),
            (Some(memory), Some(cache)) if cache >= memory => {
                return refuse("the cache must be smaller than the memory");
            }
            _ => {}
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
