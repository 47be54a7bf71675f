//! What on this machine would make identical runs disagree.

use std::time::Duration;

use procfs::{Current, CurrentSI, KernelStats, Meminfo};

use super::{field, read};
use crate::spec::Checkup;

const WATCHED_FOR: Duration = Duration::from_secs(1);
const MOST_STEAL: f64 = 0.01;
const MOST_OTHER_LOAD: f64 = 0.05;

/// A setting, the values that are quiet (as is its absence), and the remedy for the others.
const SETTINGS: [(&str, &str, &[&str], &str); 5] = [
    (
        "frequency scaling",
        "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor",
        &["performance"],
        "cpupower frequency-set -g performance",
    ),
    ("frequency boost", "/sys/devices/system/cpu/cpufreq/boost", &["0"], "write 0 to that file"),
    ("turbo", "/sys/devices/system/cpu/intel_pstate/no_turbo", &["1"], "write 1 to that file"),
    ("SELinux", "/sys/fs/selinux/enforce", &["0"], "keep it the same on all systems compared"),
    (
        "DAMON reclaim",
        "/sys/module/damon_reclaim/parameters/enabled",
        &["N"],
        "write N to that file, or measure in a guest",
    ),
];

pub fn noise() -> Vec<Checkup> {
    let setting = |(name, path, quiet, remedy): (&str, &str, &[&str], &str)| match read(path) {
        Some(value) => Checkup::new(
            name,
            quiet.contains(&value.as_str()),
            format!("{path} is {value}"),
            remedy,
        ),
        None => Checkup::new(name, true, "not present", ""),
    };
    let swap = Meminfo::current().map_or(0, |memory| memory.swap_total);
    let is_running = |name| {
        let mut all = procfs::process::all_processes().into_iter().flatten().flatten();
        all.any(|process| process.stat().is_ok_and(|stat| stat.comm.starts_with(name)))
    };
    let (has_damon, has_oomd) = (is_running("kdamond"), is_running("systemd-oomd"));
    let mut checkups = Vec::from(SETTINGS.map(setting));
    let is_random = super::environment::aslr().is_some_and(|level| level != "0");
    checkups.push(Checkup::new(
        "ASLR",
        !is_random,
        if is_random { "on" } else { "off" },
        "start coldserve with `setarch -R`; it matters only for CPU-bound results",
    ));
    checkups.push(Checkup::new(
        "systemd-oomd",
        !has_oomd,
        if has_oomd { "running, and may kill a server under pressure" } else { "not running" },
        crate::spec::OOMD_REMEDY,
    ));
    checkups.push(Checkup::new(
        "swap",
        swap == 0,
        trial::units::rounded_size(swap),
        "servers under a limit never swap, but the generator may: swapoff -a",
    ));
    checkups.extend(watch(has_damon).into_iter().flatten());
    checkups
}

fn watch(has_damon: bool) -> Option<[Checkup; 3]> {
    let sample = || {
        let (cpu, vmstat) = (KernelStats::current().ok()?.total, read("/proc/vmstat")?);
        let busy = cpu.user + cpu.nice + cpu.system + cpu.irq? + cpu.softirq? + cpu.iowait?;
        let reclaimed = ["pgsteal_kswapd", "pgsteal_proactive"]
            .iter()
            .filter_map(|key| field(&vmstat, key))
            .sum();
        Some([busy, cpu.steal?, cpu.idle, reclaimed])
    };
    let before = sample()?;
    std::thread::sleep(WATCHED_FOR);
    let after = sample()?;
    let [busy, steal, idle, reclaimed] =
        [0, 1, 2, 3].map(|index| after[index].saturating_sub(before[index]) as f64);
    let share = |name, ticks: f64, most, remedy| {
        let share = ticks / (busy + steal + idle).max(1.0);
        Checkup::new(name, share <= most, format!("{:.1}% of CPU time", 100.0 * share), remedy)
    };
    let reclaim = format!(
        "{reclaimed} pages in a second{}",
        if has_damon { "; a DAMON thread is running" } else { "" }
    );
    Some([
        Checkup::new(
            "background reclaim",
            reclaimed == 0.0 && !has_damon,
            reclaim,
            "it evicts files behind a trial's back; measure in a guest",
        ),
        share("steal time", steal, MOST_STEAL, "use a machine whose CPUs are not shared"),
        share("other load", busy, MOST_OTHER_LOAD, "stop other work"),
    ])
}

pub fn can_trace() -> std::io::Result<()> {
    Ok(nix::unistd::access(super::tracer::INSTANCES, nix::unistd::AccessFlags::W_OK)?)
}
