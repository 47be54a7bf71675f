//! The send methods: how one reply gets from the page cache to a socket.

use std::io::{self, ErrorKind, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::SendMethod;
use crate::files::OpenFile;
use crate::sys::{self, Manner, Sending};
use crate::worker::{Role, Worker};

/// The piece that `read-write` copies at a time; it stays in the second-level cache.
pub(crate) const COPY_BYTES: u64 = 64 << 10;
/// How far ahead a worker that must not wait makes sure of the cache.
pub(crate) const CHECKED_BYTES: u64 = 512 << 10;

/// A reply on its way out. It is reused, so that a request allocates nothing.
#[derive(Debug, Default)]
pub(crate) struct Transfer {
    /// What is left to send of the head.
    pub(crate) head: Vec<u8>,
    body: Option<Arc<OpenFile>>,
    left: Range<u64>,
}

impl Transfer {
    pub(crate) fn set_body(&mut self, file: Arc<OpenFile>, bytes: Range<u64>) {
        self.body = (!bytes.is_empty()).then_some(file);
        self.left = bytes;
    }

    pub(crate) fn is_done(&self) -> bool {
        self.head.is_empty() && self.body.is_none()
    }

    /// The file, and the offset and length of up to `most` of its next bytes.
    pub(crate) fn piece(&self, most: u64) -> Option<(&OpenFile, u64, usize)> {
        let length = (self.left.end - self.left.start).min(most).min(isize::MAX as u64);
        Some((self.body.as_deref()?, self.left.start, length as usize))
    }

    pub(crate) fn next_piece_is_cached(&self) -> bool {
        self.piece(CHECKED_BYTES)
            .is_none_or(|(body, offset, length)| body.is_cached(offset, length))
    }

    /// Takes so many bytes, of the head and then the body, as sent.
    pub(crate) fn note_sent(&mut self, sent: usize) -> io::Result<()> {
        if sent == 0 {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "the file was truncated"));
        }
        let of_head = sent.min(self.head.len());
        self.head.drain(..of_head);
        self.left.start += (sent - of_head) as u64;
        self.body.take_if(|_| self.left.is_empty());
        Ok(())
    }

    /// Makes one send's worth of progress.
    pub(crate) fn advance(
        &mut self,
        mut socket: &TcpStream,
        worker: &mut Worker,
    ) -> io::Result<()> {
        let Worker { site, role, stopwatch, buffer, .. } = worker;
        let most = match site.variant.send {
            SendMethod::ReadWrite => COPY_BYTES,
            _ if *role == Role::CachedOnly => CHECKED_BYTES,
            _ => u64::MAX,
        };
        let (head, counters) = (&self.head[..], stopwatch.counters);
        let (result, asked) = match (self.piece(most), site.variant.send) {
            (None, _) => (socket.write(head), head.len()),
            (Some((body, offset, length)), SendMethod::ReadWrite) => (
                stopwatch.time(length as u64, || copy(socket, head, body, offset, length, buffer)),
                head.len() + length,
            ),
            (Some((body, offset, length)), SendMethod::Mmap) => (
                stopwatch
                    .time(length as u64, || body.mapping()?.send(socket, head, offset, length)),
                head.len() + length,
            ),
            (Some((body, offset, length)), _) => {
                let sending = Sending { head, file: &body.file, offset, length };
                let send = || {
                    sys::sendfile(
                        socket,
                        &sending,
                        Manner::of(&site.variant, *role != Role::CachedOnly),
                    )
                };
                if !head.is_empty() && !sys::SENDFILE_TAKES_HEAD {
                    (send(), head.len())
                } else {
                    counters.sendfile_calls.add(1);
                    (stopwatch.time(length as u64, send), head.len() + length)
                }
            }
        };
        counters.note_send(&result, asked);
        self.note_sent(result?)
    }
}

/// What the socket does not take is read again next time, so a connection holds no buffer.
fn copy(
    mut socket: &TcpStream,
    head: &[u8],
    body: &OpenFile,
    offset: u64,
    length: usize,
    buffer: &mut Vec<u8>,
) -> io::Result<usize> {
    let end = head.len() + length;
    if buffer.len() < end {
        buffer.resize(end, 0);
    }
    buffer[..head.len()].copy_from_slice(head);
    let read = body.file.read_at(&mut buffer[head.len()..end], offset)?;
    socket.write(&buffer[..head.len() + read])
}
