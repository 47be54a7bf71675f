//! A connection's streams, settings and flow control.

use std::collections::VecDeque;

use super::Violation;
use super::frames::{self, *};
use super::stream::{End, Fields, Stream};
use crate::sys::hpack::{Decoder, Encoder};

const ENABLE_PUSH: u16 = 2;
const MAX_CONCURRENT_STREAMS: u16 = 3;
const INITIAL_WINDOW_SIZE: u16 = 4;
const REFUSED_STREAM: u32 = 7;
const CANCEL: u32 = 8;

const FIRST_WINDOW: u32 = 65_535;
const LARGEST_WINDOW: i64 = i32::MAX as i64;
/// Our windows are wide, and grow when half is used, so that they never hold a server back.
const STREAM_WINDOW: u32 = 16 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;
/// No more of requests' bodies is framed while this much waits for the socket.
const PIECE_BYTES: usize = 64 << 10;
/// Bounds the memory that a server can take by asking for answers and not reading them.
const MOST_UNSENT_ANSWERS: usize = 10_000;

/// `T` is the caller's record of a request, and `'a` the life of requests' bodies.
pub(crate) struct Connection<'a, T> {
    reader: Reader,
    state: State<'a, T>,
}

struct State<'a, T> {
    output: Vec<u8>,
    unsent_answers: usize,
    /// In the order of their numbers.
    streams: VecDeque<Stream<'a, T>>,
    next_id: u32,
    decoder: Decoder,
    /// A block of fields that is not whole yet: its stream, whether it ends that, and what it had.
    block: Option<(u32, bool, Fields)>,
    /// The server's cap on streams, once its settings have come.
    most_streams: Option<usize>,
    /// What the server has room for: on a new stream, and on all together.
    first_window: i64,
    window: i64,
    unacknowledged: u32,
    /// Whether some stream may have a body to send.
    has_uploads: bool,
    /// The code of the server's GOAWAY.
    farewell: Option<u32>,
}

impl<'a, T> Connection<'a, T> {
    pub(crate) fn new() -> Self {
        let mut output = PREFACE.to_vec();
        let setting =
            |(name, value): (u16, u32)| [&name.to_be_bytes()[..], &value.to_be_bytes()].concat();
        let settings = [(ENABLE_PUSH, 0), (INITIAL_WINDOW_SIZE, STREAM_WINDOW)].map(setting);
        frames::write(&mut output, SETTINGS, 0, 0, &settings.concat());
        let growth = CONNECTION_WINDOW - FIRST_WINDOW;
        frames::write(&mut output, WINDOW_UPDATE, 0, 0, &growth.to_be_bytes());
        let state = State {
            output,
            unsent_answers: 0,
            streams: VecDeque::new(),
            next_id: 1,
            decoder: Decoder::new(),
            block: None,
            most_streams: None,
            first_window: FIRST_WINDOW.into(),
            window: FIRST_WINDOW.into(),
            unacknowledged: 0,
            has_uploads: false,
            farewell: None,
        };
        Self { reader: Reader::default(), state }
    }

    #[inline]
    pub(crate) fn open_streams(&self) -> usize {
        self.state.streams.len()
    }

    /// The server's cap, once it is known.
    #[inline]
    pub(crate) fn most_streams(&self) -> Option<usize> {
        self.state.most_streams
    }

    /// The code of the server's GOAWAY, after which no stream may be started.
    #[inline]
    pub(crate) fn farewell(&self) -> Option<u32> {
        self.state.farewell
    }

    /// `block` is the request's fields, from an [`Encoder`].
    #[inline]
    pub(crate) fn start(&mut self, request: T, block: &[u8], body: &'a [u8], is_head: bool) {
        let State { output, streams, next_id, first_window, has_uploads, .. } = &mut self.state;
        let id = std::mem::replace(next_id, *next_id + 2);
        let opening = (id == 1).then(|| [&[Encoder::NO_TABLE], block].concat());
        let mut parts = opening.as_deref().unwrap_or(block).chunks(LONGEST_PAYLOAD).peekable();
        let (mut kind, mut flags) = (HEADERS, if body.is_empty() { END_STREAM } else { 0 });
        while let Some(part) = parts.next() {
            flags |= if parts.peek().is_none() { END_HEADERS } else { 0 };
            frames::write(output, kind, flags, id, part);
            (kind, flags) = (CONTINUATION, 0);
        }
        *has_uploads |= !body.is_empty();
        streams.push_back(Stream::new(id, request, body, *first_window, is_head));
    }

    /// What is to be sent next. Empty if nothing is, or flow control allows nothing.
    #[inline]
    pub(crate) fn output(&mut self) -> &[u8] {
        // Bytes sent before a server has narrowed its windows are in order, but some servers reset them.
        if self.state.has_uploads && self.state.most_streams.is_some() {
            self.state.frame_bodies();
        }
        &self.state.output
    }

    #[inline]
    pub(crate) fn note_sent(&mut self, bytes: usize) {
        self.state.output.drain(..bytes);
        if self.state.output.is_empty() {
            self.state.unsent_answers = 0;
        }
    }

    /// Adds the streams that `input` ends to `ended`. `on_reply` gets a request and its reply's
    /// status with each piece of the body, after its offset; and first with no piece, for the head.
    #[inline]
    pub(crate) fn feed(
        &mut self,
        mut input: &[u8],
        ended: &mut Vec<(T, End)>,
        mut on_reply: impl FnMut(&mut T, u16, u64, &[u8]),
    ) -> Result<(), Violation> {
        while let Some(frame) = self.reader.next(&mut input)? {
            self.state.take(frame, ended, &mut on_reply)?;
        }
        Ok(())
    }

    /// Cancels the streams that `chooses`, and hands each to `cancelled` with whether its reply had begun.
    pub(crate) fn cancel(
        &mut self,
        mut chooses: impl FnMut(&T) -> bool,
        mut cancelled: impl FnMut(T, bool),
    ) {
        let mut place = 0;
        while let Some(stream) = self.state.streams.get(place) {
            let has_begun = stream.has_begun();
            match chooses(&stream.request) {
                true => self
                    .state
                    .close(place, true)
                    .into_iter()
                    .for_each(|one| cancelled(one, has_begun)),
                false => place += 1,
            }
        }
    }
}

impl<T> State<'_, T> {
    fn frame_bodies(&mut self) {
        self.has_uploads = false;
        for stream in &mut self.streams {
            while self.output.len() < PIECE_BYTES {
                let room = self.window.min(stream.window).clamp(0, LONGEST_PAYLOAD as i64) as usize;
                let (piece @ [_, ..], rest) = stream.unsent.split_at(room.min(stream.unsent.len()))
                else {
                    break;
                };
                let flags = if rest.is_empty() { END_STREAM } else { 0 };
                frames::write(&mut self.output, DATA, flags, stream.id, piece);
                stream.unsent = rest;
                stream.window -= piece.len() as i64;
                self.window -= piece.len() as i64;
            }
            self.has_uploads |= !stream.unsent.is_empty();
        }
    }

    #[inline]
    fn take(
        &mut self,
        frame: Frame,
        ended: &mut Vec<(T, End)>,
        on_reply: &mut impl FnMut(&mut T, u16, u64, &[u8]),
    ) -> Result<(), Violation> {
        let continued = (frame.kind == CONTINUATION).then_some(frame.stream);
        if self.block.map(|(stream, ..)| stream) != continued {
            return Err("a block of headers was broken up");
        } else if self.most_streams.is_none() && frame.kind != SETTINGS {
            return Err("the server did not begin with its settings");
        }
        let end = match (frame.kind, frame.stream, frame.payload) {
            (DATA, 1.., _) => self.take_data(frame, on_reply)?,
            (HEADERS | CONTINUATION, 1.., _) => self.take_fields(frame, on_reply)?,
            (RST_STREAM, 1.., &[a, b, c, d]) => self.place_of(frame.stream)?.map(|place| {
                match (u32::from_be_bytes([a, b, c, d]), self.streams[place].has_begun()) {
                    (REFUSED_STREAM, false) => (place, End::Refused),
                    (code, has_begun) => (place, End::Reset { code, has_begun }),
                }
            }),
            _ => return self.take_control(frame, ended),
        };
        if let Some((place, end)) = end {
            let is_open = match end {
                // A server may answer before it has the whole request.
                End::Reply(_) => !self.streams[place].unsent.is_empty(),
                _ => frame.kind != RST_STREAM,
            };
            ended.extend(self.close(place, is_open).map(|request| (request, end)));
        }
        Ok(())
    }

    /// `None` for a stream that is over. Frames may still be on their way to it.
    #[inline]
    fn place_of(&self, id: u32) -> Result<Option<usize>, Violation> {
        if id.is_multiple_of(2) || id >= self.next_id {
            return Err("a frame is for a stream that was never opened");
        }
        Ok(self.streams.binary_search_by_key(&id, |stream| stream.id).ok())
    }

    fn close(&mut self, place: usize, cancels: bool) -> Option<T> {
        let stream = self.streams.remove(place)?;
        if cancels {
            frames::write(&mut self.output, RST_STREAM, 0, stream.id, &CANCEL.to_be_bytes());
        }
        Some(stream.request)
    }

    #[inline]
    fn take_data(
        &mut self,
        frame: Frame,
        on_reply: &mut impl FnMut(&mut T, u16, u64, &[u8]),
    ) -> Result<Option<(usize, End)>, Violation> {
        let place = self.place_of(frame.stream)?;
        let mut acknowledge = |unacknowledged: &mut u32, window: u32, id| {
            *unacknowledged += frame.length as u32;
            if *unacknowledged >= window / 2 {
                let growth = std::mem::take(unacknowledged).to_be_bytes();
                frames::write(&mut self.output, WINDOW_UPDATE, 0, id, &growth);
            }
        };
        acknowledge(&mut self.unacknowledged, CONNECTION_WINDOW, 0);
        let Some(place) = place else { return Ok(None) };
        let stream = &mut self.streams[place];
        acknowledge(&mut stream.unacknowledged, STREAM_WINDOW, stream.id);
        on_reply(&mut stream.request, stream.reply.status, stream.reply.body_bytes, frame.payload);
        Ok(stream.take_data(frame.payload.len(), frame.has(END_STREAM)).map(|end| (place, end)))
    }

    /// Even a stream that is over has its fields decoded, since they change the table.
    fn take_fields(
        &mut self,
        frame: Frame,
        on_reply: &mut impl FnMut(&mut T, u16, u64, &[u8]),
    ) -> Result<Option<(usize, End)>, Violation> {
        let (place, is_whole) = (self.place_of(frame.stream)?, frame.has(END_HEADERS));
        let (id, is_last, mut fields) =
            self.block.take().unwrap_or((frame.stream, frame.has(END_STREAM), Fields::default()));
        if !self.decoder.decode(frame.payload, is_whole, |name, value| fields.note(name, value)) {
            return Err("a block of headers does not decode");
        }
        self.block = (!is_whole).then_some((id, is_last, fields));
        let Some(place) = place.filter(|_| is_whole) else { return Ok(None) };
        let stream = &mut self.streams[place];
        let end = stream.take_fields(fields, is_last);
        on_reply(&mut stream.request, stream.reply.status, 0, &[]);
        Ok(end.map(|end| (place, end)))
    }

    fn take_control(&mut self, frame: Frame, ended: &mut Vec<(T, End)>) -> Result<(), Violation> {
        match (frame.kind, frame.stream, frame.payload) {
            (SETTINGS | PING, 0, _) if frame.has(ACK) => Ok(()),
            (SETTINGS, 0, settings) if settings.len().is_multiple_of(6) => {
                self.most_streams.get_or_insert(usize::MAX);
                settings
                    .as_chunks()
                    .0
                    .iter()
                    .try_for_each(|&setting| self.take_setting(setting))?;
                self.answer(SETTINGS, &[])
            }
            (PING, 0, payload) if payload.len() == 8 => self.answer(PING, payload),
            (GOAWAY, 0, &[a, b, c, d, e, f, g, h, ..]) => {
                let last = frames::number([a, b, c, d]);
                self.farewell = Some(u32::from_be_bytes([e, f, g, h]));
                let end = if last == 0 { End::Refused } else { End::TooLate };
                let kept = self.streams.partition_point(|stream| stream.id <= last);
                ended.extend(self.streams.drain(kept..).map(|stream| (stream.request, end)));
                Ok(())
            }
            (WINDOW_UPDATE, id, &[a, b, c, d]) => {
                let window = match id {
                    0 => Some(&mut self.window),
                    _ => self.place_of(id)?.map(|place| &mut self.streams[place].window),
                };
                window.map_or(Ok(()), |window| widen(window, frames::number([a, b, c, d]).into()))
            }
            (PUSH_PROMISE, ..) => Err("the server pushed, though it was told not to"),
            (DATA | HEADERS | RST_STREAM | SETTINGS | PING | GOAWAY | WINDOW_UPDATE, ..) => {
                Err("a frame has the wrong length, or is on the wrong stream")
            }
            // Priorities and extensions.
            _ => Ok(()),
        }
    }

    fn take_setting(&mut self, [high, low, value @ ..]: [u8; 6]) -> Result<(), Violation> {
        let value = u32::from_be_bytes(value);
        match u16::from_be_bytes([high, low]) {
            MAX_CONCURRENT_STREAMS => self.most_streams = Some(value as usize),
            INITIAL_WINDOW_SIZE => {
                let change = i64::from(value) - self.first_window;
                widen(&mut self.first_window, change)?;
                self.streams.iter_mut().try_for_each(|stream| widen(&mut stream.window, change))?;
            }
            // We keep no table, and send no frame that a server could find too long.
            _ => {}
        }
        Ok(())
    }

    fn answer(&mut self, kind: u8, payload: &[u8]) -> Result<(), Violation> {
        frames::write(&mut self.output, kind, ACK, 0, payload);
        self.unsent_answers += 1;
        (self.unsent_answers <= MOST_UNSENT_ANSWERS)
            .then_some(())
            .ok_or("it is a flood of pings or settings")
    }
}

fn widen(window: &mut i64, by: i64) -> Result<(), Violation> {
    *window += by;
    (*window <= LARGEST_WINDOW).then_some(()).ok_or("a window grew past 2 GiB")
}
