//! Judging a whole reply, whatever protocol brought it.

use super::Engine;
use crate::reply::Reply;
use crate::requests::Kind;
use crate::script::{Ask, Session};
use crate::tally::MOST_SERVED;
use crate::workload::Workload;
use crate::{Nanos, Outcome};

/// A request that awaits its reply.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Awaited {
    pub(super) ask: Ask,
    pub(super) due: Nanos,
    pub(super) sent_at: Nanos,
    /// When the first byte of its reply came.
    pub(super) begun_at: Option<Nanos>,
    body_differs: bool,
}

impl Awaited {
    #[inline]
    pub(super) fn new(workload: &Workload, session: Session, position: u32, now: Nanos) -> Self {
        let mut ask = workload.script.ask(session.id, position);
        let request = workload.requests.get(ask);
        ask.verify &= request.kind == Kind::Get && request.file.is_some();
        Self { ask, due: session.due, sent_at: now, begun_at: None, body_differs: false }
    }

    /// Compares a piece of the body with the file, if this is one that is verified.
    #[inline]
    pub(super) fn check(&mut self, workload: &Workload, status: u16, offset: u64, piece: &[u8]) {
        if self.ask.verify
            && let Some((file, _)) = workload.requests.get(self.ask).file
            && let Some(catalog) = &workload.catalog
        {
            let start = self.ask.range.filter(|_| status == 206).map_or(0, |(start, _)| start);
            self.body_differs |= !catalog.content(file as usize).matches(start + offset, piece);
        }
    }
}

impl<W, P> Engine<'_, W, P> {
    /// Settles the request, unless the reply came too late. Returns whether it did.
    #[inline]
    pub(super) fn judge(&mut self, awaited: &Awaited, reply: Reply, now: Nanos) -> bool {
        let Awaited { ask, due, sent_at, begun_at, body_differs } = *awaited;
        self.tally.service.record(now - sent_at);
        *self.tally.statuses.entry(reply.status).or_default() += 1;
        if now - due > self.timeout {
            return false;
        }
        let request = self.workload.requests.get(ask);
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
        let differs = body_differs || length.is_some_and(|length| length != reply.body_bytes);
        if reply.status >= 400 || withholds_the_file {
            self.settle(ask, due, Outcome::BadStatus, Some(self.timeout), 0, now);
            *self.tally.bad_statuses.entry(reply.status).or_default() += 1;
        } else if is_the_file && differs {
            self.settle(ask, due, Outcome::Corrupt, Some(self.timeout), 0, now);
            if let Some(encoding) = reply.encoding {
                *self.tally.corrupt_encodings.entry(encoding.into()).or_default() += 1;
            }
        } else {
            self.settle(ask, due, Outcome::Ok, Some(now - due), reply.body_bytes, now);
            let first_byte = begun_at.unwrap_or(now) - due;
            self.tally.first_byte.record(first_byte);
            if self.workload.load.lists_times {
                self.tally.times.push([first_byte, now - due]);
            }
            self.tally.verified += u64::from(ask.verify && is_the_file);
            let is_listed = self.workload.load.lists_served
                && is_the_file
                && now < self.tally.end
                && self.tally.served.len() < MOST_SERVED;
            self.tally
                .served
                .extend(request.file.filter(|_| is_listed).map(|(file, _)| (now, file)));
        }
        true
    }

    #[inline]
    pub(super) fn count_body(&mut self, bytes: usize, now: Nanos) {
        if let Some(second) = self.tally.second(now) {
            second.body_bytes += bytes as u64;
        }
    }
}
