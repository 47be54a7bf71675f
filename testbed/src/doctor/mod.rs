//! What this machine can do, found by trying, and what would add noise.

mod self_test;

use std::path::Path;
use std::sync::atomic::AtomicBool;

use serde::Serialize;
use trial::Result;
use trial::units::Size;

pub use self_test::self_test;

use crate::spec::{Checkup, Disk, Limits};
use crate::wait::check_stop;
use crate::{guest, sys, target};

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    pub abilities: Vec<Checkup>,
    pub noise: Vec<Checkup>,
}

/// `kernel` is booted to try KVM, which nothing else can prove.
pub fn diagnose(work_dir: &Path, kernel: Option<&str>, stop: &AtomicBool) -> Result<Diagnosis> {
    // First, while coldserve itself is not the load.
    let noise = sys::noise();
    let work_dir = std::path::absolute(work_dir)?;
    let limit = |memory, disk| target::try_limits(Limits { memory, disk }, &work_dir, stop);
    let throttle = Disk { iops: std::num::NonZeroU32::new(100), ..Disk::default() };
    let cpus = sys::split_cpus()?;
    let mut abilities = vec![
        Checkup::tried("memory limit", limit(Some(Size(64 << 20)), Disk::default()), ""),
        Checkup::tried("disk throttle", limit(None, throttle), ""),
        Checkup::new(
            "separate CPUs",
            cpus.instrument != cpus.subject,
            format!("generator {:?}, server {:?}", cpus.instrument, cpus.subject),
            "use two CPUs or more",
        ),
    ];
    if sys::IS_LINUX {
        abilities.extend(only_on_linux(kernel, &work_dir, stop)?);
    } else if kernel.is_some() {
        sys::require_linux("guests")?;
    }
    check_stop(stop).map(|()| Diagnosis { abilities, noise })
}

fn only_on_linux(kernel: Option<&str>, work_dir: &Path, stop: &AtomicBool) -> Result<[Checkup; 4]> {
    let kvm_remedy =
        "guests will be emulated; enable virtualisation in the firmware, and join the group kvm";
    let kvm = match guest::try_kvm(kernel, work_dir, stop)? {
        Some(works) => Checkup::new(
            "KVM",
            works,
            if works { "boots a kernel" } else { "boots no kernel" },
            kvm_remedy,
        ),
        None => Checkup::new(
            "KVM",
            false,
            "/dev/kvm opens, which does not show that it works",
            "pass --kernel to try it",
        ),
    };
    Ok([
        Checkup::tried("QEMU", guest::try_qemu(), ""),
        kvm,
        Checkup::tried(
            "tap device",
            guest::try_tap(stop),
            "the generator will run inside guests; allow /dev/net/tun and user namespaces",
        ),
        Checkup::tried(
            "tracing",
            sys::can_trace(),
            "run as root with tracefs mounted on /sys/kernel/tracing, or trace in a guest",
        ),
    ])
}
