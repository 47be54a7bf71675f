//! A guest's set-up.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize, de};
use trial::units::Size;
use trial::{Error, Facts};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum FileSystem {
    #[default]
    Ext4,
    Xfs,
    Btrfs,
    Ufs,
    Zfs,
}

impl FileSystem {
    pub(crate) fn is_freebsds(self) -> bool {
        matches!(self, Self::Ufs | Self::Zfs)
    }

    pub(crate) fn not_on(self, system: &str) -> Error {
        let others = if self.is_freebsds() { "ext4, xfs or btrfs" } else { "ufs or zfs" };
        Error::input(format!("a {system} guest cannot have {self}; use {others}"))
    }
}

/// Values to write in a guest, by their absolute paths under /proc/sys and /sys.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Tunables(pub(crate) BTreeMap<String, String>);

impl Tunables {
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
        let mut tunables = Self::default();
        for (name, value) in toml::Table::deserialize(deserializer)? {
            tunables.add(name, value).map_err(de::Error::custom)?;
        }
        Ok(tunables)
    }
}

/// What a booted guest must do before a trial.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct GuestSetup {
    pub(crate) file_system: FileSystem,
    pub(crate) has_network: bool,
    pub(crate) has_scratch: bool,
    pub(crate) has_writable_files: bool,
    /// Whether the server will be in a control group. Controllers cost a little even when idle.
    pub(crate) has_cgroup: bool,
    pub(crate) tunables: Facts,
    /// Whether the scenarios' disk keeps the read-ahead that the kernel gives it.
    pub(crate) has_own_read_ahead: bool,
    pub(crate) cache: Option<Size>,
    pub(crate) programs: Vec<PathBuf>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct GuestReady {
    pub(crate) unknown_arguments: Vec<String>,
}
