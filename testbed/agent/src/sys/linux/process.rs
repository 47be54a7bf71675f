use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::prctl::{set_pdeathsig, set_thp_disable};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use procfs::process::{Process, Task};

use super::read;
use crate::sys::CpuSplit;

const THIS_THREAD: Pid = Pid::from_raw(0);

pub fn split_cpus() -> io::Result<CpuSplit> {
    let allowed = sched_getaffinity(THIS_THREAD)?;
    let core = |cpu: usize| {
        let siblings =
            read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"))?;
        siblings.split([',', '-']).next()?.parse().ok()
    };
    let cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
    Ok(CpuSplit::new(cpus.map(|cpu| (cpu, core(cpu).unwrap_or(cpu))).collect()))
}

/// Pins this thread, and those that it starts later. It allocates nothing.
pub fn pin(cpus: &[usize]) -> io::Result<()> {
    Ok(sched_setaffinity(THIS_THREAD, &cpu_set(cpus)?)?)
}

pub(in crate::sys) fn refuse_huge_pages() -> io::Result<()> {
    Ok(set_thp_disable(true)?)
}

fn cpu_set(cpus: &[usize]) -> nix::Result<CpuSet> {
    let mut set = CpuSet::new();
    cpus.iter().try_for_each(|&cpu| set.set(cpu)).map(|()| set)
}

/// Pins every thread of a process.
pub fn move_to(process: u32, cpus: &[usize]) -> io::Result<()> {
    let cpus = &cpu_set(cpus)?;
    for thread in fs_err::read_dir(format!("/proc/{process}/task"))? {
        let Ok(thread) = thread?.file_name().to_string_lossy().parse() else { continue };
        match sched_setaffinity(Pid::from_raw(thread), cpus) {
            // The thread has ended meanwhile.
            Err(nix::Error::ESRCH) => {}
            result => result?,
        }
    }
    Ok(())
}

/// When the calling thread ends.
pub(in crate::sys) fn die_with_parent(signal: Signal) -> io::Result<()> {
    Ok(set_pdeathsig(signal)?)
}

/// When memory runs out, the server should die, not the agent that would report it.
pub fn kill_first_for_memory(process: u32) {
    // If this fails, the kernel goes by size, and the server is usually the largest anyway.
    let _ = std::fs::write(format!("/proc/{process}/oom_score_adj"), "1000");
}

/// A path to this process's program that holds even after its file is deleted.
pub fn running_program() -> PathBuf {
    format!("/proc/{}/exe", std::process::id()).into()
}

/// For each thread of a process, the time that it has run and the time that it has waited to.
pub fn scheduled_times(process: u32) -> BTreeMap<i32, [Duration; 2]> {
    let tasks = Process::new(process as i32).and_then(|process| process.tasks());
    let times = |task: Task| {
        let stat = task.schedstat().ok()?;
        Some((task.tid, [stat.sum_exec_runtime, stat.run_delay].map(Duration::from_nanos)))
    };
    tasks.into_iter().flatten().flatten().filter_map(times).collect()
}

/// These two set the priority of the calling thread, and of those that it starts. Among those that
/// come before all others, a higher `rank` comes first.
pub fn run_before_all_others(rank: u8) -> io::Result<()> {
    set_scheduler(libc::SCHED_FIFO, rank.into())
}

pub fn run_after_all_others() -> io::Result<()> {
    set_scheduler(libc::SCHED_IDLE, 0)
}

fn set_scheduler(policy: libc::c_int, sched_priority: libc::c_int) -> io::Result<()> {
    // SAFETY: the call only reads its last argument.
    let result =
        unsafe { libc::sched_setscheduler(0, policy, &libc::sched_param { sched_priority }) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}
