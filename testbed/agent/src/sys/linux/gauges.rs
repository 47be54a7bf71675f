//! The counts that a probe asks for.

use std::path::Path;

use super::cgroup::{Node, Version};
use super::counters::refaulted_pages;
use super::disk::{DiskWatch, Storage};
use super::{field, read};

/// The control groups count only if they were made for this probe, so that no one else is in them.
pub struct Gauges {
    disk: Option<Storage>,
    watch: Option<DiskWatch>,
    io: Option<Node>,
    memory: Option<Node>,
}

impl Gauges {
    pub fn new(folder: &Path) -> Self {
        let disk = Storage::holding(folder);
        Self {
            watch: disk.as_ref().and_then(Storage::watch),
            disk,
            io: Node::made_for_this_process("blkio"),
            memory: Node::made_for_this_process("memory"),
        }
    }
}

impl probes::Gauges for Gauges {
    fn disk_reads(&self) -> Option<(f64, f64)> {
        self.watch.as_ref()?.reads()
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

    fn refaults(&self) -> Option<f64> {
        let own = self.memory.as_ref().and_then(|group| group.read("memory.stat"));
        refaulted_pages(&own.or_else(|| read("/proc/vmstat"))?)
    }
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
