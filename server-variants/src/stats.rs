use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use trial::{Better, Measurement, Metric, Warning};

use crate::{SendMethod, Variant};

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
}

/// What a server has done since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stats {
    pub requests: u64,
    pub sendfile_calls: u64,
    /// Calls that sent only part of what they were asked to.
    pub short_sends: u64,
    pub descriptor_hits: u64,
}

impl Stats {
    pub(crate) fn sum(all: &[Counters]) -> Self {
        let sum = |counter: fn(&Counters) -> &Counter| {
            all.iter().map(|counters| counter(counters).0.load(Ordering::Relaxed)).sum()
        };
        Self {
            requests: sum(|counters| &counters.requests),
            sendfile_calls: sum(|counters| &counters.sendfile_calls),
            short_sends: sum(|counters| &counters.short_sends),
            descriptor_hits: sum(|counters| &counters.descriptor_hits),
        }
    }

    /// Records what the server did since `earlier` as its part of a web trial.
    pub fn record_in(&self, measurement: &mut Measurement, earlier: &Self, variant: &Variant) {
        let requests = self.requests.saturating_sub(earlier.requests) as f64;
        for (name, now, before) in [
            ("sendfile_calls_per_request", self.sendfile_calls, earlier.sendfile_calls),
            ("short_sends_per_request", self.short_sends, earlier.short_sends),
            ("descriptor_hits_per_request", self.descriptor_hits, earlier.descriptor_hits),
        ] {
            let count = now.saturating_sub(before) as f64;
            measurement.record(name, Metric::explaining(count / requests, "", Better::None));
        }
        if variant.send == SendMethod::SendfileNonblocking
            && self.short_sends == earlier.short_sends
        {
            measurement.warn(Warning::new(
                "no-short-sends",
                "every file fitted in the socket's buffer, so non-blocking sendfile did not differ from blocking",
                "set socket_buffer below the size of the largest files",
            ));
        }
    }
}
