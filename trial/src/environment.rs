//! The facts of an environment that two results must share to be compared fairly, and the
//! settings that an upgrade may change.

/// The hardware, and the host's name.
pub const MACHINE: &str = "machine";
/// `yes` where the CPU was emulated, so that CPU-bound times do not hold.
pub const EMULATED: &str = "emulated";
/// `instructions` in a guest whose clock counted those.
pub const CLOCK: &str = "guest.clock";
/// Its value in a trial over a simulated network, which counts no instructions.
pub const VIRTUAL: &str = "virtual";
/// What bounded the page cache.
pub const CACHE: &str = "cache";
/// The disk's throttle.
pub const DISK: &str = "disk";
pub const GUEST_FILE_SYSTEM: &str = "guest.file system";
/// The kind of disk and network card that a guest had.
pub const DEVICES: &str = "guest.devices";

/// The kernel's name for itself: `Linux` or `FreeBSD`.
pub const SYSTEM: &str = "kernel.name";
pub const LINUX: &str = "Linux";
pub const FREEBSD: &str = "FreeBSD";

/// A setting of the page cache, the disk or TCP whose default differs between kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    /// Its key in an environment.
    pub key: &'static str,
    /// Where a guest has it.
    pub path: &'static str,
    pub name: &'static str,
    /// The only system that has it.
    system: &'static str,
}

impl Setting {
    pub const MULTI_GEN_LRU: Self =
        Self::new("multi_gen_lru", "/sys/kernel/mm/lru_gen/enabled", "multi-generational LRU");
    pub const READ_AHEAD: Self =
        Self::new("disk.read_ahead_kb", "/sys/block/vda/queue/read_ahead_kb", "read-ahead");
    pub const WATERMARK_BOOST: Self = Self::new(
        "vm.watermark_boost_factor",
        "/proc/sys/vm/watermark_boost_factor",
        "the watermark boost",
    );
    pub const CONGESTION_CONTROL: Self = Self::new(
        "tcp.congestion_control",
        "/proc/sys/net/ipv4/tcp_congestion_control",
        "TCP's congestion control",
    );
    pub const FREEBSD_READ_AHEAD: Self = Self {
        system: FREEBSD,
        ..Self::new("disk.read_max", "/proc/sys/vfs/read_max", "vfs.read_max")
    };
    pub const ALL: [Self; 9] = [
        Self::FREEBSD_READ_AHEAD,
        Self::MULTI_GEN_LRU,
        Self::READ_AHEAD,
        Self::WATERMARK_BOOST,
        Self::new(
            "disk.max_sectors_kb",
            "/sys/block/vda/queue/max_sectors_kb",
            "the largest disk request",
        ),
        Self::new("disk.scheduler", "/sys/block/vda/queue/scheduler", "the I/O scheduler"),
        Self::new("vm.swappiness", "/proc/sys/vm/swappiness", "swappiness"),
        Self::new(
            "huge_pages.transparent",
            "/sys/kernel/mm/transparent_hugepage/enabled",
            "transparent huge pages",
        ),
        Self::CONGESTION_CONTROL,
    ];

    const fn new(key: &'static str, path: &'static str, name: &'static str) -> Self {
        Self { key, path, name, system: LINUX }
    }

    /// Its value as it would be written, if the system has it.
    pub fn value_in(self, environment: &crate::Facts) -> Option<String> {
        let is_its_system = environment.get(SYSTEM).map_or(LINUX, String::as_str) == self.system;
        let value =
            environment.get(self.key).filter(|value| is_its_system && *value != "absent")?;
        Some(match self {
            Self::MULTI_GEN_LRU if value.trim_start_matches(['0', 'x']).is_empty() => "n".into(),
            Self::MULTI_GEN_LRU => "y".into(),
            _ => value.clone(),
        })
    }

    /// Its values in two systems of one kind, if both are known and they differ. A Linux without
    /// multi-generational LRU behaves as one that has it off.
    pub fn change(self, environments: [&crate::Facts; 2]) -> Option<[String; 2]> {
        let [old, new] = environments.map(|facts| {
            let is_off = self == Self::MULTI_GEN_LRU && facts.contains_key(self.key);
            self.value_in(facts).or(is_off.then(|| "n".into()))
        });
        Some([old?, new?]).filter(|[old, new]| old != new)
    }

    /// The command that gives it this value on a real machine.
    pub fn command(self, value: &str) -> String {
        match self.system {
            FREEBSD => format!("sysctl {}={value}", self.name),
            _ => format!("echo {value} > {}", self.path.replace("/vda/", "/DISK/")),
        }
    }

    /// A value in words.
    pub fn shown(self, value: &str) -> String {
        match (value, value.parse::<u64>()) {
            ("y", _) => "on".into(),
            ("n", _) => "off".into(),
            (_, Ok(kib)) if self.key.ends_with("_kb") => {
                crate::units::rounded_size(kib.saturating_mul(1024))
            }
            _ => value.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Facts;

    #[test]
    fn settings_are_compared_only_within_their_own_system() {
        // Both systems record their huge pages under one key, each in its own terms.
        let facts = |system: &str, value: &str| {
            let all =
                [(SYSTEM, system), ("huge_pages.transparent", value), ("disk.read_max", value)];
            Facts::from(all.map(|(key, value)| (key.into(), value.into())))
        };
        let changed = |old, new| {
            let sides = [&facts(old, "1"), &facts(new, "0")];
            let changed = Setting::ALL.into_iter().filter(|one| one.change(sides).is_some());
            Vec::from_iter(changed.map(|setting| setting.command("1")))
        };
        assert_eq!(changed(LINUX, LINUX), ["echo 1 > /sys/kernel/mm/transparent_hugepage/enabled"]);
        assert_eq!(changed(FREEBSD, FREEBSD), ["sysctl vfs.read_max=1"]);
        assert!(changed(LINUX, FREEBSD).is_empty() && changed(FREEBSD, LINUX).is_empty());
    }
}
