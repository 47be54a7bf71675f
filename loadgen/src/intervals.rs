//! Each second's results while a load runs: for a live view, and for an HdrHistogram log.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, SystemTime};

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::IntervalLogWriterBuilder;

use crate::tally::Settled;
use crate::times::{Percentiles, Times};
use crate::{Nanos, Outcome, SECOND};

/// The requests that got their outcome in one second. The last may lie after the window.
#[derive(Clone, Debug, Default)]
pub struct Interval {
    /// Counts from 0.
    pub second: u64,
    pub ok: u64,
    pub failed: u64,
    pub body_bytes: u64,
    /// Latencies and how often each occurred: far smaller to hand over than a histogram.
    latencies: Vec<(Nanos, u64)>,
}

impl Interval {
    pub fn latency_us(&self) -> Percentiles {
        Percentiles::of(&self.times())
    }

    fn times(&self) -> Times {
        Times::growing().and(&self.latencies)
    }
}

/// One thread's current second.
#[derive(Debug)]
pub(crate) struct Recorder {
    current: Interval,
    latency: Times,
    sender: Sender<Interval>,
}

impl Recorder {
    pub(crate) fn new(sender: Sender<Interval>) -> Self {
        Self { current: Interval::default(), latency: Times::default(), sender }
    }

    pub(crate) fn record(&mut self, request: Settled, now: Nanos) {
        self.advance_to(now);
        let Interval { ok, failed, body_bytes, .. } = &mut self.current;
        *(if request.outcome == Outcome::Ok { ok } else { failed }) += 1;
        *body_bytes += request.body_bytes;
        request.latency.iter().for_each(|&latency| self.latency.record(latency));
    }

    #[inline]
    pub(crate) fn advance_to(&mut self, now: Nanos) {
        while now >= (self.current.second + 1) * SECOND {
            self.send();
        }
    }

    pub(crate) fn send(&mut self) {
        let next = Interval { second: self.current.second + 1, ..Interval::default() };
        let mut whole = std::mem::replace(&mut self.current, next);
        whole.latencies = self.latency.bins();
        self.latency.0.reset();
        // It fails only if no one is watching any more.
        let _ = self.sender.send(whole);
    }
}

/// Adds up the threads' parts of each second, and hands the seconds on in order.
pub(crate) fn gather(parts: Receiver<Interval>, threads: usize, mut whole: impl FnMut(&Interval)) {
    let mut open: BTreeMap<u64, (usize, Interval)> = BTreeMap::new();
    for part in parts {
        let (arrived, sum) = open.entry(part.second).or_default();
        *arrived += 1;
        sum.second = part.second;
        sum.ok += part.ok;
        sum.failed += part.failed;
        sum.body_bytes += part.body_bytes;
        sum.latencies.extend(part.latencies);
        while let Some(first) = open.first_entry().filter(|first| first.get().0 == threads) {
            whole(&first.remove().1);
        }
    }
    // Some threads ended sooner than others.
    open.values().for_each(|(_, interval)| whole(interval));
}

/// In nanoseconds, with each line's maximum in milliseconds, as the standard tools expect.
pub(crate) struct IntervalLog(Vec<u8>);

impl IntervalLog {
    pub(crate) fn new(start: SystemTime) -> Self {
        let start = start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let legend =
            r#""StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram""#;
        Self(format!("#[Histogram log format version 1.3]\n#[StartTime: {start:.3} (seconds since epoch)]\n{legend}\n").into())
    }

    pub(crate) fn add(&mut self, interval: &Interval) {
        let (Times(latencies), mut serializer) = (interval.times(), V2DeflateSerializer::new());
        let (start, length) = (Duration::from_secs(interval.second), Duration::from_secs(1));
        let writer = IntervalLogWriterBuilder::new()
            .with_max_value_divisor(1e6)
            .begin_log_with(&mut self.0, &mut serializer);
        // Writing to memory cannot fail.
        let _ = writer.map(|mut writer| writer.write_histogram(&latencies, start, length, None));
    }

    pub(crate) fn into_text(self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
}
