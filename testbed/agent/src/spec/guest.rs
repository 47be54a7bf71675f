//! A guest's set-up.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize, de};
use trial::units::Size;
use trial::{Error, Facts};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Deserialize,
    Serialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FileSystem {
    #[default]
    Ext4,
    Xfs,
    Btrfs,
    Ufs,
    Zfs,
}

impl FileSystem {
    pub fn is_freebsds(self) -> bool {
        matches!(self, Self::Ufs | Self::Zfs)
    }

    pub fn not_on(self, system: &str) -> Error {
        let others = if self.is_freebsds() { "ext4, xfs or btrfs" } else { "ufs or zfs" };
        Error::input(format!("a {system} guest cannot have {self}; use {others}"))
    }
}

/// Values to write in a guest, by their absolute paths under /proc/sys and /sys.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Tunables(pub BTreeMap<String, String>);

impl Tunables {
    /// Reads settings that are each written as `PATH=VALUE`.
    pub fn parse(settings: &[String]) -> trial::Result<Self> {
        let pair = |setting: &String| match setting.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), value.into())),
            None => Err(format!("{setting:?} is not a setting; write it like vm.swappiness=10")),
        };
        settings.iter().map(pair).collect::<Result<_, _>>().and_then(Self::of).map_err(Error::input)
    }

    fn of(table: toml::Table) -> Result<Self, String> {
        let mut tunables = Self::default();
        table.into_iter().try_for_each(|(name, value)| tunables.add(name, value)).map(|()| tunables)
    }

    fn add(&mut self, name: String, value: toml::Value) -> Result<(), String> {
        let text = match value {
            // TOML reads `vm.swappiness = 1` as a table in a table.
            toml::Value::Table(table) => {
                return table
                    .into_iter()
                    .try_for_each(|(key, value)| self.add(format!("{name}.{key}"), value));
            }
            toml::Value::String(text) => text,
            toml::Value::Integer(number) => number.to_string(),
            toml::Value::Boolean(on) => u8::from(on).to_string(),
            _ => return Err(format!("the value of {name} must be text or a whole number")),
        };
        let path = if name.starts_with('/') {
            name.clone()
        } else {
            format!("/proc/sys/{}", name.replace('.', "/"))
        };
        if !(path.starts_with("/proc/sys/") || path.starts_with("/sys/")) || path.contains("/../") {
            return Err(format!(
                "cannot set {name}; name a sysctl such as vm.swappiness, or a path under /sys"
            ));
        }
        self.0.insert(path, text).map_or(Ok(()), |_| Err(format!("{name} is set twice; keep one")))
    }
}

impl<'de> Deserialize<'de> for Tunables {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::of(toml::Table::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// What a booted guest must do before a trial.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct GuestSetup {
    pub file_system: FileSystem,
    /// Those of the disks that follow the scenarios' own.
    pub other_file_systems: Vec<FileSystem>,
    pub has_network: bool,
    /// Whether its clock jumps to the next timer whenever it is idle.
    pub skips_idle_time: bool,
    pub has_scratch: bool,
    pub has_writable_files: bool,
    /// Whether the server will be in a control group. Controllers cost a little even when idle.
    pub has_cgroup: bool,
    pub tunables: Facts,
    /// Whether the scenarios' disk keeps the read-ahead that the kernel gives it.
    pub has_own_read_ahead: bool,
    pub without_boost: bool,
    pub cache: Option<Size>,
    pub programs: Vec<PathBuf>,
}

impl GuestSetup {
    /// From this size on, what a kernel keeps free and takes for inodes is a small part of its cache.
    pub const FULL_SIZE_CACHE: Size = Size(256 << 20);
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct GuestReady {
    pub unknown_arguments: Vec<String>,
}
