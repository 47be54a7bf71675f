//! What differs by operating system.
#![allow(unsafe_code)]

mod child;
pub mod elf;
#[cfg(target_os = "freebsd")]
mod freebsd;
#[cfg(target_os = "linux")]
mod linux;

use std::fs::File;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{SysconfVar, sysconf};
use trial::{Measurement, Warning, codes};

pub use child::{confine, end_in_order_with_parent, pass_on, start_session, without_huge_pages};
#[cfg(target_os = "freebsd")]
pub use freebsd::*;
#[cfg(target_os = "linux")]
pub use linux::*;

pub const IS_LINUX: bool = cfg!(target_os = "linux");
/// Costs the kernel 128 KiB, which is charged to a server's memory limit.
const DESCRIPTOR_TABLE: libc::rlim_t = 16_384;

/// Raises the soft limit on descriptors as far as it goes. Call it before starting any thread.
///
/// It also grows the descriptor table now, because growing one that threads share stalls the
/// caller for milliseconds.
pub fn make_room_for_descriptors() {
    let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
    // Running short later is reported then, with the limit's name.
    let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    let highest = hard.min(DESCRIPTOR_TABLE).saturating_sub(1) as i32;
    if let Some(copy) =
        File::open("/").ok().and_then(|any| fcntl(any, FcntlArg::F_DUPFD_CLOEXEC(highest)).ok())
    {
        let _ = nix::unistd::close(copy);
    }
}

/// Fails on other systems than Linux.
pub fn require_linux(what: &str) -> trial::Result<()> {
    match IS_LINUX {
        true => Ok(()),
        false => Err(trial::Error::environment(format!(
            "{what} exist only on Linux; use a local or remote target"
        ))),
    }
}

pub fn page_bytes() -> f64 {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as f64
}

pub struct Kernel {
    pub release: String,
    pub build: String,
    pub arguments: String,
}

/// The CPUs that this process may use, in two halves that share no core where that is possible.
#[derive(Clone, Debug, PartialEq)]
pub struct CpuSplit {
    pub instrument: Vec<usize>,
    pub subject: Vec<usize>,
}

impl CpuSplit {
    /// `cpus` pairs each CPU with its core. Two threads of one core are parted only if it is the
    /// only core.
    fn new(mut cpus: Vec<(usize, usize)>) -> Self {
        cpus.sort_by_key(|&(cpu, core)| (core, cpu));
        let boundaries = (1..cpus.len()).filter(|&index| cpus[index - 1].1 != cpus[index].1);
        let middle =
            boundaries.min_by_key(|index| index.abs_diff(cpus.len() / 2)).unwrap_or(cpus.len() / 2);
        let numbers = |half: &[(usize, usize)]| half.iter().map(|&(cpu, _)| cpu).collect();
        Self {
            instrument: numbers(&cpus[..middle.max(1).min(cpus.len())]),
            subject: numbers(&cpus[middle..]),
        }
    }

    pub fn warn_if_shared(&self, measurement: &mut Measurement) {
        if self.is_shared() {
            let message = "the server and the generator shared one CPU";
            measurement.warn(Warning::new(
                codes::SHARED_CPU,
                message,
                "use a machine with two or more",
            ));
        }
    }

    pub fn is_shared(&self) -> bool {
        self.instrument == self.subject
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_halves_share_no_core() {
        let split = CpuSplit::new(vec![(0, 0), (1, 1), (2, 2), (3, 0), (4, 1), (5, 2)]);
        assert_eq!((split.instrument, split.subject), (vec![0, 3], vec![1, 4, 2, 5]));
        assert!(!CpuSplit::new(vec![(0, 0), (1, 0)]).is_shared());
        assert!(CpuSplit::new(vec![(7, 0)]).is_shared());
    }
}
