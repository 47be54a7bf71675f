use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getppid};

use super::read;
use crate::sys::CpuSplit;

const THIS_THREAD: Pid = Pid::from_raw(0);

pub(crate) fn split_cpus() -> io::Result<CpuSplit> {
    let allowed = sched_getaffinity(THIS_THREAD)?;
    let core = |cpu: usize| {
        let siblings =
            read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"))?;
        siblings.split([',', '-']).next()?.parse().ok()
    };
    let cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
    Ok(CpuSplit::new(cpus.map(|cpu| (cpu, core(cpu).unwrap_or(cpu))).collect()))
}

fn cpu_set(cpus: &[usize]) -> io::Result<CpuSet> {
    let mut set = CpuSet::new();
    cpus.iter().try_for_each(|&cpu| set.set(cpu))?;
    Ok(set)
}

/// Pins this thread, and those that it starts later.
pub(crate) fn pin(cpus: &[usize]) -> io::Result<()> {
    Ok(sched_setaffinity(THIS_THREAD, &cpu_set(cpus)?)?)
}

/// Makes the child start inside control groups and on `cpus` (any, if empty), so that its first
/// page is already counted, and die when the calling thread does.
pub(crate) fn confine(
    command: &mut Command,
    entrances: Vec<File>,
    cpus: &[usize],
) -> io::Result<()> {
    let (cpus, parent) = ((!cpus.is_empty()).then(|| cpu_set(cpus)).transpose()?, Pid::this());
    let enter = move || {
        set_pdeathsig(Signal::SIGKILL)?;
        if getppid() != parent {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        cpus.as_ref().map(|cpus| sched_setaffinity(THIS_THREAD, cpus)).transpose()?;
        entrances.iter().try_for_each(|mut entrance| entrance.write_all(b"0"))
    };
    // SAFETY: between fork and exec, `enter` makes only system calls: it takes no lock and
    // allocates nothing.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

/// After [`confine`], for a server that must be left to stop its own workers.
pub(crate) fn end_in_order_with_parent(command: &mut Command) {
    // SAFETY: between fork and exec, this makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGTERM)?)) };
}

/// Leaves `descriptor` open, under the same number, in this child and no other.
pub(crate) fn pass_on(command: &mut Command, descriptor: OwnedFd) {
    let keep_open = move || Ok(fcntl(&descriptor, FcntlArg::F_SETFD(FdFlag::empty())).map(drop)?);
    // SAFETY: between fork and exec, `keep_open` makes one system call and allocates nothing.
    unsafe { command.pre_exec(keep_open) };
}

/// When memory runs out, the server should die, not the agent that would report it.
pub(crate) fn kill_first_for_memory(process: u32) {
    // If this fails, the kernel goes by size, and the server is usually the largest anyway.
    let _ = std::fs::write(format!("/proc/{process}/oom_score_adj"), "1000");
}

/// A path to this process's program that holds even after its file is deleted.
pub(crate) fn running_program() -> PathBuf {
    format!("/proc/{}/exe", std::process::id()).into()
}
