use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use trial::{Measurement, Warning, codes, metrics};

use crate::{SendMethod, Variant, sys};

/// A call that copies up to this much takes well under [`SLOW`] of CPU time.
const SMALL_BYTES: u64 = 64 << 10;
const SLOW: Duration = Duration::from_micros(100);

#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(crate) fn add(&self, count: u64) {
        self.0.fetch_add(count, Ordering::Relaxed);
    }
}

/// One worker's counts, on cache lines of their own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Counters {
    pub(crate) requests: Counter,
    pub(crate) sendfile_calls: Counter,
    pub(crate) short_sends: Counter,
    pub(crate) descriptor_hits: Counter,
    pub(crate) handoffs: Counter,
    blocked_ns: Counter,
}

impl Counters {
    /// The refusal that usually follows a short send is not counted as another.
    pub(crate) fn note_send(&self, result: &std::io::Result<usize>, asked: usize) {
        if result.as_ref().is_ok_and(|&sent| sent < asked) {
            self.short_sends.add(1);
        }
    }
}

/// Counts the time that a thread spends off its CPU inside calls that open, read or send a file.
#[derive(Debug)]
pub(crate) struct Stopwatch {
    pub(crate) counters: &'static Counters,
    last_was_slow: bool,
}

impl Stopwatch {
    pub(crate) fn new(counters: &'static Counters) -> Self {
        Self { counters, last_was_slow: false }
    }

    /// Reading the CPU clock is a system call, so it is spared where CPU time cannot matter.
    #[inline]
    pub(crate) fn time<T>(&mut self, bytes: u64, call: impl FnOnce() -> T) -> T {
        let cpu_before = (bytes > SMALL_BYTES || self.last_was_slow).then(sys::thread_cpu_time);
        let (start, result) = (Instant::now(), call());
        let took = start.elapsed();
        self.last_was_slow = took > SLOW;
        if self.last_was_slow {
            let worked =
                cpu_before.map_or(Duration::ZERO, |before| sys::thread_cpu_time() - before);
            self.counters.blocked_ns.add(took.saturating_sub(worked).as_nanos() as u64);
        }
        result
    }
}

/// What a server has done since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats {
    pub requests: u64,
    pub sendfile_calls: u64,
    /// Calls that sent only part of what they were asked to.
    pub short_sends: u64,
    pub descriptor_hits: u64,
    /// Of a connection to a writer or a helper.
    pub handoffs: u64,
    /// Off the CPU in calls that open, read or send a file, summed over threads.
    pub blocked_us: u64,
}

impl Stats {
    pub(crate) fn sum(all: &[Counters]) -> Self {
        let sum = |counter: fn(&Counters) -> &Counter| {
            all.iter().map(|counters| counter(counters).0.load(Ordering::Relaxed)).sum::<u64>()
        };
        Self {
            requests: sum(|counters| &counters.requests),
            sendfile_calls: sum(|counters| &counters.sendfile_calls),
            short_sends: sum(|counters| &counters.short_sends),
            descriptor_hits: sum(|counters| &counters.descriptor_hits),
            handoffs: sum(|counters| &counters.handoffs),
            blocked_us: sum(|counters| &counters.blocked_ns) / 1000,
        }
    }

    /// Records what the server did since `earlier` as its part of a web trial.
    pub fn record_in(&self, measurement: &mut Measurement, earlier: &Self, variant: &Variant) {
        let requests = self.requests.saturating_sub(earlier.requests) as f64;
        for (metric, now, before) in [
            (metrics::SENDFILE_CALLS, self.sendfile_calls, earlier.sendfile_calls),
            (metrics::SHORT_SENDS, self.short_sends, earlier.short_sends),
            (metrics::DESCRIPTOR_HITS, self.descriptor_hits, earlier.descriptor_hits),
            (metrics::HANDOFFS, self.handoffs, earlier.handoffs),
            (metrics::BLOCKED, self.blocked_us, earlier.blocked_us),
        ] {
            let count = now.saturating_sub(before) as f64;
            measurement.set(&metric, count / requests);
        }
        if variant.send == SendMethod::SendfileNonblocking
            && self.short_sends == earlier.short_sends
        {
            measurement.warn(Warning::new(
                codes::NO_SHORT_SENDS,
                "every file fitted in the socket's buffer, so non-blocking sendfile did not differ from blocking",
                "set socket_buffer below the size of the largest files",
            ));
        }
    }
}
