use std::path::Path;

use procfs::process::Process;
use procfs::{Current, CurrentSI, KernelStats, Meminfo};

use super::cgroup::{Group, Node, Version};
use super::disk::{DiskWatch, Storage};
use super::family::Family;
use super::{field, read};
use crate::spec::counters::{Counter, Reading};
use crate::sys::page_bytes;

const MIB: f64 = (1 << 20) as f64;
const STALLS_BY_ZONE: [&str; 4] =
    ["allocstall_dma", "allocstall_dma32", "allocstall_normal", "allocstall_movable"];

/// Where to read the counters for one server. Those of the cache are its control group's if it
/// has a memory limit, and the whole machine's if not.
pub struct CounterSources {
    server: Family,
    memory: Option<Node>,
    disk: Option<Storage>,
}

impl CounterSources {
    pub fn new(server: u32, group: &Group, folder: &Path) -> Self {
        Self {
            server: Family::of(server),
            memory: group.memory.clone(),
            disk: Storage::holding(folder),
        }
    }

    pub fn read(&mut self) -> Reading {
        let vmstat = read("/proc/vmstat").unwrap_or_default();
        let members = self.server.members();
        // The counts of a child that has ended pass to its parent.
        let total = |of: fn(&Process) -> Option<u64>| {
            members.iter().filter_map(of).reduce(|a, b| a + b).map(|sum| sum as f64)
        };
        let server_read_bytes = total(|process| Some(process.io().ok()?.read_bytes));
        let server_ticks = total(|process| {
            process
                .stat()
                .ok()
                .map(|stat| stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64)
        });
        let server_kib = total(|process| {
            let status = process.status().ok()?;
            Some(status.rssanon? + status.rssshmem? + status.vmpte?)
        });
        let disk = self.disk.as_ref().and_then(Storage::watch);
        let [disk_reads, disk_writes] =
            [DiskWatch::reads, DiskWatch::writes].map(|counts| disk.as_ref().and_then(counts));
        let reclaim_stalls = match &self.memory {
            Some(node) => node.read("memory.events").and_then(|events| sum(&events, &["max"])),
            None => sum(&vmstat, &STALLS_BY_ZONE),
        };
        let written_pages = sum(&vmstat, &["nr_shmem", "nr_unevictable", "nr_dirtied"])
            .filter(|_| self.memory.is_none());
        let others = [
            (Counter::PageBytes, Some(page_bytes())),
            (Counter::BlocksIn, sum(&vmstat, &["pgpgin"])),
            (Counter::BlocksOut, sum(&vmstat, &["pgpgout"])),
            (Counter::ServerBlocksIn, server_read_bytes.map(|bytes| bytes / 1024.0)),
            (
                Counter::ServerCpuSeconds,
                server_ticks.map(|ticks| ticks / procfs::ticks_per_second() as f64),
            ),
            (Counter::ServerMemoryMib, server_kib.map(|kib| kib / 1024.0)),
            (Counter::LimitUsedShare, self.memory.as_ref().and_then(Node::limit_used_share)),
            (Counter::WrittenMib, written_pages.map(|pages| pages * page_bytes() / MIB)),
            (
                Counter::DirtiedKib,
                sum(&vmstat, &["nr_dirtied"]).map(|pages| pages * page_bytes() / 1024.0),
            ),
            (Counter::DiskReads, disk_reads.map(|(reads, _)| reads)),
            (Counter::DiskReadKib, disk_reads.map(|(_, kib)| kib)),
            (Counter::DiskWrites, disk_writes.map(|(writes, _)| writes)),
            (Counter::DiskWrittenKib, disk_writes.map(|(_, kib)| kib)),
            (Counter::ReclaimStalls, reclaim_stalls),
            (Counter::OomKills, sum(&vmstat, &["oom_kill"])),
            (Counter::OverheadKib, overhead_kib()),
            (Counter::IoStallSeconds, self.stalled("io")),
            (Counter::MemoryStallSeconds, self.stalled("memory")),
            (Counter::CpuStallSeconds, self.stalled("cpu")),
        ];
        let optional = others.into_iter().chain(self.cache(&vmstat, server_read_bytes));
        optional
            .filter_map(|(counter, value)| Some((counter, value?)))
            .chain(cpu().into_iter().flatten())
            .collect()
    }

    fn cache(&self, vmstat: &str, server_read_bytes: Option<f64>) -> [(Counter, Option<f64>); 5] {
        let group_stat = self.memory.as_ref().and_then(|node| node.read("memory.stat"));
        let stat = group_stat.as_deref().unwrap_or(vmstat);
        // A group counts bytes, under either version's names, and the machine counts pages.
        let bytes = |groups_keys: &[&str], machines_keys: &[&str]| match self.memory {
            Some(_) => sum(stat, groups_keys),
            None => sum(stat, machines_keys).map(|pages| pages * page_bytes()),
        };
        let cached_bytes =
            bytes(&["active_file", "inactive_file"], &["nr_active_file", "nr_inactive_file"]);
        let dirty = bytes(&["file_dirty", "dirty"], &["nr_dirty"]);
        let writeback = bytes(&["file_writeback", "writeback"], &["nr_writeback"]);
        let evicted = match self.memory.as_ref().map(|node| node.version) {
            None => sum(stat, &["pgsteal_kswapd", "pgsteal_direct", "pgsteal_khugepaged"]),
            Some(Version::V2) => sum(stat, &["pgsteal"]),
            // Version 1 counts no evictions. What came in and is no longer cached has been evicted.
            Some(Version::V1) => server_read_bytes
                .zip(cached_bytes)
                .map(|(read, cached)| (read + self.written_bytes() - cached) / page_bytes()),
        };
        [
            (Counter::CacheMib, cached_bytes.map(|bytes| bytes / MIB)),
            (Counter::DirtyMib, dirty.map(|bytes| bytes / MIB)),
            (Counter::WritebackMib, writeback.map(|bytes| bytes / MIB)),
            (Counter::EvictedPages, evicted),
            (Counter::RefaultedPages, refaulted_pages(stat)),
        ]
    }

    /// By all in the server's control group, a fill among them.
    fn written_bytes(&self) -> f64 {
        let members =
            self.memory.as_ref().and_then(|node| node.read("cgroup.procs")).unwrap_or_default();
        let each = members.lines().filter_map(|id| Process::new(id.parse().ok()?).ok()?.io().ok());
        each.map(|io| io.write_bytes.saturating_sub(io.cancelled_write_bytes) as f64).sum()
    }

    /// Seconds in which some task waited for the resource.
    fn stalled(&self, resource: &str) -> Option<f64> {
        let text = match &self.memory {
            Some(node) if node.version == Version::V2 => node.read(&format!("{resource}.pressure")),
            _ => read(format!("/proc/pressure/{resource}")),
        };
        Some(procfs::parse_pressure_record(text?.lines().next()?).ok()?.total as f64 / 1e6)
    }
}

fn overhead_kib() -> Option<f64> {
    let Meminfo { slab, anon_pages, page_tables, kernel_stack, .. } = Meminfo::current().ok()?;
    Some((slab + anon_pages? + page_tables? + kernel_stack?) as f64 / 1024.0)
}

/// `stat` is /proc/vmstat or a group's memory.stat. Linux 5.9 renamed the key.
pub(super) fn refaulted_pages(stat: &str) -> Option<f64> {
    sum(stat, &["workingset_refault_file", "workingset_refault"])
}

/// The sum over those keys that are there; `None` if none is.
fn sum(text: &str, keys: &[&str]) -> Option<f64> {
    keys.iter()
        .filter_map(|key| field(text, key))
        .reduce(|sum, value| sum + value)
        .map(|sum| sum as f64)
}

/// Grouped as vmstat groups them.
fn cpu() -> Option<[(Counter, f64); 6]> {
    let KernelStats { total, ctxt, .. } = KernelStats::current().ok()?;
    let (user, system) = (total.user + total.nice, total.system + total.irq? + total.softirq?);
    let counts = [
        (Counter::CpuTicks, user + system + total.idle + total.iowait? + total.steal?),
        (Counter::UserTicks, user),
        (Counter::SystemTicks, system),
        (Counter::IowaitTicks, total.iowait?),
        (Counter::StealTicks, total.steal?),
        (Counter::ContextSwitches, ctxt),
    ];
    Some(counts.map(|(counter, count)| (counter, count as f64)))
}
