//! One connection's part of the engine: sending a burst, and reading and judging its replies.

use std::io::{self, ErrorKind};

use super::{Engine, Workload};
use crate::reply::{Reply, ReplyParser};
use crate::requests::Kind;
use crate::script::{Ask, Session};
use crate::sys::{LARGEST_DISCARD, Limit};
use crate::tally::MOST_SERVED;
use crate::wire::{Ready, Wire};
use crate::{Nanos, Outcome};

pub(super) const BUFFER_BYTES: usize = 64 << 10;

/// Up to this much, copying body bytes along with a head is cheaper than a call to discard them.
const HEAD_READ_BYTES: usize = 12 << 10;

/// One fast connection must not keep the loop from requests that fall due.
const READS_PER_TURN: usize = 16;

/// A place for one connection, and the session that is using it.
#[derive(Debug, Default)]
pub(super) struct Slot {
    pub(super) in_flight: Option<Session>,
    /// In a pause between bursts.
    pub(super) resting: Option<Session>,
    pub(super) connected: bool,
    pub(super) closed_by_server: bool,
    pub(super) replies: u64,
    /// Whether this connection has carried a whole reply, and stayed open.
    proven: bool,
    /// The first request of a burst that is not wholly written, and the bytes of it that are.
    unsent: Option<(u32, usize)>,
    sent_at: Nanos,
    /// The request that the next reply answers.
    ask: Ask,
    body_differs: bool,
    parser: ReplyParser,
}

impl Slot {
    /// Makes ready for the reply to the session's oldest open request.
    #[inline]
    fn expect(&mut self, session: Session, workload: &Workload) {
        self.in_flight = Some(session);
        self.ask = workload.script.ask(session.id, session.next);
        let request = workload.requests.get(self.ask);
        self.ask.verify &= request.kind == Kind::Get && request.file.is_some();
        self.parser.expect(request.kind != Kind::Head);
    }
}

impl<W: Wire> Engine<'_, W> {
    pub(super) fn send_burst(&mut self, index: usize, session: Session, now: Nanos) {
        if !self.slots[index].connected
            && let Err(error) = self.connect(index)
        {
            match Limit::behind(&error) {
                Some(limit) => self.hit_limit(session, limit, now),
                None => self.fail_session(session, outcome_of(&error), now),
            }
            return self.release(index);
        }
        let slot = &mut self.slots[index];
        slot.expect(session, self.workload);
        slot.unsent = Some((session.next, 0));
        slot.sent_at = now;
        self.next_timeout = self.next_timeout.min(session.due + self.timeout);
        self.write(index);
    }

    fn connect(&mut self, index: usize) -> io::Result<()> {
        self.wire.connect(index)?;
        self.tally.connections += 1;
        self.tally.reconnects += u64::from(self.slots[index].closed_by_server);
        self.slots[index] = Slot { connected: true, ..Slot::default() };
        Ok(())
    }

    pub(super) fn disconnect(&mut self, index: usize, abort: bool) {
        if std::mem::take(&mut self.slots[index].connected) {
            self.wire.close(index, abort);
        }
    }

    fn write(&mut self, index: usize) {
        let slot = &mut self.slots[index];
        let (Some(session), Some((first, written))) = (slot.in_flight, slot.unsent) else { return };
        let Workload { script, requests, .. } = self.workload;
        let is_alone = first == session.next && first + 1 == session.burst_end;
        let bytes = if is_alone && slot.ask.range.is_none() {
            requests.bytes(slot.ask)
        } else {
            self.burst_bytes.clear();
            for position in first..session.burst_end {
                requests.write(script.ask(session.id, position), &mut self.burst_bytes);
            }
            &self.burst_bytes
        };
        match self.wire.send(index, &bytes[written..]) {
            Ok(sent) => {
                slot.unsent = Some((first, written + sent)).filter(|&(_, n)| n < bytes.len())
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => self.lose_connection(index, outcome_of(&error)),
        }
    }

    pub(super) fn on_ready(&mut self, event: Ready) {
        self.write(event.slot);
        for _ in 0..READS_PER_TURN {
            if !self.slots[event.slot].connected {
                return;
            }
            match self.read(event.slot) {
                // A short read emptied the socket; asking again would only cost a system call.
                Ok(drained) if drained && !event.closed => return,
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) => return self.lose_connection(event.slot, outcome_of(&error)),
            }
        }
        self.ready.push(event);
    }

    /// Returns whether there is nothing more to read for now.
    fn read(&mut self, index: usize) -> io::Result<bool> {
        let slot = &mut self.slots[index];
        let body_ahead = slot.parser.body_ahead().min(LARGEST_DISCARD as u64) as usize;
        // Discarding each small chunk would take two calls, which cost more than the copy.
        let copies = slot.ask.verify || slot.parser.is_chunked() && body_ahead < BUFFER_BYTES;
        let discard = !copies && body_ahead > HEAD_READ_BYTES;
        let asked = match (discard, copies) {
            (true, _) => body_ahead,
            (false, true) => BUFFER_BYTES,
            (false, false) => body_ahead + HEAD_READ_BYTES,
        };
        let got = match discard {
            true => self.wire.discard(index, asked)?,
            false => self.wire.receive(index, &mut self.buffer[..asked])?,
        };
        let now = self.wire.now();
        if got == 0 {
            slot.parser.close();
            if !self.judge_if_whole(index, now) {
                let begun = self.slots[index].parser.has_begun();
                self.lose_connection(
                    index,
                    if begun { Outcome::Truncated } else { Outcome::Reset },
                );
            }
            return Ok(true);
        }
        if discard {
            slot.parser.skip(got as u64);
            self.count_body(got, now);
            self.judge_if_whole(index, now);
        } else {
            self.parse(index, got, now);
        }
        Ok(got < asked || self.slots[index].in_flight.is_none())
    }

    fn parse(&mut self, index: usize, length: usize, now: Nanos) {
        let mut position = 0;
        while position < length {
            let slot = &mut self.slots[index];
            if slot.in_flight.is_none() {
                // Nothing was asked: most often a 408 before the server closes.
                return self.lose_connection(index, Outcome::Malformed);
            }
            let expected = slot.ask.verify.then(|| {
                let (file, _) = self.workload.requests.get(slot.ask).file?;
                Some(self.workload.catalog.as_ref()?.content(file as usize))
            });
            let (expected, asked_from) =
                (expected.flatten(), slot.ask.range.map_or(0, |(start, _)| start));
            let (mut input, mut body_bytes) = (&self.buffer[position..length], 0);
            let fed = slot.parser.feed(&mut input, |status, offset, piece| {
                let start = if status == 206 { asked_from } else { 0 };
                body_bytes += piece.len();
                slot.body_differs |=
                    expected.is_some_and(|content| !content.matches(start + offset, piece));
            });
            position = length - input.len();
            self.count_body(body_bytes, now);
            if fed.is_err() {
                return self.fail(index, Outcome::Malformed, now);
            }
            // The rest of the buffer is void if that reply was the connection's last.
            if self.judge_if_whole(index, now) && !self.slots[index].proven {
                return;
            }
        }
    }

    fn count_body(&mut self, bytes: usize, now: Nanos) {
        if let Some(second) = self.tally.second(now) {
            second.body_bytes += bytes as u64;
        }
    }

    fn judge_if_whole(&mut self, index: usize, now: Nanos) -> bool {
        let slot = &mut self.slots[index];
        let (Some(mut session), Some(reply)) = (slot.in_flight, slot.parser.take()) else {
            return false;
        };
        let (ask, request) = (slot.ask, self.workload.requests.get(slot.ask));
        let has_the_file = matches!(reply.status, 200 | 206);
        let is_the_file = request.kind == Kind::Get && has_the_file;
        // A redirect, or any other stand-in, is not a file served.
        let withholds_the_file = request.file.is_some()
            && request.kind != Kind::Other
            && !has_the_file
            && !(reply.status == 304 && self.workload.is_conditional);
        // A server may ignore a range, and send it all.
        let range = ask.range.filter(|_| reply.status == 206);
        let length = request.file.map(|(_, size)| range.map_or(size, |(_, length)| length));
        let differs = std::mem::take(&mut slot.body_differs)
            || length.is_some_and(|length| length != reply.body_bytes);
        let outcome = match reply {
            _ if now - session.due > self.timeout => Outcome::Timeout,
            Reply { status: 400.., .. } => Outcome::BadStatus,
            _ if withholds_the_file => Outcome::BadStatus,
            _ if is_the_file && differs => Outcome::Corrupt,
            _ => Outcome::Ok,
        };
        self.tally.service.record(now - slot.sent_at);
        *self.tally.statuses.entry(reply.status).or_default() += 1;
        slot.in_flight = None;
        slot.replies += 1;
        let more_to_come = outcome != Outcome::Timeout && session.next + 1 < session.burst_end;
        let is_in_step =
            more_to_come || slot.unsent.is_none() && session.next + 1 == session.burst_end;
        // A server may answer before it has the whole request. The rest must not reach the next.
        slot.proven = reply.keep_alive && is_in_step;
        if !slot.proven {
            slot.closed_by_server = !reply.keep_alive;
            self.disconnect(index, false);
        }

        match outcome {
            Outcome::Timeout => {
                self.fail_session(session, outcome, now);
                self.release(index);
                return true;
            }
            Outcome::Ok => {
                self.settle(
                    ask,
                    session.due,
                    outcome,
                    Some(now - session.due),
                    reply.body_bytes,
                    now,
                );
                self.tally.verified += u64::from(ask.verify && is_the_file);
                let is_listed = self.workload.load.lists_served
                    && now < self.tally.end
                    && self.tally.served.len() < MOST_SERVED;
                self.tally.served.extend(
                    request.file.filter(|_| is_listed && is_the_file).map(|(file, _)| (now, file)),
                );
            }
            // The connection is still good, so the session goes on, as a browser's would.
            _ => {
                self.settle(ask, session.due, outcome, Some(self.timeout), 0, now);
                if outcome == Outcome::BadStatus {
                    *self.tally.bad_statuses.entry(reply.status).or_default() += 1;
                } else if let Some(encoding) = reply.encoding {
                    *self.tally.corrupt_encodings.entry(encoding.into()).or_default() += 1;
                }
            }
        }
        session.next += 1;
        let slot = &mut self.slots[index];
        if !more_to_come {
            self.finish_burst(index, session, now);
        } else if slot.connected {
            slot.expect(session, self.workload);
        } else {
            self.send_burst(index, session, now);
        }
        true
    }

    fn lose_connection(&mut self, index: usize, outcome: Outcome) {
        let now = self.wire.now();
        let slot = &mut self.slots[index];
        // A server may close an idle connection just as a request leaves. Like a browser, ask
        // again; the new connection is unproven, so this happens once.
        let may_have_crossed = slot.proven && !slot.parser.has_begun();
        slot.closed_by_server = slot.proven;
        self.disconnect(index, false);
        let Workload { script, requests, .. } = self.workload;
        let is_safe = |session: Session| {
            (session.next..session.burst_end)
                .all(|position| requests.get(script.ask(session.id, position)).kind != Kind::Other)
        };
        match self.slots[index].in_flight {
            Some(session) if may_have_crossed && is_safe(session) => {
                self.tally.retries += 1;
                self.slots[index].in_flight = None;
                self.send_burst(index, session, now);
            }
            _ => self.fail(index, outcome, now),
        }
    }

    /// Ends the session in flight on this slot, if there is one, and its connection.
    pub(super) fn fail(&mut self, index: usize, outcome: Outcome, now: Nanos) {
        if let Some(session) = self.slots[index].in_flight.take() {
            self.disconnect(index, true);
            self.fail_session(session, outcome, now);
            self.release(index);
        }
    }
}

fn outcome_of(error: &io::Error) -> Outcome {
    match error.kind() {
        ErrorKind::ConnectionRefused
        | ErrorKind::HostUnreachable
        | ErrorKind::NetworkUnreachable => Outcome::Refused,
        ErrorKind::TimedOut => Outcome::Timeout,
        _ => Outcome::Reset,
    }
}
