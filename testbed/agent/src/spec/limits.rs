use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use trial::units::{Bandwidth, Size};
use trial::{Error, Result};

use super::shorthand::{self, Shorthand};

/// What a control group imposes on a server.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub memory: Option<Size>,
    #[serde(deserialize_with = "shorthand::deserialize")]
    pub disk: Disk,
}

impl Limits {
    pub fn any(self) -> bool {
        self.memory.is_some() || self.disk.is_throttled()
    }
}

/// Firmware and the kernel keep some of what a machine is given.
pub const OWN_MEMORY_SHARE: std::ops::RangeInclusive<f64> = 0.6..=1.05;
/// Having systemd-oomd spare the server would only make it kill one of the user's other programs.
pub const OOMD_REMEDY: &str =
    "run `sudo systemctl stop systemd-oomd.socket systemd-oomd` first, or use a `vm` target";

/// A throttle on a disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Disk {
    pub iops: Option<NonZeroU32>,
    pub bandwidth: Option<Bandwidth>,
    /// Whether a run is to find the limits.
    #[serde(skip_deserializing, skip_serializing_if = "std::ops::Not::not")]
    pub is_auto: bool,
}

impl Disk {
    pub fn is_throttled(self) -> bool {
        !self.is_unlimited()
    }

    pub fn is_unlimited(&self) -> bool {
        *self == Self::default()
    }
}

impl Shorthand for Disk {
    type Full = Self;
    const EXPECTED: &str = "\"hdd\", \"ssd\", \"auto\", or a table such as { iops = 500 }";

    fn from_full(disk: Self) -> Self {
        disk
    }

    /// Random reads and streaming of a 7,200 rpm disk, and of a SATA flash drive.
    fn from_word(profile: &str) -> Option<Self> {
        let (iops, megabytes) = match profile {
            "auto" => return Some(Self { is_auto: true, ..Self::default() }),
            "hdd" => (150, 150),
            "ssd" => (20_000, 500),
            _ => return None,
        };
        Some(Self {
            iops: NonZeroU32::new(iops),
            bandwidth: Some(Bandwidth(megabytes * 1_000_000)),
            is_auto: false,
        })
    }
}

/// As a flag gives it: `hdd`, `ssd`, or limits such as `3000,250MB/s`.
impl FromStr for Disk {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(disk) = Self::from_word(text).filter(|disk| !disk.is_auto) {
            return Ok(disk);
        }
        let mut disk = Self::default();
        for limit in text.split(',').map(str::trim) {
            let iops = limit.to_lowercase().trim_end_matches("iops").trim_end().parse().ok();
            let is_new = match (iops, limit.parse::<Bandwidth>()) {
                (Some(iops), _) => disk.iops.replace(iops).is_none(),
                (_, Ok(rate @ Bandwidth(1..))) => disk.bandwidth.replace(rate).is_none(),
                _ => false,
            };
            if !is_new {
                return Err(Error::input(
                    "write a disk as hdd, ssd, or its IOPS and bandwidth, like 3000,250MB/s",
                ));
            }
        }
        Ok(disk)
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.iops, self.bandwidth) {
            _ if self.is_auto => f.write_str("sized at the start"),
            (None, None) => f.write_str("unthrottled"),
            (Some(iops), None) => write!(f, "{iops} IOPS"),
            (None, Some(bandwidth)) => write!(f, "{bandwidth}"),
            (Some(iops), Some(bandwidth)) => write!(f, "{iops} IOPS, {bandwidth}"),
        }
    }
}
