//! The send methods: how one reply gets from the page cache to a socket.

use std::io::{self, ErrorKind, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use tls::{Channel, Opened};

use crate::files::OpenFile;
use crate::sys::{self, Manner, Sending};
use crate::worker::{Role, Worker};
use crate::{SendMethod, Tls};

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
    channel: Option<Channel>,
    /// Records that the socket has yet to take. They go before all else.
    pub(crate) sealed: Vec<u8>,
}

impl Transfer {
    pub(crate) fn new(channel: Option<Channel>) -> Self {
        Self { channel, ..Self::default() }
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn has_tls(&self) -> bool {
        self.channel.is_some()
    }

    /// Takes a client's bytes out of their records, if they are in any; `None` if TLS failed.
    #[inline]
    pub(crate) fn open(&mut self, input: &mut [u8]) -> Option<Opened> {
        match &mut self.channel {
            Some(channel) => channel.open(input, &mut self.sealed).ok(),
            None => Some(Opened { plaintext: input.len(), used: input.len(), is_last: false }),
        }
    }

    /// Takes the reply's next bytes as sent, and adds their records to `records`.
    pub(crate) fn seal(&mut self, next: &[u8], records: &mut Vec<u8>) -> io::Result<()> {
        self.note_sent(next.len())?;
        let channel = self.channel.as_mut().ok_or(ErrorKind::Unsupported)?;
        channel.seal(next, records).map_err(io::Error::other)
    }

    /// Ends the sending side of a connection that has nothing left to send.
    pub(crate) fn shut_down(&mut self, socket: &TcpStream) -> io::Result<()> {
        self.channel.iter_mut().try_for_each(|channel| channel.say_goodbye(socket))?;
        socket.shutdown(Shutdown::Write)
    }

    pub(crate) fn set_body(&mut self, file: Arc<OpenFile>, bytes: Range<u64>) {
        self.body = (!bytes.is_empty()).then_some(file);
        self.left = bytes;
    }

    pub(crate) fn is_done(&self) -> bool {
        self.head.is_empty() && self.body.is_none() && self.sealed.is_empty()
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
    #[inline]
    pub(crate) fn advance(&mut self, socket: &TcpStream, worker: &mut Worker) -> io::Result<()> {
        let offset = self.left.start;
        let result = self.send(socket, worker);
        worker.allowance = worker.allowance.saturating_sub(self.left.start - offset);
        result
    }

    fn send(&mut self, mut socket: &TcpStream, worker: &mut Worker) -> io::Result<()> {
        match (&mut self.channel, worker.site.variant.tls) {
            (None, _) => self.send_as_it_is(socket, worker),
            _ if !self.sealed.is_empty() => {
                // Splitting frees the buffer in the end, so that an idle connection holds none.
                self.sealed = self.sealed.split_off(socket.write(&self.sealed)?);
                Ok(())
            }
            (Some(channel), Tls::Kernel) => {
                channel.hand_to_kernel(socket)?;
                self.send_as_it_is(socket, worker)
            }
            (Some(_), _) => self.seal_and_send(socket, worker),
        }
    }

    /// A record cannot be made twice, so what the socket does not take is kept.
    fn seal_and_send(&mut self, mut socket: &TcpStream, worker: &mut Worker) -> io::Result<()> {
        let Worker { stopwatch, buffer, records, .. } = worker;
        let next = stopwatch.time(COPY_BYTES, || self.read_next(buffer))?;
        records.clear();
        self.seal(next, records)?;
        let result = stopwatch.time(COPY_BYTES, || socket.write(records));
        stopwatch.counters.note_send(&result, records.len());
        self.sealed.extend_from_slice(&records[*result.as_ref().unwrap_or(&0)..]);
        result.map(drop)
    }

    /// What is left of the head, and the next piece of the body.
    fn read_next<'b>(&self, buffer: &'b mut Vec<u8>) -> io::Result<&'b [u8]> {
        let (start, piece) = (self.head.len(), self.piece(COPY_BYTES));
        let end = start + piece.map_or(0, |(.., length)| length);
        if buffer.len() < end {
            buffer.resize(end, 0);
        }
        buffer[..start].copy_from_slice(&self.head);
        let read = piece.map_or(Ok(0), |(body, offset, _)| {
            body.file.read_at(&mut buffer[start..end], offset)
        })?;
        Ok(&buffer[..start + read])
    }

    fn send_as_it_is(&mut self, mut socket: &TcpStream, worker: &mut Worker) -> io::Result<()> {
        let Worker { site, role, stopwatch, buffer, allowance, .. } = worker;
        let most = match site.variant.send {
            SendMethod::ReadWrite => COPY_BYTES,
            _ if *role == Role::CachedOnly => CHECKED_BYTES.min(*allowance),
            _ => *allowance,
        };
        let (head, counters) = (&self.head[..], stopwatch.counters);
        let (result, asked) = match (self.piece(most), site.variant.send) {
            (None, _) => (socket.write(head), head.len()),
            // What the socket does not take is read again next time, so a connection holds no buffer.
            (Some((.., length)), SendMethod::ReadWrite) => (
                stopwatch.time(length as u64, || socket.write(self.read_next(buffer)?)),
                head.len() + length,
            ),
            (Some((body, offset, length)), SendMethod::Mmap) => (
                stopwatch
                    .time(length as u64, || body.mapping()?.send(socket, head, offset, length)),
                head.len() + length,
            ),
            // FreeBSD 15.1 never seals a head that sendfile carries while it waits for the disk, and
            // the connection hangs.
            _ if sys::SENDFILE_TAKES_HEAD && self.channel.is_some() && !head.is_empty() => {
                (socket.write(head), head.len())
            }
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
