//! HTTP/2: each request is a stream, which ends by itself and in any order.

use std::collections::VecDeque;
use std::io::ErrorKind;

use super::pool::{Pool, Request};
use super::verdict::Awaited;
use super::{Engine, Exchange, Protocol, READS_PER_TURN};
use crate::fault::Fault;
use crate::http2::{End, Violation, error_name};
use crate::requests::Kind;
use crate::script::Session;
use crate::wire::{Ready, Received, Wire};
use crate::workload::Workload;
use crate::{Nanos, Outcome};

/// How often a request that the server refuses is sent again.
const MOST_SETBACKS: u8 = 3;

pub(crate) struct Http2<'a> {
    pool: Pool<'a>,
    /// One for each of the engine's slots.
    bursts: Vec<Burst>,
    /// Links that may have something to send. Writing once for many requests saves most calls.
    unflushed: Vec<usize>,
    ended: Vec<(Request, End)>,
    /// Links that the server closed, and that none has yet replaced.
    lost: u64,
}

#[derive(Default)]
struct Burst {
    session: Option<Session>,
    /// How many of its requests have no outcome yet.
    open: u32,
    /// The outcome of one that got no whole reply in time, which ends the session.
    failure: Option<Outcome>,
    /// The link that its last request went on.
    link: Option<usize>,
}

impl<'a> Protocol<'a> for Http2<'a> {
    fn new(workload: &'a Workload, connection_cap: usize) -> (Self, usize) {
        let Workload { load, script, .. } = workload;
        let bursts_per_link = match script.shares_connections() {
            true => (load.stream_cap() / load.pipeline as usize).max(1),
            false => 1,
        };
        let (bursts, unflushed, ended) = Default::default();
        let pool = Pool::new(workload, connection_cap);
        (
            Self { pool, bursts, unflushed, ended, lost: 0 },
            connection_cap.saturating_mul(bursts_per_link),
        )
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.pool.has_room()
    }
}

impl<'a, W: Wire> Exchange for Engine<'a, W, Http2<'a>> {
    fn send_burst(&mut self, slot: usize, session: Session, now: Nanos) {
        if self.protocol.bursts.len() <= slot {
            self.protocol.bursts.resize_with(slot + 1, Burst::default);
        }
        let burst = &mut self.protocol.bursts[slot];
        (burst.session, burst.open) = (Some(session), session.burst_end - session.next);
        self.next_timeout = self.next_timeout.min(session.due + self.timeout);
        for position in session.next..session.burst_end {
            let awaited = Awaited::new(self.workload, session, position, now);
            let joins = position > session.next;
            self.place(Request { awaited, slot, setbacks: 0 }, joins, now);
        }
    }

    fn on_ready(&mut self, event: Ready) {
        let index = event.slot;
        self.write(index);
        for _ in 0..READS_PER_TURN {
            if self.protocol.pool.get(index).is_none() {
                return;
            }
            let (count, is_drained) = match self.wire.receive(index, &mut self.buffer) {
                Ok(Received::Bytes { count, is_drained }) => (count, is_drained),
                Ok(Received::End | Received::Cut) => return self.lose(index, None),
                Err(error) if error.kind() != ErrorKind::WouldBlock => {
                    return self.lose(index, Some(error.into()));
                }
                Err(_) if self.has_write_fault(index) => return self.lose(index, None),
                Err(_) => return,
            };
            if let Err(violation) = self.take(index, count) {
                return self.lose(index, Some(broken(violation)));
            } else if is_drained && !event.closed {
                return;
            }
        }
        self.ready.push(event);
    }

    fn expire(&mut self, verdict: impl Fn(Nanos) -> Option<Outcome>, now: Nanos) {
        for index in 0..self.protocol.pool.len() {
            let Some(link) = self.protocol.pool.get(index) else { continue };
            let (mut late, mut next_due) = (Vec::new(), Nanos::MAX);
            let mut is_late = |request: &Request| {
                let outcome = verdict(request.awaited.due);
                next_due = next_due.min(outcome.map_or(request.awaited.due, |_| Nanos::MAX));
                outcome.is_some()
            };
            let is_clogged = !link.connection.output().is_empty();
            link.connection.cancel(&mut is_late, |request, _| late.push(request));
            link.queue.retain(|request| {
                let goes = is_late(request);
                late.extend(goes.then_some(*request));
                !goes
            });
            self.next_timeout = self.next_timeout.min(next_due.saturating_add(self.timeout));
            let Some(first) = late.first() else { continue };
            // A link that has been dead for a whole timeout would only swallow more.
            if is_clogged || link.last_heard.is_none_or(|heard| heard <= first.awaited.sent_at) {
                self.protocol.pool.retire(index);
            }
            let is_shaking_hands = self.wire.is_shaking_hands(index);
            self.go_on(index, now);
            for request in late {
                let outcome = verdict(request.awaited.due).unwrap_or(Outcome::Timeout);
                self.fail(request, Fault::of_giving_up(outcome, is_shaking_hands), now);
            }
        }
    }

    /// A session's link ends with it.
    fn part_with(&mut self, slot: usize) -> bool {
        if let Some(index) = self.protocol.bursts[slot].link.take()
            && self.protocol.pool.serves(index, Some(slot))
        {
            self.protocol.pool.retire(index);
            self.protocol.unflushed.push(index);
        }
        true
    }

    #[inline]
    fn flush(&mut self) {
        while let Some(index) = self.protocol.unflushed.pop() {
            self.write(index);
            if self
                .protocol
                .pool
                .get(index)
                .is_some_and(|link| link.is_retired() && link.load() == 0)
            {
                self.protocol.pool.remove(index);
                self.wire.close(index, false);
            }
        }
    }
}

fn broken(violation: Violation) -> Fault {
    Fault::new(Outcome::Malformed, format!("got a reply that breaks HTTP/2: {violation}"))
}

impl<'a, W: Wire> Engine<'a, W, Http2<'a>> {
    /// Puts a request on a link; if it `joins`, on that of the one before it in its burst.
    #[inline]
    fn place(&mut self, request: Request, joins: bool, now: Nanos) {
        let Http2 { pool, bursts, lost, .. } = &mut self.protocol;
        let owner = (!self.workload.script.shares_connections()).then_some(request.slot);
        let own = bursts[request.slot].link.filter(|_| joins || owner.is_some());
        let chosen = own
            .filter(|&index| pool.serves(index, owner))
            .or_else(|| owner.is_none().then(|| pool.shared())?);
        let index = chosen.unwrap_or(pool.vacancy());
        if chosen.is_none() {
            if let Err(error) = self.wire.connect(index) {
                let fault = self.fault_in_connecting(error);
                return self.fail(request, fault, now);
            }
            pool.add(owner);
            self.tally.connections += 1;
            self.tally.reconnects += u64::from(*lost > 0);
            *lost = lost.saturating_sub(1);
        }
        bursts[request.slot].link = Some(index);
        pool.assign(index, request);
        self.go_on(index, now);
    }

    /// Starts what the link has streams for, and has it written and looked over.
    #[inline]
    fn go_on(&mut self, index: usize, now: Nanos) {
        let (Http2 { pool, unflushed, .. }, requests) =
            (&mut self.protocol, &self.workload.requests);
        while let Some(mut request) = pool.next_to_start(index)
            && let Some(link) = pool.get(index)
        {
            let ask = request.awaited.ask;
            let (block, body) = requests.for_http2(ask, &mut self.request_bytes);
            request.awaited.sent_at = now;
            link.connection.start(request, block, body, requests.get(ask).kind == Kind::Head);
        }
        pool.review(index);
        if unflushed.last() != Some(&index) {
            unflushed.push(index);
        }
    }

    fn has_write_fault(&mut self, index: usize) -> bool {
        self.protocol.pool.get(index).is_some_and(|link| link.write_fault.is_some())
    }

    fn write(&mut self, index: usize) {
        let Some(link) = self.protocol.pool.get(index) else { return };
        while link.write_fault.is_none()
            && let output @ [_, ..] = link.connection.output()
        {
            let asked = output.len();
            match self.wire.send(index, output) {
                Ok(sent) if sent < asked => return link.connection.note_sent(sent),
                Ok(sent) => link.connection.note_sent(sent),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) => {
                    // A GOAWAY that is still unread may tell which requests can be sent again.
                    link.write_fault = Some(error.into());
                    self.ready.push(Ready { slot: index, closed: true });
                    return self.protocol.pool.retire(index);
                }
            }
        }
    }

    /// Takes so many bytes from the engine's buffer.
    #[inline]
    fn take(&mut self, index: usize, count: usize) -> Result<(), Violation> {
        let (now, workload, mut body_bytes) = (self.wire.now(), self.workload, 0);
        let mut ended = std::mem::take(&mut self.protocol.ended);
        let Some(link) = self.protocol.pool.get(index) else { return Ok(()) };
        let on_reply = |Request { awaited, .. }: &mut Request, status, offset, piece: &[u8]| {
            awaited.begun_at.get_or_insert(now);
            awaited.check(workload, status, offset, piece);
            body_bytes += piece.len();
        };
        let fed = link.connection.feed(&self.buffer[..count], &mut ended, on_reply);
        link.last_heard = Some(now);
        link.proven = link.proven || ended.iter().any(|(_, end)| matches!(end, End::Reply(_)));
        let farewell = link.connection.farewell();
        let makes_progress = link.proven || link.connection.open_streams() > 0;
        let stranded =
            if farewell.is_some() { std::mem::take(&mut link.queue) } else { VecDeque::new() };
        if farewell.is_some() || fed.is_err() {
            self.protocol.lost += u64::from(farewell.is_some() && !link.is_retired());
            self.protocol.pool.retire(index);
        }
        self.count_body(body_bytes, now);
        if fed.is_ok() {
            self.go_on(index, now);
        }
        let error = farewell.filter(|&code| code != 0);
        ended.drain(..).for_each(|(request, end)| self.conclude(request, end, error, now));
        self.protocol.ended = ended;
        for request in stranded {
            self.place_again(request, refused(error), (!makes_progress).into(), now);
        }
        while let Some(request) = self.protocol.pool.surplus(index) {
            self.place(request, false, now);
        }
        fed
    }

    /// `error` is the code of the link's GOAWAY, if that was for an error.
    #[inline]
    fn conclude(&mut self, request: Request, end: End, error: Option<u32>, now: Nanos) {
        match end {
            End::Reply(reply) if self.judge(&request.awaited, reply, now) => {
                self.count_off(request.slot, now)
            }
            End::Reply(_) => self.fail(request, Outcome::Timeout.into(), now),
            End::Refused | End::TooLate => {
                let setbacks = u8::from(end == End::Refused || error.is_some());
                self.tally.retries += u64::from(request.setbacks + setbacks <= MOST_SETBACKS);
                self.place_again(request, refused(error), setbacks, now)
            }
            End::Reset { code, has_begun } => {
                let cause = format!("had their stream reset with {}", error_name(code));
                self.fail(request, Fault::new(Fault::of_close(has_begun).outcome, cause), now)
            }
            End::Malformed(violation) => self.fail(request, broken(violation), now),
        }
    }

    /// Sends a request again, or fails it with `fault` if it has had too many setbacks.
    fn place_again(&mut self, mut request: Request, fault: Fault, setbacks: u8, now: Nanos) {
        request.setbacks += setbacks;
        request.awaited.begun_at = None;
        match request.setbacks <= MOST_SETBACKS {
            true => self.place(request, false, now),
            false => self.fail(request, fault, now),
        }
    }

    /// Ends a link and all that it carries. Without a `fault`, the server closed it.
    fn lose(&mut self, index: usize, fault: Option<Fault>) {
        let (now, Http2 { pool, lost, .. }) = (self.wire.now(), &mut self.protocol);
        *lost += u64::from(pool.get(index).is_some_and(|link| link.proven && !link.is_retired()));
        let Some(mut link) = pool.remove(index) else { return };
        self.wire.close(index, link.load() > 0);
        let farewell = link.connection.farewell();
        let known = link
            .write_fault
            .take()
            .filter(|_| fault.as_ref().is_none_or(|fault| fault.cause.is_none()));
        let fault = known.or(fault).unwrap_or(Outcome::Reset.into());
        let is_bare_close =
            fault.cause.is_none() && matches!(fault.outcome, Outcome::Reset | Outcome::Truncated);
        let fault_of = |has_begun| match farewell.filter(|&code| code != 0) {
            _ if !is_bare_close => fault.clone(),
            None => Fault::of_close(has_begun),
            Some(code) => Fault::new(
                Fault::of_close(has_begun).outcome,
                format!("had their connection closed with {}", error_name(code)),
            ),
        };
        // As in HTTP/1.1, a request may have crossed a close that came without a word.
        let may_have_crossed = link.proven && farewell.is_none() && fault.may_be_an_idle_close();
        let mut streams = Vec::new();
        link.connection.cancel(|_| true, |request, has_begun| streams.push((request, has_begun)));
        for (request, has_begun) in streams {
            let is_safe = self.workload.requests.get(request.awaited.ask).kind != Kind::Other;
            if may_have_crossed && is_safe && !has_begun && request.setbacks == 0 {
                self.tally.retries += 1;
                self.place_again(request, fault_of(false), 1, now);
            } else {
                self.fail(request, fault_of(has_begun), now);
            }
        }
        for request in link.queue {
            match link.proven {
                true => self.place_again(request, fault_of(false), 0, now),
                false => self.fail(request, fault_of(false), now),
            }
        }
    }

    fn fail(&mut self, Request { awaited, slot, .. }: Request, fault: Fault, now: Nanos) {
        let latency = self.latency_of_failure(fault.outcome, awaited.due, now);
        self.settle(awaited.ask, awaited.due, fault.outcome, latency, 0, now);
        self.protocol.bursts[slot].failure.get_or_insert(fault.outcome);
        self.tally.explain(fault);
        self.count_off(slot, now);
    }

    /// One more request of the slot's burst has its outcome.
    #[inline]
    fn count_off(&mut self, slot: usize, now: Nanos) {
        let burst = &mut self.protocol.bursts[slot];
        burst.open -= 1;
        let Some(mut session) = burst.session.take_if(|_| burst.open == 0) else { return };
        session.next = session.burst_end;
        match burst.failure.take() {
            None => self.finish_burst(slot, session, now),
            Some(outcome) => {
                self.fail_session(session, outcome.into(), now);
                self.release(slot);
            }
        }
    }
}

fn refused(error: Option<u32>) -> Fault {
    let with = error.map_or(String::new(), |code| format!(", with {}", error_name(code)));
    Fault::new(Outcome::Refused, format!("had their stream refused time and again{with}"))
}
