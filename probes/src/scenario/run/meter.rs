//! Adds up what a run's counted steps cost.
//!
//! Linux counts the bytes that a process reads but not its requests, and FreeBSD the reverse. The
//! figure that is lacking comes from the disk, and holds only if the disk agrees on the other. Where
//! there is no other, the disk must fall quiet before and after each counted step.

use std::time::Duration;

use nix::time::ClockId;
use trial::{Error, Result};

use super::{Counting, Stage};
use crate::scenario::pattern::Counter;
use crate::{Gauges, Profiler, sys};

/// The disk may differ from the process by this share, plus a few blocks of metadata.
const FOREIGN_SHARE: f64 = 0.05;
const FOREIGN_KIB: f64 = 64.0;
const FOREIGN_REQUESTS: f64 = 4.0;
/// A disk counts a read when it completes, so read-ahead is given this long, again and again, to land.
const LANDING_TIME: Duration = Duration::from_millis(30);
const MOST_LANDING_WAITS: usize = 10;
/// Where a process's reads are counted as it asks for them, the disk is watched until it has caught up.
const CATCH_UP_POLL: Duration = Duration::from_micros(200);
const MOST_CATCH_UP_POLLS: usize = 1500;

/// A figure that the system lacks, or that the counter does not need, is NaN.
#[derive(Clone, Copy, Default)]
struct Reading {
    own_kib: f64,
    own_requests: f64,
    disk_kib: f64,
    disk_requests: f64,
    major_faults: f64,
    faults: f64,
    refaults: f64,
}

pub(super) struct Meter<'a> {
    counter: Counter,
    gauges: &'a dyn Gauges,
    sum: Reading,
    cached_bytes: u64,
    pub(super) counts_writes: bool,
    /// What the disk had written when the first counted step began.
    written_kib_before: Option<f64>,
    is_running: bool,
    /// Whether the process's own count of requests takes in all that the pattern reads.
    has_own_requests: bool,
    disk_was_restless: bool,
    /// By how many KiB the disk's count leads the process's when no read is under way.
    disk_lead: Option<f64>,
    /// Those of this process and of the kernel's threads, where the clock counts them.
    pub(super) instructions: Option<f64>,
    /// It samples the counted steps.
    pub(super) profiler: Option<&'a mut Profiler>,
}

impl<'a> Meter<'a> {
    pub(super) fn new(counter: Counter, sends: bool, stage: &Stage<'a>) -> Self {
        Self {
            counter,
            gauges: stage.gauges,
            sum: Reading::default(),
            cached_bytes: 0,
            counts_writes: counter == Counter::PagesWritten,
            written_kib_before: None,
            is_running: false,
            has_own_requests: !sends || sys::COUNTS_SENT_READS,
            disk_was_restless: false,
            disk_lead: None,
            instructions: (stage.counting != Counting::Nothing).then_some(0.0),
            profiler: None,
        }
    }

    /// A meter of both pages and requests, under which a counted step's reads land before the next
    /// step begins. That makes counts repeat. No read may be under way yet.
    pub(super) fn exact(sends: bool, stage: &Stage<'a>) -> Result<Self> {
        let counts = stage.gauges.disk_reads().zip(sys::usage()?.read_kib);
        let disk_lead = counts.map(|((_, disk_kib), own_kib)| disk_kib - own_kib);
        Ok(Self { disk_lead, ..Self::new(Counter::RequestKib, sends, stage) })
    }

    /// Starts the meter, or stops it.
    pub(super) fn toggle(&mut self) -> Result<()> {
        if self.counts_writes && self.written_kib_before.is_none() {
            self.written_kib_before = self.gauges.synced_written_kib();
        }
        // The meter's own work stays out of the instructions.
        if self.is_running {
            self.count_instructions()?;
        }
        let (now, sum) = (self.read()?, &mut self.sum);
        let sign = if self.is_running { 1.0 } else { -1.0 };
        sum.own_kib += sign * now.own_kib;
        sum.own_requests += sign * now.own_requests;
        sum.disk_kib += sign * now.disk_kib;
        sum.disk_requests += sign * now.disk_requests;
        sum.major_faults += sign * now.major_faults;
        sum.faults += sign * now.faults;
        sum.refaults += sign * now.refaults;
        if !self.is_running {
            self.count_instructions()?;
        }
        self.is_running = !self.is_running;
        Ok(())
    }

    fn count_instructions(&mut self) -> std::io::Result<()> {
        let Some(sum) = &mut self.instructions else { return Ok(()) };
        let own = || ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map(Duration::from);
        if self.is_running {
            self.profiler.iter_mut().try_for_each(|profiler| profiler.pause())?;
            *sum += (own()? + self.gauges.kernel_threads_time()).as_nanos() as f64;
        } else {
            *sum -= (self.gauges.kernel_threads_time() + own()?).as_nanos() as f64;
            self.profiler.iter_mut().try_for_each(|profiler| profiler.resume())?;
        }
        Ok(())
    }

    pub(super) fn saw_cached(&mut self, bytes: u64) {
        if self.is_running {
            self.cached_bytes += bytes;
        }
    }

    fn read(&mut self) -> Result<Reading> {
        let usage = sys::usage()?;
        let needs_kib = matches!(self.counter, Counter::PagesRead | Counter::RequestKib);
        let needs_requests = matches!(self.counter, Counter::DiskRequests | Counter::RequestKib);
        let lacks_kib = needs_kib && usage.read_kib.is_none();
        let own_requests = (self.has_own_requests && (needs_requests || lacks_kib))
            .then(|| self.gauges.own_requests())
            .flatten();
        let needs_disk = lacks_kib || needs_requests && own_requests.is_none();
        let disk = match self.disk_lead.zip(usage.read_kib) {
            Some((lead, own_kib)) => self.caught_up_disk(lead, own_kib).filter(|_| needs_disk),
            None => needs_disk.then(|| self.settled_disk()).flatten(),
        };
        let refaults =
            (self.counter == Counter::Refaults).then(|| self.gauges.refaults()).flatten();
        let or_nan = |figure: Option<f64>| figure.unwrap_or(f64::NAN);
        Ok(Reading {
            own_kib: or_nan(usage.read_kib),
            own_requests: or_nan(own_requests),
            disk_kib: or_nan(disk.map(|(_, kib)| kib)),
            disk_requests: or_nan(disk.map(|(requests, _)| requests)),
            major_faults: usage.major_faults,
            faults: usage.major_faults + usage.minor_faults,
            refaults: or_nan(refaults),
        })
    }

    fn caught_up_disk(&mut self, lead: f64, own_kib: f64) -> Option<(f64, f64)> {
        let mut reads = self.gauges.disk_reads()?;
        for _ in 0..MOST_CATCH_UP_POLLS {
            if reads.1 >= own_kib + lead {
                break;
            }
            std::thread::sleep(CATCH_UP_POLL);
            reads = self.gauges.disk_reads()?;
        }
        self.disk_lead = Some(reads.1 - own_kib);
        Some(reads)
    }

    fn settled_disk(&mut self) -> Option<(f64, f64)> {
        let mut reads = self.gauges.disk_reads()?;
        for _ in 0..MOST_LANDING_WAITS {
            std::thread::sleep(LANDING_TIME);
            if std::mem::replace(&mut reads, self.gauges.disk_reads()?) == reads {
                return Some(reads);
            }
        }
        self.disk_was_restless = true;
        Some(reads)
    }

    /// The count, or `None` if other reads of the disk spoilt it.
    pub(super) fn total(&self, counter: Counter) -> Result<Option<f64>> {
        let Reading { own_kib, own_requests, disk_kib, disk_requests, .. } = self.sum;
        let own_or = |own: f64, disk: f64| if own.is_nan() { disk } else { own };
        let (kib, requests) = (own_or(own_kib, disk_kib), own_or(own_requests, disk_requests));
        let page_bytes = sys::page_bytes() as f64;
        let count = match counter {
            Counter::PagesRead => 1024.0 * kib / page_bytes,
            Counter::DiskRequests => requests,
            Counter::RequestKib if requests == 0.0 => 0.0,
            Counter::RequestKib => kib / requests,
            Counter::MajorFaults => self.sum.major_faults,
            Counter::Faults => self.sum.faults,
            // Writeback lags, so no step's writes can be told from the next one's.
            Counter::PagesWritten => {
                let kib = self.written_kib_before.zip(self.gauges.synced_written_kib());
                kib.map_or(f64::NAN, |(before, after)| 1024.0 * (after - before) / page_bytes)
            }
            Counter::Refaults => self.sum.refaults,
            Counter::PagesCached | Counter::PagesCopied => self.cached_bytes as f64 / page_bytes,
            Counter::Instructions => self.instructions.unwrap_or(f64::NAN),
        };
        if count.is_nan() {
            return Err(Error::environment(format!("this system cannot count {counter}")));
        }
        let agree = |own: f64, disk: f64, slack| (disk - own).abs() <= FOREIGN_SHARE * own + slack;
        let is_ours = disk_kib.is_nan()
            || own_kib.is_nan() && own_requests.is_nan() && !self.disk_was_restless
            || agree(own_kib, disk_kib, FOREIGN_KIB)
            || agree(own_requests, disk_requests, FOREIGN_REQUESTS);
        Ok(is_ours.then_some(count))
    }
}
