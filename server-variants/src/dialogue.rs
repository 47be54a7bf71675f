//! From a client's bytes to the reply that is owed. It owns no socket.

use std::io;
use std::net::TcpStream;
use std::time::Duration;

use tls::Acceptor;

use crate::http::{self, Afterwards, Head};
use crate::site::Site;
use crate::transfer::Transfer;
use crate::worker::{Role, Worker};

/// Closing with input unread resets the connection, which can destroy a reply still on its way.
pub(crate) const LINGER: Duration = Duration::from_secs(2);
/// Holds a burst of ordinary requests. The buffer grows for a longer head.
pub(crate) const READ_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Send,
    Receive,
    /// Shut down the sending side, and wait up to [`LINGER`] for the client to close.
    Finish,
    /// The worker's role does not allow what is next.
    HandOver,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Serving,
    LastReply,
    Lingering,
}

#[derive(Debug)]
pub(crate) struct Dialogue {
    /// As it came, but for its first `readable` bytes, which are out of their records.
    pub(crate) input: Vec<u8>,
    readable: usize,
    more_may_come: bool,
    pub(crate) transfer: Transfer,
    phase: Phase,
}

impl Dialogue {
    pub(crate) fn new(site: &Site) -> io::Result<Self> {
        let channel = site.acceptor.as_ref().map(Acceptor::accept).transpose();
        let transfer = Transfer::new(channel.map_err(io::Error::other)?);
        Ok(Self {
            input: Vec::new(),
            readable: 0,
            more_may_come: true,
            transfer,
            phase: Phase::Serving,
        })
    }

    #[inline]
    pub(crate) fn next(&mut self, worker: &mut Worker) -> Next {
        match self.phase {
            _ if !self.transfer.is_done() => match worker.role {
                Role::Reader => Next::HandOver,
                Role::CachedOnly if !self.transfer.next_piece_is_cached() => Next::HandOver,
                _ => Next::Send,
            },
            Phase::Serving if self.input.is_empty() && self.more_may_come => Next::Receive,
            Phase::Serving => self.start_reply(worker).unwrap_or_else(|| self.next(worker)),
            Phase::LastReply => Next::Finish,
            Phase::Lingering => {
                self.input.clear();
                Next::Receive
            }
        }
    }

    /// What [`Next::Finish`] asks for. After `WouldBlock`, it will ask again.
    pub(crate) fn finish(&mut self, socket: &TcpStream) -> io::Result<()> {
        self.transfer.shut_down(socket).map(|()| self.phase = Phase::Lingering)
    }

    /// Returns false if the client has closed its channel, or broken it.
    #[inline]
    fn open_records(&mut self) -> bool {
        let start = self.readable;
        let Some(opened) = self.transfer.open(&mut self.input[start..]) else { return false };
        self.input.drain(start + opened.plaintext..start + opened.used);
        self.readable += opened.plaintext;
        !opened.is_last
    }

    /// Returns what must happen first, if it cannot.
    fn start_reply(&mut self, worker: &mut Worker) -> Option<Next> {
        self.more_may_come = self.open_records();
        if !self.transfer.is_done() {
            return None;
        }
        let request = http::parse(&self.input[..self.readable]);
        let (found, range, wants_body, afterwards, used) = match request {
            Ok(None) if !self.more_may_come => {
                self.phase = Phase::LastReply;
                return None;
            }
            Ok(None) => return Some(Next::Receive),
            _ if worker.role == Role::Reader => return Some(Next::HandOver),
            Ok(Some((request, length))) => {
                let may_wait = worker.role != Role::CachedOnly;
                let Some(found) = worker.site.files.get(
                    &request.path,
                    may_wait,
                    worker.now,
                    &mut worker.stopwatch,
                ) else {
                    return Some(Next::HandOver);
                };
                (found, request.range, request.wants_body, request.afterwards, length)
            }
            Err(status) => (Err(status), None, false, Afterwards::Close, self.readable),
        };
        self.input.drain(..used);
        self.readable -= used;
        worker.stopwatch.counters.requests.add(1);
        let head = Head::new(found.as_ref().map(|file| file.size).map_err(|&status| status), range);
        head.write(&mut self.transfer.head, afterwards, worker.date());
        if let (Ok(file), true) = (found, wants_body) {
            self.transfer.set_body(file, head.bytes);
        }
        if afterwards == Afterwards::Close {
            self.phase = Phase::LastReply;
        }
        None
    }
}
