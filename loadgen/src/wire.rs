//! All that an engine needs from the world, so that tests can give it a clock that jumps.

use std::io;

use crate::Nanos;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ready {
    pub(crate) slot: usize,
    /// The peer has closed or failed, so a short read may not be the last word.
    pub(crate) closed: bool,
}

/// Non-blocking connections, named by slot number, with edge-triggered readiness.
pub(crate) trait Wire {
    fn now(&self) -> Nanos;
    fn connect(&mut self, slot: usize) -> io::Result<()>;
    fn send(&mut self, slot: usize, bytes: &[u8]) -> io::Result<usize>;
    fn receive(&mut self, slot: usize, buffer: &mut [u8]) -> io::Result<usize>;
    /// Like `receive` into a buffer of `most` bytes, without a copy where the system allows.
    fn discard(&mut self, slot: usize, most: usize) -> io::Result<usize>;
    /// An abortive close frees the port at once, and tells the server to stop sending.
    fn close(&mut self, slot: usize, abort: bool);
    /// Adds to `ready`, waiting at the latest until `until`; not at all if that is `None`.
    fn wait(&mut self, until: Option<Nanos>, ready: &mut Vec<Ready>) -> io::Result<()>;
}
