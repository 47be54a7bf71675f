//! One thread's loop: starts each burst when it is due, and sees that every request is settled.

mod books;
mod http1;
mod http2;
mod pool;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod verdict;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;

use fileset::SIZE_CLASSES;

use crate::intervals::{Interval, Recorder};
use crate::schedule::{Schedule, Share};
use crate::script::Session;
use crate::sys::Limit;
use crate::tally::{Slice, Tally};
use crate::wire::{Ready, Wire};
use crate::workload::Workload;
use crate::{MILLISECOND, Nanos, Outcome, SECOND, nanos};
pub(crate) use http1::Http1;
pub(crate) use http2::Http2;

/// How often the stop flag is looked at.
const LONGEST_TICK: Nanos = 50 * MILLISECOND;

/// How often, at most, timeouts are looked for. A late reply is judged by the clock, so this
/// affects no figure; it only spreads the cost of closing connections thinly.
const SHORTEST_TICK: Nanos = 5 * MILLISECOND;

/// Between polls. A generator that is behind must still read replies, or each late request would
/// open a connection of its own.
const STARTS_PER_TURN: usize = 64;

/// One fast connection must not keep the loop from requests that fall due.
const READS_PER_TURN: usize = 16;

/// It holds the longest handshake message, and still stays in the second-level cache.
const BUFFER_BYTES: usize = 256 << 10;

/// A handshake costs as much as dozens of requests. If each request that found all connections busy
/// opened another, one hiccup would start a storm of handshakes that feeds itself. So while this
/// many are under way, plain load without a cap adds a connection only so often.
const HANDSHAKES_AT_ONCE: usize = 4;
const GROWTH_INTERVAL: Nanos = 4 * MILLISECOND;

/// Sessions that may wait for a connection: 32 MB of them.
const LONGEST_QUEUE: usize = 1 << 20;

/// How long requests in flight may take to finish after an interruption.
const GRACE: Nanos = SECOND;

/// What a protocol keeps of its connections.
pub(crate) trait Protocol<'a>: Sized {
    /// It also tells how many sessions so many connections can carry.
    fn new(workload: &'a Workload, connection_cap: usize) -> (Self, usize);

    /// Whether it can take another session, that cap apart.
    #[inline]
    fn has_room(&self) -> bool {
        true
    }
}

/// A protocol's part of the engine. Each session in progress has a slot. A burst that is sent ends
/// in `finish_burst`, or in `fail_session` and `release`.
pub(crate) trait Exchange {
    fn send_burst(&mut self, slot: usize, session: Session, now: Nanos);
    fn on_ready(&mut self, event: Ready);
    /// Fails each request in flight for whose due time there is a `verdict`, and brings
    /// `next_timeout` forward for the others.
    fn expire(&mut self, verdict: impl Fn(Nanos) -> Option<Outcome>, now: Nanos);
    /// The slot's session is over. Returns whether the slot keeps a connection for the next.
    fn part_with(&mut self, slot: usize) -> bool;
    /// Writes what it has held back.
    #[inline]
    fn flush(&mut self) {}
}

pub(crate) struct Engine<'a, W, P> {
    pub(crate) wire: W,
    protocol: P,
    workload: &'a Workload,
    schedule: Schedule<'a>,
    timeout: Nanos,
    /// Nothing in flight times out before this.
    next_timeout: Nanos,
    session_cap: usize,
    /// When a connection may be added in spite of handshakes; `None` if it always may.
    next_growth: Option<Nanos>,
    /// For each slot, its session if that is in a pause between bursts.
    resting: Vec<Option<Session>>,
    /// Slots without a session. Those that had a connection when freed are taken first.
    free_connected: Vec<usize>,
    free_unconnected: Vec<usize>,
    paused: BinaryHeap<Reverse<(Nanos, usize)>>,
    /// Sessions that are due, and held back by the connection cap.
    waiting: VecDeque<Session>,
    ready: Vec<Ready>,
    buffer: Box<[u8]>,
    /// Requests that had to be put together.
    request_bytes: Vec<u8>,
    tally: Tally,
    recorder: Option<Recorder>,
}

impl<'a, W: Wire, P: Protocol<'a>> Engine<'a, W, P>
where
    Self: Exchange,
{
    pub(crate) fn new(
        wire: W,
        workload: &'a Workload,
        share: Share,
        intervals: Option<Sender<Interval>>,
    ) -> Self {
        let load = &workload.load;
        let own_part = |cap: usize| cap / share.of + usize::from(share.index < cap % share.of);
        let (protocol, session_cap) =
            P::new(workload, load.connection_cap().map_or(usize::MAX, own_part));
        let could_storm = !W::IS_BARE
            && !load.http2
            && load.connection_cap().is_none()
            && workload.script.shares_connections();
        Self {
            wire,
            protocol,
            workload,
            schedule: Schedule::new(load, &workload.script, share),
            timeout: nanos(load.timeout),
            next_timeout: Nanos::MAX,
            session_cap,
            next_growth: could_storm.then_some(0),
            resting: Vec::new(),
            free_connected: Vec::new(),
            free_unconnected: Vec::new(),
            paused: BinaryHeap::new(),
            waiting: VecDeque::new(),
            ready: Vec::new(),
            buffer: vec![0; BUFFER_BYTES].into(),
            request_bytes: Vec::new(),
            tally: Tally {
                end: load.end(),
                by_size: Slice::several(
                    workload.catalog.as_ref().map_or(0, |_| SIZE_CLASSES.len()),
                ),
                by_step: Slice::several(load.steps.as_ref().map_or(0, |steps| steps.all().len())),
                by_url: Slice::several(workload.requests.rows()),
                ..Tally::default()
            },
            recorder: intervals.map(Recorder::new),
        }
    }

    pub(crate) fn run(&mut self, stop: &AtomicBool) -> io::Result<Tally> {
        let (mut next_tick, mut expected_back) = (0, 0);
        let mut events = Vec::new();
        loop {
            let now = self.wire.now();
            self.tally.longest_stall =
                self.tally.longest_stall.max(now.saturating_sub(expected_back));
            if now >= next_tick {
                let gives_up = self.workload.load.fail_fast && self.tally.outcomes.failed() > 0;
                self.tick(now, gives_up || stop.load(Ordering::Relaxed));
                next_tick = self.next_timeout.clamp(now + SHORTEST_TICK, now + LONGEST_TICK);
            }
            // A closed loop must start more than a turn can finish, to come to use all its connections.
            let mut starts_left = STARTS_PER_TURN << u32::from(self.is_closed_loop());
            self.start_what_is_due(now, &mut starts_left);
            self.flush();
            if self.is_finished(now) {
                self.recorder.take().iter_mut().for_each(Recorder::send);
                self.tally.handshakes = self.wire.take_handshakes();
                return Ok(std::mem::take(&mut self.tally));
            }

            let end = Some(self.tally.end).filter(|&end| end > now);
            let until =
                [self.next_start(now), end].into_iter().flatten().fold(next_tick, Nanos::min);
            expected_back = until.max(now);
            let may_sleep = until > now && self.ready.is_empty();
            self.wire.wait(may_sleep.then_some(until), &mut self.ready)?;
            std::mem::swap(&mut events, &mut self.ready);
            for event in events.drain(..) {
                self.on_ready(event);
                // Holding requests back until the batch is read would let the server fall asleep,
                // and waking it costs more than sending does.
                self.start_what_is_due(self.wire.now(), &mut starts_left);
                self.flush();
            }
        }
    }

    fn is_closed_loop(&self) -> bool {
        self.workload.load.rate.is_none()
    }

    fn sessions_in_progress(&self) -> usize {
        self.resting.len() - self.free_connected.len() - self.free_unconnected.len()
    }

    #[inline]
    fn has_free_slot(&self, now: Nanos) -> bool {
        let sessions = self.sessions_in_progress();
        let must_wait_to_grow = !W::IS_BARE
            && sessions == self.resting.len()
            && self.next_growth.is_some_and(|at| now < at)
            && self.wire.handshakes_under_way() >= HANDSHAKES_AT_ONCE;
        sessions < self.session_cap && self.protocol.has_room() && !must_wait_to_grow
    }

    /// When the schedule's next session is due, if it falls inside the window.
    fn next_arrival(&self, now: Nanos) -> Option<Nanos> {
        let due = self.schedule.next_due().map(|due| if self.is_closed_loop() { now } else { due });
        due.filter(|&due| due < self.tally.end)
    }

    fn next_start(&self, now: Nanos) -> Option<Nanos> {
        let free = self.has_free_slot(now);
        let arrival = self.next_arrival(now).filter(|_| free || !self.is_closed_loop());
        let resumption = self.paused.peek().map(|&Reverse((due, _))| due);
        let admission = if free { Some(now) } else { self.next_growth };
        let admission = admission.filter(|_| !self.waiting.is_empty());
        [arrival, resumption, admission].into_iter().flatten().min()
    }

    fn start_what_is_due(&mut self, mut now: Nanos, starts_left: &mut usize) {
        while *starts_left > 0 {
            if let Some(&Reverse((due, slot))) = self.paused.peek()
                && due <= now
            {
                self.paused.pop();
                self.resume(slot, now);
            } else if self.has_free_slot(now)
                && let Some(session) = self.waiting.pop_front()
            {
                self.admit(session, now);
            } else if self.next_start(now).is_some_and(|due| due <= now)
                && let Some(session) = self.schedule.next()
            {
                self.arrive(session, now);
            } else {
                return;
            }
            *starts_left -= 1;
            if self.next_start(now).is_none() {
                return;
            }
            now = self.wire.now();
        }
    }

    /// Enters a burst in the books as it falls due. Returns whether there is still time to send it.
    fn fall_due(&mut self, session: Session, now: Nanos) -> bool {
        self.tally.schedule(session.burst_end - session.next, session.due);
        self.tally.send_lag.record(now - session.due);
        let in_time = now - session.due < self.timeout;
        if !in_time {
            self.hit_limit(session, Limit::Time, now);
        }
        in_time
    }

    fn arrive(&mut self, mut session: Session, now: Nanos) {
        if self.is_closed_loop() {
            session.due = now;
        } else if self.workload.script.shares_connections() && self.schedule.counted_out() {
            // A count makes the same window as the duration that it implies, however late the
            // last reply is.
            let last_due = self.schedule.next_due().unwrap_or(session.due);
            self.tally.end = self.tally.end.min(self.schedule.horizon().max(last_due + 1));
        }
        let bursts = self.workload.script.bursts(session);
        let planned = bursts.take_while(|burst| burst.due < self.tally.end);
        self.tally.planned +=
            planned.map(|burst| u64::from(burst.burst_end - burst.next)).sum::<u64>();
        if !self.fall_due(session, now) {
            return;
        }
        if self.has_free_slot(now) {
            self.admit(session, now);
        } else if self.waiting.len() < LONGEST_QUEUE {
            self.waiting.push_back(session);
            self.tally.held_for_handshakes +=
                u64::from(self.next_growth.map_or(0, |_| session.length));
        } else {
            self.hit_limit(session, Limit::Memory, now);
        }
    }

    fn admit(&mut self, session: Session, now: Nanos) {
        if now - session.due >= self.timeout {
            return self.fail_session(session, Outcome::Timeout.into(), now);
        }
        let free = self.free_connected.pop().or_else(|| self.free_unconnected.pop());
        let slot = free.unwrap_or_else(|| {
            self.next_growth = self.next_growth.map(|_| now + GROWTH_INTERVAL);
            self.resting.push(None);
            self.resting.len() - 1
        });
        self.send_burst(slot, session, now);
    }

    fn resume(&mut self, slot: usize, now: Nanos) {
        match self.resting[slot].take() {
            Some(session) if session.due < self.tally.end && self.fall_due(session, now) => {
                self.send_burst(slot, session, now);
            }
            _ => self.release(slot),
        }
    }

    /// The burst on `slot` has all its replies.
    fn finish_burst(&mut self, slot: usize, session: Session, now: Nanos) {
        match self.workload.script.next_burst(session, now) {
            Some(next) if next.due < self.tally.end => {
                self.resting[slot] = Some(next);
                self.paused.push(Reverse((next.due, slot)));
            }
            _ => self.release(slot),
        }
    }

    fn release(&mut self, slot: usize) {
        match self.part_with(slot) {
            true => self.free_connected.push(slot),
            false => self.free_unconnected.push(slot),
        }
    }

    fn tick(&mut self, now: Nanos, stop: bool) {
        self.recorder.iter_mut().for_each(|recorder| recorder.advance_to(now));
        if stop && !self.tally.interrupted {
            self.tally.interrupted = true;
            self.tally.end = self.tally.end.min(now);
            for Reverse((_, slot)) in std::mem::take(&mut self.paused) {
                self.resting[slot] = None;
                self.release(slot);
            }
        }
        let grace_is_over = self.tally.interrupted && now >= self.tally.end + GRACE;
        let timeout = self.timeout;
        let verdict = |due: Nanos| match now - due >= timeout {
            true => Some(Outcome::Timeout),
            false => grace_is_over.then_some(Outcome::Abandoned),
        };
        if now >= self.next_timeout || grace_is_over {
            self.next_timeout = Nanos::MAX;
            self.expire(verdict, now);
        }
        while let Some(&session) = self.waiting.front()
            && let Some(outcome) = verdict(session.due)
        {
            self.waiting.pop_front();
            self.fail_session(session, outcome.into(), now);
        }
    }

    fn is_finished(&mut self, now: Nanos) -> bool {
        if self.sessions_in_progress() > 0
            || !self.waiting.is_empty()
            || self.next_arrival(now).is_some()
        {
            return false;
        }
        if self.schedule.counted_out() {
            self.tally.end = self.tally.end.min(now.max(self.schedule.horizon()));
            return true;
        }
        now >= self.tally.end
    }
}
