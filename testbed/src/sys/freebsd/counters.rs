use std::mem::offset_of;
use std::path::Path;

use libc::{c_long, devstat, kinfo_proc};
use nix::sys::resource::{UsageWho, getrusage};

use super::{Group, sysctl};
use crate::spec::counters::{Counter, Reading};
use crate::spec::freebsd_counters::{Sysctls, is_disk};
use crate::sys::page_bytes;

/// The layout of `devstat` that libc has.
const DEVSTAT_VERSION: u64 = 6;
/// Where reads are, in its arrays of 64-bit counts.
const READS: usize = 8 * libc::devstat_trans_flags::DEVSTAT_READ as usize;

/// There are no control groups, so all but the server's CPU and memory are the whole machine's.
pub(crate) struct CounterSources {
    server: i32,
    sysctls: Sysctls,
}

impl CounterSources {
    pub(crate) fn new(server: u32, _: &Group, _: &Path) -> Self {
        Self { server: server as i32, sysctls: Sysctls::default() }
    }

    pub(crate) fn read(&mut self) -> Reading {
        let mut reading = self.sysctls.reading(sysctl::number);
        if let Some((reads, kib)) = all_disk_reads() {
            reading.extend([
                (Counter::DiskReads, reads),
                (Counter::DiskReadKib, kib),
                (Counter::BlocksIn, kib),
            ]);
        }
        reading
            .extend(cpu().into_iter().flatten().chain(family(self.server).into_iter().flatten()));
        reading
    }
}

/// The counts that a probe asks for.
pub(crate) struct Gauges;

impl Gauges {
    pub(crate) fn new(_folder: &Path) -> Self {
        Self
    }
}

impl probes::Gauges for Gauges {
    fn disk_reads(&self) -> Option<(f64, f64)> {
        all_disk_reads()
    }

    fn own_requests(&self) -> Option<f64> {
        Some(getrusage(UsageWho::RUSAGE_SELF).ok()?.block_reads() as f64)
    }
}

fn word_at(record: &[u8], offset: usize) -> f64 {
    record[offset..].first_chunk().map_or(0.0, |&bytes| u64::from_ne_bytes(bytes) as f64)
}

/// Reads completed, and their size in KiB.
fn all_disk_reads() -> Option<(f64, f64)> {
    sysctl::number("kern.devstat.version").filter(|&version| version == DEVSTAT_VERSION)?;
    let all = sysctl::bytes("kern.devstat.all")?;
    // A generation number comes first.
    let records = all
        .get(size_of::<c_long>()..)
        .filter(|rest| rest.len().is_multiple_of(size_of::<devstat>()))?;
    let name = |record: &[u8]| {
        String::from_utf8_lossy(&record[offset_of!(devstat, device_name)..][..8]).into_owned()
    };
    let disks = records.chunks(size_of::<devstat>()).filter(|record| is_disk(&name(record)));
    let reads = |disk| {
        (
            word_at(disk, offset_of!(devstat, operations) + READS),
            word_at(disk, offset_of!(devstat, bytes) + READS) / 1024.0,
        )
    };
    disks.map(reads).reduce(|sum, disk| (sum.0 + disk.0, sum.1 + disk.1))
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
