//! Whether guests can have KVM, and if not, why.

use std::fmt;
use std::io::ErrorKind;
use std::path::Path;

use trial::Error;

/// Why a guest's CPU is emulated.
#[derive(Clone, Debug, PartialEq)]
pub enum NoKvm {
    Forbidden,
    /// Only emulation counts instructions.
    Counting,
    /// That is also what gives a guest virtual time.
    VirtualTime,
    /// A /dev/kvm on such a CPU is made in software, as PVM is. It runs no stock kernel at speed,
    /// and a try is a risk to the host.
    NoVirtualisation,
    NoDevice,
    NoPermission,
    /// What QEMU said, or how the boot ended.
    Failed(String),
    /// The seconds that a boot was given.
    Slow(u64),
}

impl NoKvm {
    /// What can be told without a boot. A machine can have /dev/kvm and yet run no guest on it.
    pub fn at_a_glance() -> Option<Self> {
        let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        Self::judging_by(&cpuinfo, Path::new("/dev/kvm"))
    }

    fn judging_by(cpuinfo: &str, device: &Path) -> Option<Self> {
        let flags = cpuinfo.lines().filter(|line| line.starts_with("flags"));
        if !flags.flat_map(str::split_whitespace).any(|flag| matches!(flag, "vmx" | "svm")) {
            return Some(Self::NoVirtualisation);
        }
        let error = std::fs::File::options().read(true).write(true).open(device).err()?;
        Some(match error.kind() {
            ErrorKind::NotFound => Self::NoDevice,
            ErrorKind::PermissionDenied => Self::NoPermission,
            _ => Self::Failed(format!("cannot open {}: {error}", device.display())),
        })
    }

    /// The same for a target's `kvm`, which may forbid it.
    pub fn before_a_boot(wish: Option<bool>) -> Option<Self> {
        if wish == Some(false) { Some(Self::Forbidden) } else { Self::at_a_glance() }
    }

    /// Has `boot` try KVM if it may work, and emulation if that fails. `boot` is told whether to
    /// emulate.
    pub fn boot_as_wished<T>(
        wish: Option<bool>,
        boot: impl Fn(bool) -> trial::Result<T>,
    ) -> trial::Result<(T, Option<Self>)> {
        let reason = match Self::before_a_boot(wish).map_or_else(|| Ok(boot(false)), Err) {
            Ok(Err(error)) if error.kind() == trial::ErrorKind::Environment && wish.is_none() => {
                Self::of_failure(&error)
            }
            Ok(booted) => return Ok((booted?, None)),
            Err(reason) => reason.accepted(wish)?,
        };
        Ok((boot(true)?, Some(reason)))
    }

    /// Keeps the cause, and leaves out the console that follows it.
    pub fn of_failure(error: &Error) -> Self {
        Self::Failed(error.to_string().lines().next().unwrap_or_default().into())
    }

    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Forbidden | Self::Counting | Self::VirtualTime => "leave that out to try KVM",
            Self::NoVirtualisation => {
                "turn it on in the firmware, or in a virtual machine ask for nested virtualisation"
            }
            Self::NoDevice => "load kvm_intel or kvm_amd, or pass /dev/kvm into the container",
            Self::NoPermission => "run `sudo usermod -aG kvm $USER`, and log in again",
            Self::Failed(_) => "stop any other hypervisor, or set `kvm = false`",
            Self::Slow(_) => {
                "`kvm = true` waits for `boot_timeout`, and `kvm = false` saves the try"
            }
        }
    }

    /// What a reader of the results must know first.
    pub fn notice(&self) -> String {
        if *self == Self::Counting {
            return "Instructions are counted on an emulated CPU. A count is not a time: it leaves out \
                    cache misses, contention, and most of what mitigations cost."
                .into();
        } else if *self == Self::VirtualTime {
            return "Times are those of a simulated network, by the guest's own clock. They hold on any \
                    host, and say nothing of the CPU."
                .into();
        }
        format!(
            "Emulated: {self}; {}. Page-cache counts and disk-bound throughput hold; CPU-bound times do not.",
            self.remedy()
        )
    }

    /// Fails if the target's `kvm` demands it.
    pub fn accepted(self, wish: Option<bool>) -> trial::Result<Self> {
        let remedy = match self {
            Self::Slow(_) => "raise `boot_timeout`",
            _ => self.remedy(),
        };
        match wish {
            Some(true) => Err(Error::environment(format!("`kvm = true`, but {self}; {remedy}"))),
            _ => Ok(self),
        }
    }
}

impl fmt::Display for NoKvm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forbidden => f.write_str("the target has `kvm = false`"),
            Self::Counting => f.write_str("the target counts instructions"),
            Self::VirtualTime => f.write_str("the target runs in virtual time"),
            Self::NoVirtualisation => f.write_str("the CPU offers neither VT-x nor AMD-V for KVM"),
            Self::NoDevice => f.write_str("there is no /dev/kvm"),
            Self::NoPermission => f.write_str("this user may not open /dev/kvm"),
            Self::Failed(cause) => write!(f, "KVM failed: {cause}"),
            Self::Slow(seconds) => write!(f, "under KVM, a guest did not boot in {seconds} s"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_a_whole_cpu_flag_and_a_device_that_opens() {
        let judged = |cpuinfo, device: &str| NoKvm::judging_by(cpuinfo, Path::new(device));
        assert_eq!(
            judged("processor\t: 0\nflags\t\t: fpu vmx sse\nvmx flags\t: ept\n", "/dev/null"),
            None
        );
        assert_eq!(judged("flags\t\t: fpu svm\n", "/dev/no-kvm"), Some(NoKvm::NoDevice));
        assert_eq!(
            judged("model name\t: svm\nflags\t\t: fpu hypervisor svm_lock\n", "/dev/null"),
            Some(NoKvm::NoVirtualisation)
        );
    }
}
