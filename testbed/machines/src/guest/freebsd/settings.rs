//! A FreeBSD guest's sysctls and loader tunables.
//!
//! A name does not tell which of the two it is. So the loader gets every one, and after the boot,
//! any that does not read back is set as a sysctl.

use agent::spec::Tunables;
use trial::units::Size;
use trial::{Error, Facts, Result};

/// With these, a boot waits for nothing and a panic ends QEMU at once. Old releases shun MSI on
/// QEMU's chipset, and would have the disks and the network share one interrupt.
const FOR_EVERY_GUEST: [(&str, &str); 11] = [
    ("console", "comconsole"),
    ("comconsole_speed", "115200"),
    ("autoboot_delay", "-1"),
    ("beastie_disable", "YES"),
    ("init_script", "/coldserve/rc"),
    ("kern.panic_reboot_wait_time", "0"),
    ("hw.pci.honor_msi_blacklist", "0"),
    ("hw.memtest.tests", "0"),
    // Probing for a keyboard and a mouse is a busy wait, and most of a boot that counts instructions.
    ("hint.atkbdc.0.disabled", "1"),
    ("hint.atkbd.0.disabled", "1"),
    ("hint.psm.0.disabled", "1"),
];
/// Linux's limit on a listen queue. With FreeBSD's 128, bursts would overflow there alone.
const LISTEN_QUEUE: (&str, &str) = ("kern.ipc.somaxconn", "4096");
const ARC_LIMIT: &str = "vfs.zfs.arc.max";
/// Its name before release 13.
const OLD_ARC_LIMIT: &str = "vfs.zfs.arc_max";
/// ZFS ignores a limit on its ARC below 64 MiB.
const LEAST_ZFS_CACHE: Size = Size(80 << 20);
/// The ARC shrinks slowly. With the usual 12 tries to free memory, the server is killed first.
const PATIENCE: (&str, &str) = ("vm.pageout_oom_seq", "4096");
/// A console's line holds 255 bytes.
const LONGEST: usize = 150;

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings(Facts);

impl Settings {
    /// `zfs_cache` is the memory that ZFS shares with the page cache, if it is in use and limited.
    pub(crate) fn new(given: &Tunables, zfs_cache: Option<Size>) -> Result<Self> {
        if let Some(cache) = zfs_cache.filter(|&cache| cache < LEAST_ZFS_CACHE) {
            return Err(Error::input(format!(
                "ZFS cannot do with a cache of {cache}; give it {LEAST_ZFS_CACHE} or more"
            )));
        }
        // ZFS's buffers in flight need the rest.
        let arc = zfs_cache.map(|cache| Size(cache.0 / 5 * 4));
        let given = given.0.iter().map(|(path, value)| Ok((name(path, value)?, value.clone())));
        let given = given.collect::<Result<Facts>>()?;
        let limits_arc = given.contains_key(OLD_ARC_LIMIT);
        let mut all = Facts::from([(LISTEN_QUEUE.0.into(), LISTEN_QUEUE.1.into())]);
        all.extend(arc.filter(|_| !limits_arc).map(|arc| (ARC_LIMIT.into(), arc.0.to_string())));
        all.extend(arc.map(|_| (PATIENCE.0.into(), PATIENCE.1.into())));
        all.extend(given);
        Ok(Self(all))
    }

    /// Each as `NAME=VALUE`.
    pub(crate) fn assignments(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(name, value)| format!("{name}={value}"))
    }

    pub(super) fn loader_lines(&self) -> Vec<String> {
        let own = self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        own.chain(FOR_EVERY_GUEST).map(|(name, value)| format!("{name}=\"{value}\"")).collect()
    }
}

/// The loader has no way to quote, so a setting must be plain.
fn name(path: &str, value: &str) -> Result<String> {
    let Some(name) = path.strip_prefix("/proc/sys/").map(|name| name.replace('/', ".")) else {
        return Err(Error::input(format!(
            "FreeBSD has no {path}; `set` takes names such as kern.maxvnodes there"
        )));
    };
    let is_plain = |text: &str, others: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    if !name.contains('.') || name.starts_with('-') || !is_plain(&name, "._-%") {
        Err(Error::input(format!("{name:?} is no sysctl's name; change or remove it in `set`")))
    } else if !is_plain(value, " ._-+,:/=") || name.len() + value.len() > LONGEST {
        Err(Error::input(format!(
            "FreeBSD's loader cannot take {value:?} for {name}; use a short value of letters and digits"
        )))
    } else {
        Ok(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assignments(set: &str, arc_mib: Option<u64>) -> Result<String> {
        let settings =
            Settings::new(&toml::from_str(set).unwrap(), arc_mib.map(|mib| Size(mib << 20)))?;
        Ok(settings.assignments().collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn the_users_settings_win_over_ours() {
        assert_eq!(
            assignments("vfs.read_max = 8", Some(80)).unwrap(),
            "kern.ipc.somaxconn=4096 vfs.read_max=8 vfs.zfs.arc.max=67108864 vm.pageout_oom_seq=4096"
        );
        assert_eq!(
            assignments("kern.ipc.somaxconn = 9\nvfs.zfs.arc_max = 0", Some(80)).unwrap(),
            "kern.ipc.somaxconn=9 vfs.zfs.arc_max=0 vm.pageout_oom_seq=4096"
        );
    }

    #[test]
    fn what_the_loader_would_misread_is_refused() {
        for set in [
            "a.b = 'x\"'",
            "a.b = '$x'",
            "a.b = \"1\\nexec=boot\"",
            "exec = 'boot'",
            "'a.b c' = 1",
            "'/sys/kernel/mm' = 1",
        ] {
            assert!(assignments(set, None).is_err(), "{set}");
        }
        assert!(assignments("", Some(48)).unwrap_err().to_string().contains("80MiB or more"));
    }
}
