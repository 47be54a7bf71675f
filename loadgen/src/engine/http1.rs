//! HTTP/1.1: a session has a connection to itself, and its replies come in order.

use std::io::{self, ErrorKind};

use super::verdict::Awaited;
use super::{Engine, Exchange, Protocol, READS_PER_TURN};
use crate::fault::Fault;
use crate::reply::ReplyParser;
use crate::requests::Kind;
use crate::script::Session;
use crate::sys::LARGEST_DISCARD;
use crate::wire::{Ready, Received, Wire};
use crate::workload::Workload;
use crate::{Nanos, Outcome};

/// Of a body that is looked at. It stays in the second-level cache.
const COPY_BYTES: usize = 64 << 10;

/// Up to this much, copying body bytes along with a head is cheaper than a call to discard them.
const HEAD_READ_BYTES: usize = 12 << 10;

/// How a TLS server's alert begins.
const TLS_ALERT: [u8; 2] = [21, 3];

/// A connection for each of the engine's slots.
#[derive(Default)]
pub(crate) struct Http1(Vec<Connection>);

#[derive(Debug, Default)]
struct Connection {
    in_flight: Option<Session>,
    is_open: bool,
    closed_by_server: bool,
    replies: u64,
    /// Whether it has carried a whole reply, and stayed open.
    proven: bool,
    /// The first request of a burst that is not wholly written, and the bytes of it that are.
    unsent: Option<(u32, usize)>,
    /// The request that the next reply answers.
    awaited: Awaited,
    parser: ReplyParser,
}

impl Connection {
    /// Makes ready for the reply to the session's oldest open request.
    #[inline]
    fn expect(&mut self, session: Session, sent_at: Nanos, workload: &Workload) {
        self.in_flight = Some(session);
        self.awaited = Awaited::new(workload, session, session.next, sent_at);
        self.parser.expect(workload.requests.get(self.awaited.ask).kind != Kind::Head);
    }
}

impl Protocol<'_> for Http1 {
    fn new(_: &Workload, connection_cap: usize) -> (Self, usize) {
        (Self::default(), connection_cap)
    }
}

impl<W: Wire> Exchange for Engine<'_, W, Http1> {
    fn send_burst(&mut self, slot: usize, session: Session, now: Nanos) {
        if self.protocol.0.len() <= slot {
            self.protocol.0.resize_with(slot + 1, Connection::default);
        }
        if !self.protocol.0[slot].is_open
            && let Err(error) = self.connect(slot)
        {
            let fault = self.fault_in_connecting(error);
            self.fail_session(session, fault, now);
            return self.release(slot);
        }
        let connection = &mut self.protocol.0[slot];
        connection.expect(session, now, self.workload);
        connection.unsent = Some((session.next, 0));
        self.next_timeout = self.next_timeout.min(session.due + self.timeout);
        self.write(slot);
    }

    fn on_ready(&mut self, event: Ready) {
        self.write(event.slot);
        for _ in 0..READS_PER_TURN {
            if !self.protocol.0[event.slot].is_open {
                return;
            }
            match self.read(event.slot) {
                Ok(is_drained) if is_drained && !event.closed => return,
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) => return self.lose_connection(event.slot, error.into()),
            }
        }
        self.ready.push(event);
    }

    fn expire(&mut self, verdict: impl Fn(Nanos) -> Option<Outcome>, now: Nanos) {
        for slot in 0..self.protocol.0.len() {
            let Some(session) = self.protocol.0[slot].in_flight else { continue };
            match verdict(session.due) {
                Some(outcome) => self.fail(
                    slot,
                    Fault::of_giving_up(outcome, self.wire.is_shaking_hands(slot)),
                    now,
                ),
                None => self.next_timeout = self.next_timeout.min(session.due + self.timeout),
            }
        }
    }

    /// Plain load keeps its connections. A session's connection ends with it.
    fn part_with(&mut self, slot: usize) -> bool {
        let Workload { load, script, .. } = self.workload;
        let is_spent = |most| self.protocol.0[slot].replies >= u64::from(most);
        if !script.shares_connections() || load.requests_per_connection.is_some_and(is_spent) {
            self.disconnect(slot, false);
            self.protocol.0[slot].closed_by_server = false;
        }
        self.protocol.0[slot].is_open
    }
}

impl<W: Wire> Engine<'_, W, Http1> {
    fn connect(&mut self, slot: usize) -> io::Result<()> {
        self.wire.connect(slot)?;
        self.tally.connections += 1;
        self.tally.reconnects += u64::from(self.protocol.0[slot].closed_by_server);
        self.protocol.0[slot] = Connection { is_open: true, ..Connection::default() };
        Ok(())
    }

    fn disconnect(&mut self, slot: usize, abort: bool) {
        if std::mem::take(&mut self.protocol.0[slot].is_open) {
            self.wire.close(slot, abort);
        }
    }

    fn write(&mut self, slot: usize) {
        let connection = &mut self.protocol.0[slot];
        let (Some(session), Some((first, written))) = (connection.in_flight, connection.unsent)
        else {
            return;
        };
        let (Workload { script, requests, .. }, ask) = (self.workload, connection.awaited.ask);
        let is_alone = first == session.next && first + 1 == session.burst_end;
        let bytes = if is_alone && let Some(whole) = requests.whole(ask) {
            whole
        } else {
            self.request_bytes.clear();
            for position in first..session.burst_end {
                requests.write(script.ask(session.id, position), &mut self.request_bytes);
            }
            &self.request_bytes
        };
        match self.wire.send(slot, &bytes[written..]) {
            Ok(sent) => {
                connection.unsent = Some((first, written + sent)).filter(|&(_, n)| n < bytes.len())
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => self.lose_connection(slot, error.into()),
        }
    }

    /// Returns whether there is nothing more to read for now.
    fn read(&mut self, slot: usize) -> io::Result<bool> {
        let Connection { parser, awaited, .. } = &mut self.protocol.0[slot];
        let body_ahead = parser.body_ahead().min(LARGEST_DISCARD as u64) as usize;
        // Discarding each small chunk would take two calls, which cost more than the copy.
        let copies = awaited.ask.verify || parser.is_chunked() && body_ahead < COPY_BYTES;
        let discards = W::IS_BARE && !copies && body_ahead > HEAD_READ_BYTES;
        let received = match (discards, copies) {
            _ if !W::IS_BARE => self.wire.receive(slot, &mut self.buffer),
            (true, _) => self.wire.discard(slot, body_ahead),
            (_, true) => self.wire.receive(slot, &mut self.buffer[..COPY_BYTES]),
            _ => self.wire.receive(slot, &mut self.buffer[..body_ahead + HEAD_READ_BYTES]),
        };
        let (received, now) = (received?, self.wire.now());
        let Received::Bytes { count, is_drained } = received else {
            if matches!(received, Received::End) {
                parser.close();
            }
            if !self.judge_if_whole(slot, now) {
                self.lose_connection(
                    slot,
                    Fault::of_close(self.protocol.0[slot].parser.has_begun()),
                );
            }
            return Ok(true);
        };
        if discards {
            parser.skip(count as u64);
            self.count_body(count, now);
            self.judge_if_whole(slot, now);
        } else {
            self.parse(slot, count, now);
        }
        Ok(is_drained || W::IS_BARE && self.protocol.0[slot].in_flight.is_none())
    }

    fn parse(&mut self, slot: usize, length: usize, now: Nanos) {
        let mut position = 0;
        while position < length {
            let Connection { in_flight: Some(_), parser, awaited, .. } = &mut self.protocol.0[slot]
            else {
                // Nothing was asked: most often a 408 before the server closes.
                return self.lose_connection(slot, Outcome::Malformed.into());
            };
            awaited.begun_at.get_or_insert(now);
            let (mut input, mut body_bytes) = (&self.buffer[position..length], 0);
            let fed = parser.feed(&mut input, |status, offset, piece| {
                body_bytes += piece.len();
                awaited.check(self.workload, status, offset, piece);
            });
            position = length - input.len();
            self.count_body(body_bytes, now);
            if fed.is_err() {
                let fault = match self.buffer.starts_with(&TLS_ALERT) {
                    true => Fault::new(Outcome::Malformed, "got TLS for a reply; use https://"),
                    false => Outcome::Malformed.into(),
                };
                return self.fail(slot, fault, now);
            }
            // The rest of the buffer is void if that reply was the connection's last.
            if self.judge_if_whole(slot, now) && !self.protocol.0[slot].proven {
                return;
            }
        }
    }

    fn judge_if_whole(&mut self, slot: usize, now: Nanos) -> bool {
        let connection = &mut self.protocol.0[slot];
        let (Some(mut session), Some(reply)) = (connection.in_flight, connection.parser.take())
        else {
            return false;
        };
        let awaited = connection.awaited;
        // After a bad status or body the connection is still good, so the session goes on, as a
        // browser's would.
        let is_in_time = self.judge(&awaited, reply, now);
        let connection = &mut self.protocol.0[slot];
        connection.in_flight = None;
        connection.replies += 1;
        let is_last = session.next + 1 == session.burst_end;
        // A server may answer before it has the whole request. The rest must not reach the next.
        let is_in_step = if is_last { connection.unsent.is_none() } else { is_in_time };
        connection.proven = reply.keep_alive && is_in_step;
        if !connection.proven {
            connection.closed_by_server = !reply.keep_alive;
            self.disconnect(slot, false);
        }
        if !is_in_time {
            self.fail_session(session, Outcome::Timeout.into(), now);
            self.release(slot);
            return true;
        }
        session.next += 1;
        match &mut self.protocol.0[slot] {
            _ if is_last => self.finish_burst(slot, session, now),
            open if open.is_open => open.expect(session, awaited.sent_at, self.workload),
            _ => self.send_burst(slot, session, now),
        }
        true
    }

    fn lose_connection(&mut self, slot: usize, fault: Fault) {
        let (now, connection) = (self.wire.now(), &mut self.protocol.0[slot]);
        // A server may close an idle connection just as a request leaves. Like a browser, ask
        // again; the new connection is unproven, so this happens once.
        let may_have_crossed =
            connection.proven && !connection.parser.has_begun() && fault.may_be_an_idle_close();
        connection.closed_by_server = connection.proven;
        self.disconnect(slot, false);
        let Workload { script, requests, .. } = self.workload;
        let is_safe = |session: Session| {
            (session.next..session.burst_end)
                .all(|position| requests.get(script.ask(session.id, position)).kind != Kind::Other)
        };
        match self.protocol.0[slot].in_flight {
            Some(session) if may_have_crossed && is_safe(session) => {
                self.tally.retries += 1;
                self.protocol.0[slot].in_flight = None;
                self.send_burst(slot, session, now);
            }
            _ => self.fail(slot, fault, now),
        }
    }

    /// Ends the session in flight on this slot, if there is one, and its connection.
    fn fail(&mut self, slot: usize, fault: Fault, now: Nanos) {
        if let Some(session) = self.protocol.0[slot].in_flight.take() {
            self.disconnect(slot, true);
            self.fail_session(session, fault, now);
            self.release(slot);
        }
    }
}
