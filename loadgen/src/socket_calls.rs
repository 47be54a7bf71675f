//! The generator's calls that carry packets.
//!
//! On loopback, a kernel receives a packet within the call that sent it. So these calls hold the
//! server's half of TCP, and are the one part of a generator that a count of instructions keeps.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::time::ClockId;

#[derive(Debug)]
pub enum SocketCalls {
    /// The CPU time of them all.
    Total(Duration),
    /// When each began and ended by the monotonic clock, to tell which samples of a profile to keep.
    Spans(Vec<Range<Duration>>),
}

#[derive(Clone, Default)]
pub(crate) struct Meter(pub(crate) Option<Arc<Mutex<SocketCalls>>>);

impl Meter {
    #[inline]
    pub(crate) fn around<T>(&self, call: impl FnOnce() -> T) -> T {
        let Some(Ok(mut calls)) = self.0.as_ref().map(|calls| calls.lock()) else { return call() };
        let clock = match *calls {
            SocketCalls::Total(_) => ClockId::CLOCK_THREAD_CPUTIME_ID,
            SocketCalls::Spans(_) => ClockId::CLOCK_MONOTONIC,
        };
        let now = || clock.now().map(Duration::from).unwrap_or_default();
        let (earlier, start, result, end) = (now(), now(), call(), now());
        match &mut *calls {
            // The first two readings tell what a reading costs.
            SocketCalls::Total(total) => *total += (end - start).saturating_sub(start - earlier),
            SocketCalls::Spans(spans) => spans.push(start..end),
        }
        result
    }
}
