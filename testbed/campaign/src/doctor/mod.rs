//! What this machine can do, found by trying, and what would add noise.

mod self_test;

use std::path::Path;

use agent::Stop;
use agent::process::tool;
use agent::spec::{Checkup, Disk, Limits};
use agent::sys;
use agent::wait::check_stop;
use machines::NoKvm;
use machines::kernel::RUNNING;
use serde::Serialize;
use trial::Result;
use trial::units::Size;

pub use self_test::self_test;

#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    pub uses: Vec<Readiness>,
    pub abilities: Vec<Checkup>,
    pub noise: Vec<Checkup>,
}

/// Whether the machine is fit for one use, such as guests.
#[derive(Clone, Debug, Serialize)]
pub struct Readiness {
    pub name: String,
    /// All that it cannot do without works.
    pub ready: bool,
    /// The names of the abilities that bear on it.
    pub abilities: Vec<String>,
}

impl Diagnosis {
    fn add(&mut self, name: &str, needed: Vec<Checkup>, helpful: Vec<Checkup>) {
        let ready = needed.iter().all(|checkup| checkup.fine);
        let abilities = needed.iter().chain(&helpful).map(|checkup| checkup.name.clone()).collect();
        self.uses.push(Readiness { name: name.into(), ready, abilities });
        self.abilities.extend(needed.into_iter().chain(helpful));
    }
}

/// `kernel`, or else the running one, is booted to try KVM, which nothing else can prove.
pub fn diagnose(work_dir: &Path, kernel: Option<&str>, stop: Stop) -> Result<Diagnosis> {
    // First, while coldserve itself is not the load.
    let mut diagnosis = Diagnosis { uses: Vec::new(), abilities: Vec::new(), noise: sys::noise() };
    let work_dir = std::path::absolute(work_dir)?;
    let limit = |memory, disk| machines::try_limits(Limits { memory, disk }, &work_dir, stop);
    let throttle = Disk { iops: std::num::NonZeroU32::new(100), ..Disk::default() };
    let cpus = sys::split_cpus()?;
    let memory_limit =
        Checkup::tried("memory limit", limit(Some(Size(64 << 20)), Disk::default()), "");
    let mut helpful = vec![
        Checkup::tried("disk throttle", limit(None, throttle), ""),
        Checkup::new(
            "separate CPUs",
            cpus.instrument != cpus.subject,
            format!("generator {:?}, server {:?}", cpus.instrument, cpus.subject),
            "use two CPUs or more",
        ),
    ];
    if !sys::IS_LINUX {
        kernel.map(|_| sys::require_linux("guests")).transpose()?;
        // There the limit is the machine's own memory.
        helpful.insert(0, memory_limit);
        diagnosis.add("local trials", Vec::new(), helpful);
        return check_stop(stop).map(|()| diagnosis);
    }
    let remedy = "run as root with tracefs mounted on /sys/kernel/tracing, or trace in a guest";
    helpful.push(Checkup::tried("tracing", sys::can_trace(), remedy));
    diagnosis.add("local trials", vec![memory_limit], helpful);

    let qemu = machines::try_qemu(stop);
    let needed = vec![
        Checkup::new("QEMU", qemu.is_ok(), qemu.unwrap_or_else(|error| error.to_string()), ""),
        Checkup::tried("mke2fs", tool::command("mke2fs", "e2fsprogs").map(drop), ""),
    ];
    let remedy = "the generator will run inside guests; allow /dev/net/tun and user namespaces";
    let tap = Checkup::tried("tap device", machines::try_tap(stop), remedy);
    diagnosis.add("guests", needed, vec![kvm(kernel, &work_dir, stop)?, tap]);

    let tools = Checkup::tried("build tools", machines::kernel::try_tools(stop), "");
    diagnosis.add("kernel builds", vec![tools], Vec::new());
    check_stop(stop).map(|()| diagnosis)
}

fn kvm(kernel: Option<&str>, work_dir: &Path, stop: Stop) -> Result<Checkup> {
    let tried = match (kernel, NoKvm::at_a_glance()) {
        (Some(kernel), _) => Ok(machines::try_kvm(kernel, work_dir, stop)?),
        (None, None) => machines::try_kvm(RUNNING, work_dir, stop),
        (None, reason) => Ok(reason),
    };
    Ok(match tried {
        Ok(None) => Checkup::new("KVM", true, "boots a kernel", ""),
        Ok(Some(reason)) => Checkup::new(
            "KVM",
            false,
            format!("guests will be emulated: {reason}"),
            reason.remedy(),
        ),
        Err(error) => {
            let found = format!("/dev/kvm opens, but was not tried: {error}");
            Checkup::new("KVM", false, found, "pass --kernel to try it")
        }
    })
}
