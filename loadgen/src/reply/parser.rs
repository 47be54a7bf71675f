//! Reads HTTP/1.x replies from bytes that may be split anywhere. It owns no socket.

use std::mem::MaybeUninit;

/// Bounds the memory of a connection. nginx, as a proxy, allows its upstreams 8 KiB.
pub(super) const LONGEST_HEAD: usize = 32 << 10;
const MOST_HEADERS: usize = 128;
/// The content codings that servers use. Naming only these takes no allocation.
const ENCODINGS: [&str; 5] = ["gzip", "deflate", "br", "zstd", "compress"];

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) keep_alive: bool,
    pub(crate) body_bytes: u64,
    pub(crate) encoding: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Head,
    /// Of a reply to HEAD, which has no body whatever it says.
    HeadAlone,
    Body {
        left: u64,
    },
    BodyUntilClose,
    ChunkSize,
    Chunk {
        left: u64,
    },
    ChunkEnd,
    Trailers,
    Done,
}

#[derive(Debug, Default)]
pub(crate) struct ReplyParser {
    state: State,
    reply: Reply,
    /// A head or line whose end has not arrived. Unallocated on most connections.
    partial: Vec<u8>,
}

impl ReplyParser {
    /// Consumes `input` up to the end of one reply. `on_body` gets the status, and each piece after its offset.
    pub(crate) fn feed(
        &mut self,
        input: &mut &[u8],
        mut on_body: impl FnMut(u16, u64, &[u8]),
    ) -> Result<(), Malformed> {
        while !input.is_empty() {
            match self.state {
                State::Done => break,
                State::Head | State::HeadAlone => self.read_unit(input, parse_head)?,
                State::ChunkSize | State::ChunkEnd | State::Trailers => {
                    self.read_unit(input, parse_chunk_line)?;
                }
                State::Body { .. } | State::BodyUntilClose | State::Chunk { .. } => {
                    let (piece, rest) =
                        input.split_at(self.body_ahead().min(input.len() as u64) as usize);
                    on_body(self.reply.status, self.reply.body_bytes, piece);
                    self.skip(piece.len() as u64);
                    *input = rest;
                }
            }
        }
        Ok(())
    }

    /// To be called between replies.
    #[inline]
    pub(crate) fn expect(&mut self, body: bool) {
        self.state = if body { State::Head } else { State::HeadAlone };
    }

    #[inline]
    pub(crate) fn is_chunked(&self) -> bool {
        matches!(self.state, State::Chunk { .. } | State::ChunkSize | State::ChunkEnd)
    }

    /// How many of the coming bytes are certainly body, and so need not be looked at.
    #[inline]
    pub(crate) fn body_ahead(&self) -> u64 {
        match self.state {
            State::Body { left } | State::Chunk { left } => left,
            State::BodyUntilClose => u64::MAX,
            _ => 0,
        }
    }

    /// Accounts for up to [`Self::body_ahead`] bytes that were discarded unseen.
    #[inline]
    pub(crate) fn skip(&mut self, bytes: u64) {
        self.reply.body_bytes += bytes;
        self.state = match self.state {
            State::Body { left } if left == bytes => State::Done,
            State::Body { left } => State::Body { left: left - bytes },
            State::Chunk { left } if left == bytes => State::ChunkEnd,
            State::Chunk { left } => State::Chunk { left: left - bytes },
            state => state,
        };
    }

    /// The peer closed in good order, which ends a body that has no length.
    pub(crate) fn close(&mut self) {
        if self.state == State::BodyUntilClose {
            self.state = State::Done;
        }
    }

    /// Takes the reply once it is whole, and makes ready for the next.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<Reply> {
        (self.state == State::Done).then(|| {
            self.state = State::Head;
            std::mem::take(&mut self.reply)
        })
    }

    /// Whether any of the current reply has arrived.
    pub(crate) fn has_begun(&self) -> bool {
        self.reply.status != 0 || !self.partial.is_empty()
    }

    /// Parses a head or a line, which is copied only if it arrives in pieces.
    fn read_unit(&mut self, input: &mut &[u8], parse: Parse) -> Result<(), Malformed> {
        let held = self.partial.len();
        let mut unit = &input[..input.len().min(LONGEST_HEAD - held)];
        if held > 0 {
            self.partial.extend_from_slice(unit);
            unit = &self.partial;
        }
        match parse(unit, self.state, &mut self.reply)? {
            Some((length, next)) => {
                *input = &input[length - held..];
                self.partial.clear();
                self.state = next;
            }
            None if unit.len() == LONGEST_HEAD => return Err(Malformed),
            None => {
                if held == 0 {
                    self.partial.extend_from_slice(input);
                }
                *input = &[];
            }
        }
        Ok(())
    }
}

/// Gives the unit's length and the state after it, or `None` if it is not whole yet.
type Parse = fn(&[u8], State, &mut Reply) -> Result<Option<(usize, State)>, Malformed>;

fn parse_head(
    bytes: &[u8],
    state: State,
    reply: &mut Reply,
) -> Result<Option<(usize, State)>, Malformed> {
    let mut headers = [const { MaybeUninit::uninit() }; MOST_HEADERS];
    let mut head = httparse::Response::new(&mut []);
    let parsed = httparse::ParserConfig::default()
        // RFC 9112 has a client unfold them. Each use below takes a line's end for a space.
        .allow_obsolete_multiline_headers_in_responses(true)
        .parse_response_with_uninit_headers(&mut head, bytes, &mut headers)
        .map_err(|_| Malformed)?;
    let httparse::Status::Complete(head_length) = parsed else { return Ok(None) };

    reply.status = head.code.filter(|&code| code >= 100).ok_or(Malformed)?;
    reply.keep_alive = head.version == Some(1);
    let (mut length, mut chunked) = (None, None);
    for header in &*head.headers {
        let tokens = || header.value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
        let has = |token: &[u8]| tokens().any(|found| found.eq_ignore_ascii_case(token));
        if header.name.eq_ignore_ascii_case("content-length") {
            let stated = number(header.value, 10)?;
            if length.replace(stated).is_some_and(|earlier| earlier != stated) {
                return Err(Malformed);
            }
        } else if header.name.eq_ignore_ascii_case("transfer-encoding") {
            chunked = tokens().next_back().map(|last| last.eq_ignore_ascii_case(b"chunked"));
        } else if header.name.eq_ignore_ascii_case("connection") {
            reply.keep_alive = !has(b"close") && (reply.keep_alive || has(b"keep-alive"));
        } else if header.name.eq_ignore_ascii_case("content-encoding") {
            reply.encoding = encoding_named(header.value);
        }
    }
    // The order of RFC 9112, section 6.3.
    let next = match (reply.status, chunked, length) {
        (100..200, ..) => state,
        _ if state == State::HeadAlone => State::Done,
        (204 | 304, ..) | (_, None, Some(0)) => State::Done,
        (_, Some(true), _) => State::ChunkSize,
        (_, None, Some(left)) => State::Body { left },
        (_, Some(false), _) | (_, None, None) => {
            reply.keep_alive = false;
            State::BodyUntilClose
        }
    };
    Ok(Some((head_length, next)))
}

fn parse_chunk_line(
    bytes: &[u8],
    state: State,
    _: &mut Reply,
) -> Result<Option<(usize, State)>, Malformed> {
    let Some(end) = bytes.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
    let line = bytes[..end].trim_ascii_end();
    let next = match (state, line) {
        (State::ChunkEnd, []) => State::ChunkSize,
        (State::Trailers, []) => State::Done,
        (State::Trailers, _) => State::Trailers,
        (State::ChunkSize, _) => {
            match number(line.split(|&byte| byte == b';').next().unwrap_or(line), 16)? {
                0 => State::Trailers,
                left => State::Chunk { left },
            }
        }
        _ => return Err(Malformed),
    };
    Ok(Some((end + 1, next)))
}

pub(crate) fn number(text: &[u8], radix: u32) -> Result<u64, Malformed> {
    let digits = text.trim_ascii();
    let value = digits.iter().try_fold(0_u64, |value, &digit| {
        value.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    });
    value.filter(|_| !digits.is_empty()).ok_or(Malformed)
}

/// `None` if the value of Content-Encoding leaves the body as it is.
pub(crate) fn encoding_named(value: &[u8]) -> Option<&'static str> {
    let is = |name: &str| value.trim_ascii().eq_ignore_ascii_case(name.as_bytes());
    (!is("identity") && !is(""))
        .then(|| ENCODINGS.into_iter().find(|name| is(name)).unwrap_or("unknown"))
}
