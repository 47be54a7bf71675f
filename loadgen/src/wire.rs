//! All that an engine needs from the world, so that tests can give it a clock that jumps.

use std::io;
use std::time::Instant;

use crate::Nanos;
use crate::tally::Handshakes;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ready {
    pub(crate) slot: usize,
    /// The peer has closed or failed, so a short read may not be the last word.
    pub(crate) closed: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Received {
    /// If it is drained, asking again would only cost a system call.
    Bytes {
        count: usize,
        is_drained: bool,
    },
    End,
    /// An end that TLS did not announce, which anything on the way could have made.
    Cut,
}

impl Received {
    #[inline]
    pub(crate) fn of_read(count: usize, asked: usize) -> Self {
        if count == 0 { Self::End } else { Self::Bytes { count, is_drained: count < asked } }
    }
}

/// Non-blocking connections, named by slot number, with edge-triggered readiness.
pub(crate) trait Wire {
    /// Whether bytes come as the socket has them. If not, `receive` needs the engine's whole
    /// buffer, and there is no `discard`.
    const IS_BARE: bool = true;

    fn now(&self) -> Nanos;
    /// Makes `start` the time zero.
    fn start_clock(&mut self, start: Instant);
    fn connect(&mut self, slot: usize) -> io::Result<()>;
    fn send(&mut self, slot: usize, bytes: &[u8]) -> io::Result<usize>;
    fn receive(&mut self, slot: usize, buffer: &mut [u8]) -> io::Result<Received>;
    /// Like `receive` into a buffer of `most` bytes, without a copy where the system allows.
    fn discard(&mut self, slot: usize, most: usize) -> io::Result<Received>;
    /// An abortive close frees the port at once, and tells the server to stop sending.
    fn close(&mut self, slot: usize, abort: bool);
    /// Adds to `ready`, waiting at the latest until `until`; not at all if that is `None`.
    fn wait(&mut self, until: Option<Nanos>, ready: &mut Vec<Ready>) -> io::Result<()>;

    fn is_shaking_hands(&self, _slot: usize) -> bool {
        false
    }

    /// How many connections are not yet ready for requests for lack of a handshake.
    fn handshakes_under_way(&self) -> usize {
        0
    }

    fn take_handshakes(&mut self) -> Option<Handshakes> {
        None
    }
}
