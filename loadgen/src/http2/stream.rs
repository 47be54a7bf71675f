//! One request and its reply.

use super::Violation;
use crate::reply::{Reply, encoding_named, number};

/// What became of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Reply(Reply),
    /// The server did nothing with it, so it may be sent again.
    Refused,
    /// The same, because the connection has had its share of streams.
    TooLate,
    /// By the server, with this code.
    Reset {
        code: u32,
        has_begun: bool,
    },
    Malformed(Violation),
}

/// What matters in a block of fields.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fields {
    status: Option<u64>,
    length: Option<u64>,
    encoding: Option<&'static str>,
    is_malformed: bool,
}

impl Fields {
    #[inline]
    pub(super) fn note(&mut self, name: &[u8], value: &[u8]) {
        let place = match name {
            b":status" => &mut self.status,
            b"content-length" => &mut self.length,
            b"content-encoding" => return self.encoding = encoding_named(value),
            _ => return,
        };
        let stated = number(value, 10).ok();
        self.is_malformed |= stated.is_none() || place.is_some() && *place != stated;
        *place = stated;
    }
}

#[derive(Debug)]
pub(super) struct Stream<'a, T> {
    pub(super) id: u32,
    pub(super) request: T,
    /// Of the request's body, and how much the server has room for.
    pub(super) unsent: &'a [u8],
    pub(super) window: i64,
    /// Received since the server's window last grew.
    pub(super) unacknowledged: u32,
    /// Its status is 0 until the head has come.
    pub(super) reply: Reply,
    /// What the head gave as the body's length, if the body must have that.
    length: Option<u64>,
    has_body: bool,
}

impl<'a, T> Stream<'a, T> {
    /// A reply to HEAD has no body, whatever it says.
    pub(super) fn new(id: u32, request: T, unsent: &'a [u8], window: i64, is_head: bool) -> Self {
        let (reply, has_body) = (Reply::default(), !is_head);
        Self { id, request, unsent, window, unacknowledged: 0, reply, length: None, has_body }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.reply.status != 0
    }

    /// Takes an interim head, the head, or trailers. Returns the end, if this is it.
    pub(super) fn take_fields(&mut self, fields: Fields, is_last: bool) -> Option<End> {
        match (self.has_begun(), fields.status, is_last) {
            _ if fields.is_malformed => Some(End::Malformed("a status or a length is no number")),
            (false, Some(100..200), false) => None,
            (false, Some(status @ 200..1000), _) => {
                (self.reply.status, self.reply.encoding) = (status as u16, fields.encoding);
                self.has_body &= !matches!(status, 204 | 304);
                self.length = if self.has_body { fields.length } else { Some(0) };
                is_last.then(|| self.whole())
            }
            (false, ..) => Some(End::Malformed("a reply has no status")),
            (true, None, true) => Some(self.whole()),
            (true, ..) => Some(End::Malformed("a reply has two heads")),
        }
    }

    /// Returns the end, if this is it.
    #[inline]
    pub(super) fn take_data(&mut self, bytes: usize, is_last: bool) -> Option<End> {
        self.reply.body_bytes += bytes as u64;
        match self.has_begun() {
            true => is_last.then(|| self.whole()),
            false => Some(End::Malformed("a body came before its head")),
        }
    }

    fn whole(&self) -> End {
        match self.length.is_none_or(|length| length == self.reply.body_bytes) {
            true => End::Reply(self.reply),
            false => End::Malformed("a body is not as long as its head says"),
        }
    }
}
