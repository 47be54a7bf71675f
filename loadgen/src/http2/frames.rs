//! Frames, from bytes that may be split anywhere.

use super::Violation;

pub(crate) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// What either side may send unasked. We ask for no more.
pub(crate) const LONGEST_PAYLOAD: usize = 16 << 10;
const HEADER_BYTES: usize = 9;

pub(crate) const DATA: u8 = 0;
pub(crate) const HEADERS: u8 = 1;
pub(crate) const RST_STREAM: u8 = 3;
pub(crate) const SETTINGS: u8 = 4;
pub(crate) const PUSH_PROMISE: u8 = 5;
pub(crate) const PING: u8 = 6;
pub(crate) const GOAWAY: u8 = 7;
pub(crate) const WINDOW_UPDATE: u8 = 8;
pub(crate) const CONTINUATION: u8 = 9;

pub(crate) const END_STREAM: u8 = 1;
pub(crate) const ACK: u8 = 1;
pub(crate) const END_HEADERS: u8 = 4;
pub(crate) const PADDED: u8 = 8;
const PRIORITY: u8 = 0x20;
const PRIORITY_BYTES: usize = 5;

/// Adds a frame to `output`.
#[inline]
pub(crate) fn write(output: &mut Vec<u8>, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
    let ([_, a, b, c], [d, e, f, g]) = ((payload.len() as u32).to_be_bytes(), stream.to_be_bytes());
    output.extend_from_slice(&[a, b, c, kind, flags, d, e, f, g]);
    output.extend_from_slice(payload);
}

/// A stream's number or a window's growth, without the reserved bit.
pub(crate) fn number(bytes: [u8; 4]) -> u32 {
    u32::from_be_bytes(bytes) & !(1 << 31)
}

/// A frame; or, since data is not held back, a piece of a DATA frame, which passes for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame<'a> {
    pub(crate) kind: u8,
    flags: u8,
    pub(crate) stream: u32,
    /// Without padding or priority.
    pub(crate) payload: &'a [u8],
    /// With them, as flow control counts.
    pub(crate) length: usize,
}

impl Frame<'_> {
    #[inline]
    pub(crate) fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    fn stripped(mut self) -> Result<Self, Violation> {
        const OVERRUN: Violation = "a frame is shorter than its padding";
        if matches!(self.kind, DATA | HEADERS) && self.has(PADDED) {
            let (&padding, rest) = self.payload.split_first().ok_or(OVERRUN)?;
            self.payload = &rest[..rest.len().checked_sub(padding.into()).ok_or(OVERRUN)?];
        }
        if self.kind == HEADERS && self.has(PRIORITY) {
            self.payload = self.payload.get(PRIORITY_BYTES..).ok_or(OVERRUN)?;
        }
        Ok(self)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Reader {
    header: [u8; HEADER_BYTES],
    header_bytes: usize,
    /// How much of the payload has arrived.
    arrived: usize,
    /// A payload that arrives in pieces. Unallocated on most connections.
    partial: Vec<u8>,
}

fn take<'a>(input: &mut &'a [u8], most: usize) -> &'a [u8] {
    input.split_off(..most.min(input.len())).unwrap_or_default()
}

impl Reader {
    /// Gives `None` once `input` is used up.
    #[inline]
    pub(crate) fn next<'f, 'i: 'f>(
        &'f mut self,
        input: &mut &'i [u8],
    ) -> Result<Option<Frame<'f>>, Violation> {
        let more = take(input, HEADER_BYTES - self.header_bytes);
        self.header[self.header_bytes..][..more.len()].copy_from_slice(more);
        self.header_bytes += more.len();
        if self.header_bytes < HEADER_BYTES {
            return Ok(None);
        }
        let [a, b, c, kind, flags, stream @ ..] = self.header;
        let length = u32::from_be_bytes([0, a, b, c]) as usize;
        if length > LONGEST_PAYLOAD {
            return Err(match &self.header {
                b"HTTP/1.0 " | b"HTTP/1.1 " => "the server speaks HTTP/1; leave out --http2",
                [21, 3, ..] => "the server speaks TLS; use https://",
                _ => "a frame is longer than 16 KiB",
            });
        }
        let (is_first, piece) = (self.arrived == 0, take(input, length - self.arrived));
        self.arrived += piece.len();
        let is_whole = self.arrived == length;
        if is_whole {
            (self.header_bytes, self.arrived) = (0, 0);
        }
        let frame =
            Frame { kind, flags, stream: number(stream), payload: piece, length: piece.len() };
        if kind == DATA && !frame.has(PADDED) {
            let flags = if is_whole { flags } else { 0 };
            return Ok((is_whole || !piece.is_empty()).then_some(Frame { flags, ..frame }));
        }
        if is_first && is_whole {
            return frame.stripped().map(Some);
        }
        if is_first {
            self.partial.clear();
        }
        self.partial.extend_from_slice(piece);
        is_whole.then(|| Frame { payload: &self.partial, length, ..frame }.stripped()).transpose()
    }
}
