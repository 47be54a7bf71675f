//! What a result depends on besides the experiment.

use std::path::Path;

use nix::sys::personality::{self, Persona};
use procfs::{ConfigSetting, Current, Meminfo};
use trial::units::rounded_size;
use trial::{Context, Facts, Result, environment};

use super::disk::{Storage, mount_of};
use super::read;
use crate::sys::Kernel;

const SETTINGS: [(&str, &str); 11] = [
    ("net.listen_queue", "/proc/sys/net/core/somaxconn"),
    ("cpu.governor", "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
    ("cpu.online", "/sys/devices/system/cpu/online"),
    ("clock_source", "/sys/devices/system/clocksource/clocksource0/current_clocksource"),
    ("selinux.enforce", "/sys/fs/selinux/enforce"),
    ("huge_pages.transparent", "/sys/kernel/mm/transparent_hugepage/enabled"),
    ("huge_pages.reserved", "/proc/sys/vm/nr_hugepages"),
    ("multi_gen_lru", "/sys/kernel/mm/lru_gen/enabled"),
    ("vm.swappiness", "/proc/sys/vm/swappiness"),
    ("vm.watermark_boost_factor", "/proc/sys/vm/watermark_boost_factor"),
    ("tcp.congestion_control", "/proc/sys/net/ipv4/tcp_congestion_control"),
];
const QUEUE_SETTINGS: [&str; 2] = ["scheduler", "max_sectors_kb"];

pub fn kernel() -> Result<Kernel> {
    let names = nix::sys::utsname::uname().context("cannot read the kernel's name")?;
    Ok(Kernel {
        release: names.release().to_string_lossy().into_owned(),
        build: names.version().to_string_lossy().into_owned(),
        arguments: read("/proc/cmdline").unwrap_or_default(),
    })
}

pub fn memory_bytes() -> Result<u64> {
    Ok(Meminfo::current().context("cannot read the size of memory")?.mem_total)
}

/// What a program could take, outside any control group.
pub fn available_bytes() -> Option<u64> {
    Meminfo::current().ok()?.mem_available
}

/// This machine's name and hardware, which a guest's results also depend on.
pub fn machine() -> String {
    let name = nix::unistd::gethostname().unwrap_or_default();
    let cpus = read("/sys/devices/system/cpu/present").unwrap_or_default();
    format!(
        "{}, {}, CPUs {cpus}",
        name.display(),
        cpu_model().unwrap_or(std::env::consts::ARCH.into())
    )
}

fn cpu_model() -> Option<String> {
    Some(procfs::CpuInfo::current().ok()?.model_name(0)?.to_owned())
}

/// The system's level, or 0 under `setarch -R`, which children inherit.
pub(super) fn aslr() -> Option<String> {
    let is_off = personality::get().is_ok_and(|flags| flags.contains(Persona::ADDR_NO_RANDOMIZE));
    if is_off { Some("0".into()) } else { read("/proc/sys/kernel/randomize_va_space") }
}

/// `folder` holds the file set.
pub fn describe(folder: &Path) -> Result<Facts> {
    let (kernel, mount, disk) = (kernel()?, mount_of(folder), Storage::holding(folder));
    let mut facts = Facts::new();
    let mut add = |key: &str, value: Option<String>| {
        facts.insert(key.to_owned(), value.unwrap_or("absent".into()))
    };
    add("coldserve.version", Some(env!("CARGO_PKG_VERSION").into()));
    add(environment::MACHINE, Some(machine()));
    add("kernel.release", Some(kernel.release));
    add("kernel.build", Some(kernel.build));
    add("kernel.command_line", Some(kernel.arguments));
    add("cgroup.version", super::cgroup::version());
    add("cpu.model", cpu_model());
    add("memory.total", Some(rounded_size(memory_bytes()?)));
    add("file_system", mount.map(|mount| mount.fs_type));
    add("aslr", aslr());
    add("disk.read_ahead_kb", disk.as_ref().and_then(|disk| read(&disk.read_ahead)));
    for (key, path) in SETTINGS {
        add(key, read(path).map(selected));
    }
    for name in QUEUE_SETTINGS {
        let value = disk.as_ref().and_then(|disk| read(disk.queue()?.join(name)));
        add(&format!("disk.{name}"), value.map(selected));
    }
    for entry in
        std::fs::read_dir("/sys/devices/system/cpu/vulnerabilities").into_iter().flatten().flatten()
    {
        add(&format!("mitigation.{}", entry.file_name().display()), read(entry.path()));
    }
    for (option, setting) in procfs::kernel_config().unwrap_or_default() {
        let value = match setting {
            ConfigSetting::Yes => "y".into(),
            ConfigSetting::Module => "m".into(),
            ConfigSetting::Value(value) => value,
        };
        add(&option, Some(value));
    }
    Ok(facts)
}

/// The choice in force in `always [madvise] never`; other text as it is.
pub(super) fn selected(text: String) -> String {
    text.split(['[', ']']).nth(1).map(str::to_owned).unwrap_or(text)
}
