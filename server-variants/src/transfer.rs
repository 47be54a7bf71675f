//! The send methods: how one reply gets from the page cache to a socket.

use std::io::{self, ErrorKind, Write};
use std::net::TcpStream;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::files::OpenFile;
use crate::worker::Worker;
use crate::{SendMethod, sys};

/// The piece that `read-write` copies at a time; it stays in the second-level cache.
const COPY_BYTES: u64 = 64 << 10;

/// A reply on its way out. It is reused, so that a request allocates nothing.
#[derive(Debug, Default)]
pub(crate) struct Transfer {
    /// What is left to send of the head.
    pub(crate) head: Vec<u8>,
    body: Option<Arc<OpenFile>>,
    offset: u64,
}

impl Transfer {
    pub(crate) fn set_body(&mut self, file: Arc<OpenFile>) {
        self.body = Some(file).filter(|file| file.size > 0);
        self.offset = 0;
    }

    pub(crate) fn is_done(&self) -> bool {
        self.head.is_empty() && self.body.is_none()
    }

    /// Makes one send's worth of progress.
    pub(crate) fn advance(
        &mut self,
        mut socket: &TcpStream,
        worker: &mut Worker,
    ) -> io::Result<()> {
        let sent = match (&self.body, worker.site.variant.send) {
            (None, _) => socket.write(&self.head)?,
            (Some(body), SendMethod::ReadWrite) => self.copy(body, socket, worker)?,
            (Some(_), _) if !self.head.is_empty() => sys::send_head(socket, &self.head)?,
            (Some(body), _) => self.sendfile(body, socket, worker)?,
        };
        if sent == 0 {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "the file was truncated"));
        }
        let of_head = sent.min(self.head.len());
        self.head.drain(..of_head);
        self.offset += (sent - of_head) as u64;
        self.body.take_if(|body| self.offset >= body.size);
        Ok(())
    }

    fn sendfile(&self, body: &OpenFile, socket: &TcpStream, worker: &Worker) -> io::Result<usize> {
        let left = usize::try_from(body.size - self.offset).unwrap_or(usize::MAX);
        let result = sys::sendfile(socket, &body.file, self.offset, left);
        worker.counters.sendfile_calls.add(1);
        if was_short(&result, left) {
            worker.counters.short_sends.add(1);
        }
        result
    }

    /// What the socket does not take is read again next time, so a connection holds no buffer.
    fn copy(
        &self,
        body: &OpenFile,
        mut socket: &TcpStream,
        worker: &mut Worker,
    ) -> io::Result<usize> {
        let (head, buffer) = (self.head.len(), &mut worker.buffer);
        let end = head + (body.size - self.offset).min(COPY_BYTES) as usize;
        if buffer.len() < end {
            buffer.resize(end, 0);
        }
        buffer[..head].copy_from_slice(&self.head);
        let length = head + body.file.read_at(&mut buffer[head..end], self.offset)?;
        let result = socket.write(&buffer[..length]);
        if was_short(&result, length) {
            worker.counters.short_sends.add(1);
        }
        result
    }
}

/// The refusal that usually follows a short send is not counted as another.
fn was_short(result: &io::Result<usize>, asked: usize) -> bool {
    result.as_ref().is_ok_and(|&sent| sent < asked)
}
