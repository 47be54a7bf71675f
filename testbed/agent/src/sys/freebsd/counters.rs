use std::mem::offset_of;
use std::path::Path;

use libc::{c_long, kinfo_proc};
use nix::sys::resource::{UsageWho, getrusage};

use super::Group;
use super::disks::Disks;
use super::sysctl::{self, word_at};
use crate::spec::counters::{Counter, Reading};
use crate::spec::freebsd_counters::Sysctls;
use crate::sys::page_bytes;

/// FreeBSD counts no process's bytes, and for sendfile not even its requests. So the server's reads
/// are known only where the file set has disks to itself.
pub struct CounterSources {
    server: i32,
    sysctls: Sysctls,
    disks: Disks,
    has_own_disks: bool,
    /// ZFS writes past the buffer cache.
    has_buffers: bool,
}

impl CounterSources {
    pub fn new(server: u32, _: &Group, folder: &Path) -> Self {
        let disks = Disks::under(folder);
        let has_own_disks = disks.are_apart_from_the_system();
        let has_buffers = !super::hides_its_cache(folder);
        Self {
            server: server as i32,
            sysctls: Sysctls::default(),
            disks,
            has_own_disks,
            has_buffers,
        }
    }

    pub fn read(&mut self) -> Reading {
        let mut reading = self.sysctls.reading(sysctl::number);
        if let Some((reads, kib)) = self.disks.reads() {
            reading.extend([(Counter::DiskReads, reads), (Counter::DiskReadKib, kib)]);
            reading.extend(self.has_own_disks.then_some((Counter::ServerBlocksIn, kib)));
        }
        reading.extend(Disks::default().reads().map(|(_, kib)| (Counter::BlocksIn, kib)));
        reading.extend(Disks::default().written_kib().map(|kib| (Counter::BlocksOut, kib)));
        let under_way = sysctl::number("vfs.runningbufspace").filter(|_| self.has_buffers);
        reading.extend(
            under_way.map(|bytes| (Counter::WritebackMib, bytes as f64 / f64::from(1 << 20))),
        );
        reading
            .extend(cpu().into_iter().flatten().chain(family(self.server).into_iter().flatten()));
        reading
    }
}

/// The counts that a probe asks for.
pub struct Gauges(Disks);

impl Gauges {
    pub fn new(folder: &Path) -> Self {
        Self(Disks::under(folder))
    }
}

impl probes::Gauges for Gauges {
    fn disk_reads(&self) -> Option<(f64, f64)> {
        self.0.reads()
    }

    fn own_requests(&self) -> Option<f64> {
        Some(getrusage(UsageWho::RUSAGE_SELF).ok()?.block_reads() as f64)
    }
}

fn cpu() -> Option<[(Counter, f64); 3]> {
    let ticks = sysctl::bytes("kern.cp_time")?;
    let ticks: Vec<_> =
        ticks.as_chunks().0.iter().map(|&bytes| c_long::from_ne_bytes(bytes) as f64).collect();
    let [user, nice, system, interrupts, _idle] = ticks[..] else { return None };
    Some([
        (Counter::CpuTicks, ticks.iter().sum()),
        (Counter::UserTicks, user + nice),
        (Counter::SystemTicks, system + interrupts),
    ])
}

/// Over the server's process group.
fn family(leader: i32) -> Option<[(Counter, f64); 2]> {
    let all =
        sysctl::bytes_by_number(&[libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PGRP, leader])?;
    let sum = |offset| {
        all.chunks(size_of::<kinfo_proc>()).map(|process| word_at(process, offset)).sum::<f64>()
    };
    let ended_children = offset_of!(kinfo_proc, ki_childtime);
    let microseconds = sum(offset_of!(kinfo_proc, ki_runtime))
        + sum(ended_children + offset_of!(libc::timeval, tv_usec));
    let mebibytes = sum(offset_of!(kinfo_proc, ki_rssize)) * page_bytes() / f64::from(1 << 20);
    let counters = [
        (Counter::ServerCpuSeconds, microseconds / 1e6 + sum(ended_children)),
        (Counter::ServerMemoryMib, mebibytes),
    ];
    // The fields are read as 64 bits wide.
    (size_of::<c_long>() == 8
        && !all.is_empty()
        && all.len().is_multiple_of(size_of::<kinfo_proc>()))
    .then_some(counters)
}
