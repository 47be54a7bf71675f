//! One thread's account of its requests, in constant memory but for one entry a second.

use std::collections::BTreeMap;
use std::time::Duration;

use fileset::size_class;
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::sys::Limit;
use crate::times::Times;
use crate::{Failure, Nanos, Outcome, Outcomes, SECOND};

/// Bounds the list of files served, at 16 bytes each.
pub(crate) const MOST_SERVED: usize = 30_000_000;

/// A server could give each failure a cause of its own. The rest are told by their outcome.
const MOST_CAUSES: usize = 32;

/// What happened in one second of the window.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Second {
    pub(crate) scheduled: u64,
    pub(crate) ok: u64,
    pub(crate) failed: u64,
    pub(crate) ok_body_bytes: u64,
    /// Also of replies that later failed: the server did the work of sending them.
    pub(crate) body_bytes: u64,
    pub(crate) slowest: Nanos,
}

/// The TLS handshakes that succeeded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Handshakes {
    pub(crate) times: Times,
    pub(crate) resumed: u64,
    /// The version and cipher of the first.
    pub(crate) terms: Option<String>,
}

impl Handshakes {
    pub(crate) fn record(&mut self, terms: tls::Terms, time: Nanos) {
        self.times.record(time);
        self.resumed += u64::from(terms.is_resumed);
        self.terms.get_or_insert_with(|| terms.to_string());
    }

    fn merge(mut self, other: Self) -> Self {
        self.times.0 += other.times.0;
        Self { resumed: self.resumed + other.resumed, terms: self.terms.or(other.terms), ..self }
    }
}

/// The requests of one size class, step or URL.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Slice {
    pub(crate) outcomes: Outcomes,
    pub(crate) latency: Times,
}

impl Slice {
    /// To two figures, which take an eighth of the memory.
    pub(crate) fn several(count: usize) -> Vec<Self> {
        (0..count)
            .map(|_| Self { outcomes: Outcomes::default(), latency: Times::with_figures(2) })
            .collect()
    }
}

/// What became of one request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settled {
    pub(crate) outcome: Outcome,
    pub(crate) file_size: Option<u64>,
    pub(crate) step: Option<usize>,
    pub(crate) url: Option<u8>,
    /// `None` where the request says nothing about the server.
    pub(crate) latency: Option<Nanos>,
    /// Of an `ok` reply.
    pub(crate) body_bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// When the window closes. Later replies still get an outcome, but are no part of any rate.
    pub(crate) end: Nanos,
    pub(crate) interrupted: bool,
    pub(crate) outcomes: Outcomes,
    pub(crate) by_size: Vec<Slice>,
    pub(crate) by_step: Vec<Slice>,
    pub(crate) by_url: Vec<Slice>,
    /// The requests that would have fallen due in the window if every reply had been instant.
    pub(crate) planned: u64,
    /// These two count whole replies by their status: all of them, and those that failed for it.
    pub(crate) statuses: BTreeMap<u16, u64>,
    pub(crate) bad_statuses: BTreeMap<u16, u64>,
    /// The content codings of the bodies that were not their files'.
    pub(crate) corrupt_encodings: BTreeMap<String, u64>,
    /// The failures of which more is known than their outcome.
    pub(crate) explained: Vec<Failure>,
    /// The requests whose latency is the timeout because they failed.
    pub(crate) counted_at_timeout: u64,
    /// When the last `ok` reply in the window ended.
    pub(crate) last_ok: Nanos,
    pub(crate) limits: BTreeMap<Limit, u64>,
    pub(crate) seconds: Vec<Second>,
    pub(crate) latency: Times,
    pub(crate) service: Times,
    pub(crate) first_byte: Times,
    /// `None` without TLS.
    pub(crate) handshakes: Option<Handshakes>,
    pub(crate) send_lag: Times,
    /// The longest that the loop overran a wait: time in which it could not see replies either.
    pub(crate) longest_stall: Nanos,
    pub(crate) ok_body_bytes: u64,
    /// When each `ok` reply in the window ended, and its file; if the load asks for that.
    pub(crate) served: Vec<(Nanos, u32)>,
    /// Each `ok` reply's times to its first byte and its last; if the load asks for that.
    pub(crate) times: Vec<[Nanos; 2]>,
    pub(crate) verified: u64,
    pub(crate) connections: u64,
    pub(crate) reconnects: u64,
    pub(crate) retries: u64,
    /// Requests that waited because the generator would start no more handshakes.
    pub(crate) held_for_handshakes: u64,
    pub(crate) cpu: Duration,
    /// The most of its time that any one thread spent on a CPU.
    pub(crate) busiest_share: f64,
    /// The longest that any one thread waited for a CPU, where the system tells.
    pub(crate) cpu_wait: Option<Duration>,
    /// How many of the threads that were asked for had no CPU to run on.
    pub(crate) threads_left_out: usize,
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

    /// Enters requests in the books.
    #[inline]
    pub(crate) fn schedule(&mut self, requests: u32, due: Nanos) {
        self.outcomes.scheduled += u64::from(requests);
        if let Some(second) = self.second(due) {
            second.scheduled += u64::from(requests);
        }
    }

    #[inline]
    pub(crate) fn settle(&mut self, request: Settled, now: Nanos) {
        let Settled { outcome, latency, body_bytes, .. } = request;
        self.outcomes[outcome] += 1;
        self.ok_body_bytes += body_bytes;
        latency.iter().for_each(|&latency| self.latency.record(latency));
        let class = request.file_size.map(|size| &mut self.by_size[size_class(size)]);
        let step = request.step.map(|step| &mut self.by_step[step]);
        let url = request.url.map(|row| &mut self.by_url[usize::from(row)]);
        for slice in [class, step, url].into_iter().flatten() {
            slice.outcomes.scheduled += 1;
            slice.outcomes[outcome] += 1;
            latency.iter().for_each(|&latency| slice.latency.record(latency));
        }
        if let Some(second) = self.second(now) {
            *(if outcome == Outcome::Ok { &mut second.ok } else { &mut second.failed }) += 1;
            second.ok_body_bytes += body_bytes;
            second.slowest = second.slowest.max(latency.unwrap_or(0));
            if outcome == Outcome::Ok {
                self.last_ok = now;
            }
        }
    }

    /// Notes the cause of one request's failure.
    pub(crate) fn explain(&mut self, Fault { outcome, cause }: Fault) {
        if let Some(cause) = cause {
            self.add_cause(Failure { outcome: outcome.to_string(), cause: cause.into(), count: 1 });
        }
    }

    fn add_cause(&mut self, new: Failure) {
        let has_room = self.explained.len() < MOST_CAUSES;
        let is_alike = |old: &&mut Failure| old.outcome == new.outcome && old.cause == new.cause;
        match self.explained.iter_mut().find(is_alike) {
            Some(old) => old.count += new.count,
            None => self.explained.extend(has_room.then_some(new)),
        }
    }

    /// The failures by cause, the most frequent first.
    pub(crate) fn failures(&self) -> Vec<Failure> {
        let statuses = self.bad_statuses.iter().map(|(&status, &count)| {
            let instead = if status < 400 { " in place of the file" } else { "" };
            (Outcome::BadStatus, format!("got status {status}{instead}"), count)
        });
        let encoded = self.corrupt_encodings.iter().map(|(encoding, &count)| {
            let cause =
                format!("{}, with Content-Encoding: {encoding}", Outcome::Corrupt.in_words());
            (Outcome::Corrupt, cause, count)
        });
        let mut untold = self.outcomes;
        untold[Outcome::Corrupt] -= self.corrupt_encodings.values().sum::<u64>();
        let told = |outcome: Outcome| {
            let own = self.explained.iter().filter(|one| one.outcome == outcome.to_string());
            own.map(|one| one.count).sum::<u64>()
        };
        let untold = untold.iter().map(|(outcome, count)| (outcome, count - told(outcome)));
        let others = untold.filter(|&(outcome, count)| {
            count > 0 && !matches!(outcome, Outcome::Ok | Outcome::BadStatus)
        });
        let mut failures: Vec<_> = statuses
            .chain(encoded)
            .chain(others.map(|(outcome, count)| (outcome, outcome.in_words().into(), count)))
            .map(|(outcome, cause, count)| Failure { outcome: outcome.to_string(), cause, count })
            .chain(self.explained.iter().cloned())
            .collect();
        failures.sort_by_key(|failure| std::cmp::Reverse(failure.count));
        failures
    }

    pub(crate) fn merge(mut self, other: Self) -> Self {
        other.explained.into_iter().for_each(|failure| self.add_cause(failure));
        self.handshakes =
            self.handshakes.into_iter().chain(other.handshakes).reduce(Handshakes::merge);
        self.end = self.end.max(other.end);
        self.interrupted |= other.interrupted;
        self.outcomes += other.outcomes;
        add_slices(&mut self.by_size, other.by_size);
        add_slices(&mut self.by_step, other.by_step);
        add_slices(&mut self.by_url, other.by_url);
        self.planned += other.planned;
        add_counts(&mut self.statuses, other.statuses);
        add_counts(&mut self.bad_statuses, other.bad_statuses);
        add_counts(&mut self.corrupt_encodings, other.corrupt_encodings);
        self.counted_at_timeout += other.counted_at_timeout;
        self.last_ok = self.last_ok.max(other.last_ok);
        add_counts(&mut self.limits, other.limits);
        self.seconds.resize(self.seconds.len().max(other.seconds.len()), Second::default());
        for (sum, part) in self.seconds.iter_mut().zip(other.seconds) {
            sum.scheduled += part.scheduled;
            sum.ok += part.ok;
            sum.failed += part.failed;
            sum.ok_body_bytes += part.ok_body_bytes;
            sum.body_bytes += part.body_bytes;
            sum.slowest = sum.slowest.max(part.slowest);
        }
        self.latency.0 += other.latency.0;
        self.service.0 += other.service.0;
        self.first_byte.0 += other.first_byte.0;
        self.send_lag.0 += other.send_lag.0;
        self.longest_stall = self.longest_stall.max(other.longest_stall);
        self.ok_body_bytes += other.ok_body_bytes;
        self.served.extend(other.served);
        self.times.extend(other.times);
        self.verified += other.verified;
        self.connections += other.connections;
        self.reconnects += other.reconnects;
        self.retries += other.retries;
        self.held_for_handshakes += other.held_for_handshakes;
        self.cpu += other.cpu;
        self.busiest_share = self.busiest_share.max(other.busiest_share);
        self.cpu_wait = self.cpu_wait.max(other.cpu_wait);
        self.threads_left_out = self.threads_left_out.max(other.threads_left_out);
        self
    }
}

fn add_counts<K: Ord>(sums: &mut BTreeMap<K, u64>, parts: BTreeMap<K, u64>) {
    parts.into_iter().for_each(|(key, count)| *sums.entry(key).or_default() += count);
}

fn add_slices(sums: &mut Vec<Slice>, parts: Vec<Slice>) {
    sums.extend(Slice::several(parts.len().saturating_sub(sums.len())));
    for (sum, part) in sums.iter_mut().zip(parts) {
        sum.outcomes += part.outcomes;
        sum.latency.0 += part.latency.0;
    }
}
