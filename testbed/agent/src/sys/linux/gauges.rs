//! The counts that a probe asks for.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use super::cgroup::{Node, Version};
use super::counters::refaulted_pages;
use super::disk::{DiskWatch, Storage, sync_file_system};
use super::{field, read};

/// The control groups count only if they were made for this probe, so that no one else is in them.
pub struct Gauges {
    folder: PathBuf,
    disk: Option<Storage>,
    watch: Option<DiskWatch>,
    io: Option<Node>,
    memory: Option<Node>,
    /// The last CPU time of each, which stays when it ends. They are listed when first asked for.
    kernel_threads: RefCell<Option<BTreeMap<i32, Duration>>>,
}

impl Gauges {
    pub fn new(folder: &Path) -> Self {
        let disk = Storage::holding(folder);
        Self {
            folder: folder.into(),
            watch: disk.as_ref().and_then(Storage::watch),
            disk,
            io: Node::made_for_this_process("blkio"),
            memory: Node::made_for_this_process("memory"),
            kernel_threads: RefCell::default(),
        }
    }
}

impl probes::Gauges for Gauges {
    fn disk_reads(&self) -> Option<(f64, f64)> {
        self.watch.as_ref()?.reads()
    }

    /// Only a guest has its disk to itself.
    fn synced_written_kib(&self) -> Option<f64> {
        let watch = self.watch.as_ref().filter(|_| super::guest::is_guest())?;
        sync_file_system(&self.folder).ok()?;
        Some(watch.writes()?.1)
    }

    fn own_requests(&self) -> Option<f64> {
        let (group, devices) = (self.io.as_ref()?, self.disk.as_ref()?.numbers()?);
        // A device has no line until the group has used it.
        let requests: u64 = match group.version {
            Version::V1 => {
                let counts = group.read("blkio.throttle.io_serviced")?;
                devices.iter().filter_map(|device| field(&counts, &format!("{device} Read"))).sum()
            }
            Version::V2 => {
                let counts = group.read("io.stat")?;
                devices.iter().filter_map(|device| read_requests(&counts, device)).sum()
            }
        };
        Some(requests as f64)
    }

    fn kernel_threads_time(&self) -> Duration {
        let mut threads = self.kernel_threads.borrow_mut();
        let read = |(&id, time): (&i32, &mut Duration)| {
            let now = clock_getcpuclockid(Pid::from_raw(id)).and_then(|clock| clock.now());
            *time = now.map_or(*time, Duration::from);
            *time
        };
        threads.get_or_insert_with(kernel_threads).iter_mut().map(read).sum()
    }

    fn refaults(&self) -> Option<f64> {
        let own = self.memory.as_ref().and_then(|group| group.read("memory.stat"));
        refaulted_pages(&own.or_else(|| read("/proc/vmstat"))?)
    }
}

fn kernel_threads() -> BTreeMap<i32, Duration> {
    /// The parent of them all.
    const KTHREADD: i32 = 2;
    let all = procfs::process::all_processes().into_iter().flatten();
    let all = all.filter_map(|process| process.and_then(|process| process.stat()).ok());
    all.filter(|stat| stat.ppid == KTHREADD).map(|stat| (stat.pid, Duration::ZERO)).collect()
}

fn read_requests(io_stat: &str, device: &str) -> Option<u64> {
    let line = io_stat.lines().find(|line| line.split(' ').next() == Some(device))?;
    line.split(' ').find_map(|word| word.strip_prefix("rios=")?.parse().ok())
}

#[cfg(test)]
mod tests {
    #[test]
    fn io_stat_is_read_for_one_device() {
        let text = "8:16 rbytes=9 wbytes=0 rios=7 wios=1\n8:1 rbytes=9 wbytes=0 rios=3 wios=1";
        assert_eq!(
            ["8:1", "8:0"].map(|device| super::read_requests(text, device)),
            [Some(3), None]
        );
    }
}
