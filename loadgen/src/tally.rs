//! One thread's account of its requests, in constant memory but for one entry a second.

use std::collections::BTreeMap;
use std::time::Duration;

use fileset::{SIZE_CLASSES, size_class};
use hdrhistogram::Histogram;

use crate::sys::Limit;
use crate::{Nanos, Outcome, Outcomes, SECOND};

/// Bounds the list of files served, at 16 bytes each.
pub(crate) const MOST_SERVED: usize = 30_000_000;

/// What happened in one second of the window.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Second {
    pub(crate) ok: u64,
    pub(crate) failed: u64,
    pub(crate) ok_body_bytes: u64,
    /// Also of replies that later failed: the server did the work of sending them.
    pub(crate) body_bytes: u64,
    pub(crate) slowest: Nanos,
}

/// Durations to three significant figures.
#[derive(Clone, Debug)]
pub(crate) struct Times(pub(crate) Histogram<u64>);

impl Default for Times {
    fn default() -> Self {
        // Sized for all of u64 and written once, so that recording never allocates or takes a
        // page fault, which in a virtual machine can cost a millisecond.
        let mut times = Histogram::new_with_bounds(1, u64::MAX, 3).expect("the bounds are valid");
        std::hint::black_box(&mut times).clear();
        Self(times)
    }
}

impl Times {
    #[inline]
    pub(crate) fn record(&mut self, time: Nanos) {
        self.0.saturating_record(time);
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    /// When the window closes. Later replies still get an outcome, but are no part of any rate.
    pub(crate) end: Nanos,
    pub(crate) interrupted: bool,
    pub(crate) outcomes: Outcomes,
    pub(crate) by_size: [Outcomes; SIZE_CLASSES.len()],
    pub(crate) bad_statuses: BTreeMap<u16, u64>,
    pub(crate) limits: BTreeMap<Limit, u64>,
    pub(crate) seconds: Vec<Second>,
    pub(crate) latency: Times,
    pub(crate) service: Times,
    pub(crate) send_lag: Times,
    /// The longest that the loop overran a wait: time in which it could not see replies either.
    pub(crate) longest_stall: Nanos,
    pub(crate) ok_body_bytes: u64,
    /// When each `ok` reply in the window ended, and its file; if the load asks for that.
    pub(crate) served: Vec<(Nanos, u32)>,
    pub(crate) verified: u64,
    pub(crate) connections: u64,
    pub(crate) reconnects: u64,
    pub(crate) retries: u64,
    pub(crate) cpu: Duration,
    /// The most of its time that any one thread spent on a CPU.
    pub(crate) busiest_share: f64,
}

impl Tally {
    /// The second that `now` falls in, if that is inside the window.
    #[inline]
    pub(crate) fn second(&mut self, now: Nanos) -> Option<&mut Second> {
        if now >= self.end {
            return None;
        }
        let index = (now / SECOND) as usize;
        if self.seconds.len() <= index {
            self.seconds.resize(index + 1, Second::default());
        }
        self.seconds.get_mut(index)
    }

    /// `latency` is `None` where the request says nothing about the server.
    #[inline]
    pub(crate) fn settle(
        &mut self,
        outcome: Outcome,
        size: Option<u64>,
        latency: Option<Nanos>,
        now: Nanos,
    ) {
        self.outcomes[outcome] += 1;
        if let Some(size) = size {
            let class = size_class(size);
            self.by_size[class].scheduled += 1;
            self.by_size[class][outcome] += 1;
        }
        if let Some(latency) = latency {
            self.latency.record(latency);
        }
        if let Some(second) = self.second(now) {
            *(if outcome == Outcome::Ok { &mut second.ok } else { &mut second.failed }) += 1;
            second.slowest = second.slowest.max(latency.unwrap_or(0));
        }
    }

    pub(crate) fn merge(mut self, other: Self) -> Self {
        self.end = self.end.max(other.end);
        self.interrupted |= other.interrupted;
        self.outcomes += other.outcomes;
        self.by_size.iter_mut().zip(other.by_size).for_each(|(sum, part)| *sum += part);
        add_counts(&mut self.bad_statuses, other.bad_statuses);
        add_counts(&mut self.limits, other.limits);
        self.seconds.resize(self.seconds.len().max(other.seconds.len()), Second::default());
        for (sum, part) in self.seconds.iter_mut().zip(other.seconds) {
            sum.ok += part.ok;
            sum.failed += part.failed;
            sum.ok_body_bytes += part.ok_body_bytes;
            sum.body_bytes += part.body_bytes;
            sum.slowest = sum.slowest.max(part.slowest);
        }
        self.latency.0 += other.latency.0;
        self.service.0 += other.service.0;
        self.send_lag.0 += other.send_lag.0;
        self.longest_stall = self.longest_stall.max(other.longest_stall);
        self.ok_body_bytes += other.ok_body_bytes;
        self.served.extend(other.served);
        self.verified += other.verified;
        self.connections += other.connections;
        self.reconnects += other.reconnects;
        self.retries += other.retries;
        self.cpu += other.cpu;
        self.busiest_share = self.busiest_share.max(other.busiest_share);
        self
    }
}

fn add_counts<K: Ord>(sums: &mut BTreeMap<K, u64>, parts: BTreeMap<K, u64>) {
    parts.into_iter().for_each(|(key, count)| *sums.entry(key).or_default() += count);
}
