use std::io;
use std::path::PathBuf;

use libc::{CPU_LEVEL_WHICH, CPU_WHICH_TID, cpuset_t};
use nix::errno::Errno;
use nix::sys::signal::Signal;

use crate::sys::CpuSplit;

const THIS_THREAD: libc::id_t = -1;
const MOST_CPUS: usize = 8 * size_of::<cpuset_t>();

// `sched_setaffinity` came only with release 13.1.
pub fn split_cpus() -> io::Result<CpuSplit> {
    // SAFETY: all zeros is the empty set, and the call writes one of the size given.
    let allowed = unsafe {
        let mut set: cpuset_t = std::mem::zeroed();
        Errno::result(libc::cpuset_getaffinity(
            CPU_LEVEL_WHICH,
            CPU_WHICH_TID,
            THIS_THREAD,
            size_of::<cpuset_t>(),
            &raw mut set,
        ))?;
        (0..MOST_CPUS).filter(move |&cpu| libc::CPU_ISSET(cpu, &set))
    };
    // A core's threads have numbers next to each other.
    let threads = super::sysctl::number("kern.smp.threads_per_core").unwrap_or(1).max(1) as usize;
    Ok(CpuSplit::new(allowed.map(|cpu| (cpu, cpu / threads)).collect()))
}

/// FreeBSD makes a huge page only of small ones that are all in use.
pub(in crate::sys) fn refuse_huge_pages() -> io::Result<()> {
    Ok(())
}

/// Pins this thread, and those that it starts later. It allocates nothing.
pub fn pin(cpus: &[usize]) -> io::Result<()> {
    // SAFETY: all zeros is the empty set, each CPU is inside it, and the call only reads it.
    unsafe {
        let mut set: cpuset_t = std::mem::zeroed();
        cpus.iter().filter(|&&cpu| cpu < MOST_CPUS).for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
        Errno::result(libc::cpuset_setaffinity(
            CPU_LEVEL_WHICH,
            CPU_WHICH_TID,
            THIS_THREAD,
            size_of::<cpuset_t>(),
            &raw const set,
        ))?;
    }
    Ok(())
}

pub(in crate::sys) fn die_with_parent(signal: Signal) -> io::Result<()> {
    let mut signal = signal as i32;
    // SAFETY: this command reads one `int`.
    Errno::result(unsafe {
        libc::procctl(libc::P_PID, 0, libc::PROC_PDEATHSIG_CTL, (&raw mut signal).cast())
    })?;
    Ok(())
}

/// There is no path to a program whose file is gone, so this is the one that it was started by.
pub fn running_program() -> PathBuf {
    std::env::args_os().next().unwrap_or_default().into()
}
