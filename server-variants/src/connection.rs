//! One client's state machine, the same under every architecture.

use std::io::{self, ErrorKind};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use crate::http::{self, Afterwards, Status};
use crate::transfer::Transfer;
use crate::worker::Worker;
use crate::{Arch, sys};

/// How long a client may take to send a whole request, or to make room for more of a reply.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Closing with input unread resets the connection, which can destroy a reply still on its way.
const LINGER: Duration = Duration::from_secs(2);

/// So that one fast client cannot keep a loop from the others.
const STEPS_PER_TURN: usize = 64;

/// Holds a burst of ordinary requests. The buffer grows for a longer head.
const READ_BYTES: usize = 512;

/// What a connection must wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    Input,
    Room,
    AnotherTurn,
    /// It is finished, and should be dropped.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Serving,
    LastReply,
    Lingering,
}

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) socket: TcpStream,
    pub(crate) deadline: Instant,
    input: Vec<u8>,
    /// False after a short read, which saves the call that would only say so.
    may_have_input: bool,
    /// Then a short read may have an end of file behind it, which no event will announce.
    peer_closed: bool,
    transfer: Transfer,
    phase: Phase,
}

impl Connection {
    pub(crate) fn new(socket: TcpStream, now: Instant) -> Self {
        Self {
            socket,
            deadline: now + PATIENCE,
            input: Vec::new(),
            may_have_input: false,
            peer_closed: false,
            transfer: Transfer::default(),
            phase: Phase::Serving,
        }
    }

    pub(crate) fn expect_input(&mut self, peer_closed: bool) {
        self.may_have_input = true;
        self.peer_closed |= peer_closed;
    }

    /// Serves until it has to wait. An error ends this connection and nothing else.
    pub(crate) fn drive(&mut self, worker: &mut Worker) -> Need {
        for _ in 0..STEPS_PER_TURN {
            match self.step(worker) {
                Ok(Some(need)) => return need,
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(_) => return Need::Nothing,
            }
        }
        Need::AnotherTurn
    }

    fn step(&mut self, worker: &mut Worker) -> io::Result<Option<Need>> {
        if !self.transfer.is_done() {
            return self.send(worker);
        }
        match self.phase {
            Phase::Serving => {
                if !self.input.is_empty() && self.start_reply(worker) {
                    return Ok(None);
                }
            }
            Phase::LastReply => {
                self.socket.shutdown(Shutdown::Write)?;
                (self.phase, self.deadline) = (Phase::Lingering, worker.now + LINGER);
            }
            Phase::Lingering => self.input.clear(),
        }
        if self.may_have_input { self.receive(worker) } else { Ok(Some(Need::Input)) }
    }

    fn send(&mut self, worker: &mut Worker) -> io::Result<Option<Need>> {
        let blocks = worker.site.variant.sends_block();
        match self.transfer.advance(&self.socket, worker) {
            // From a blocking socket, this means that its timeout ran out.
            Err(error) if error.kind() == ErrorKind::WouldBlock && !blocks => {
                return Ok(Some(Need::Room));
            }
            result => result?,
        }
        if blocks {
            worker.now = Instant::now();
        }
        self.deadline = worker.now + PATIENCE;
        Ok(None)
    }

    fn receive(&mut self, worker: &mut Worker) -> io::Result<Option<Need>> {
        let may_wait = worker.site.variant.arch == Arch::Thread;
        self.input.reserve(READ_BYTES);
        let result = sys::receive(&self.socket, &mut self.input, may_wait);
        if may_wait {
            worker.now = Instant::now();
        }
        match result {
            Ok(0) => return Ok(Some(Need::Nothing)),
            Ok(_) => {
                self.may_have_input = self.peer_closed || self.input.len() == self.input.capacity()
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.may_have_input = false,
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    /// Returns false if no whole request has arrived.
    fn start_reply(&mut self, worker: &mut Worker) -> bool {
        let (found, wants_body, afterwards, used) = match http::parse(&self.input) {
            Ok(None) => return false,
            Ok(Some(request)) => {
                let found = worker.site.files.get(&request.path, worker.now, worker.counters);
                (found, request.wants_body, request.afterwards, request.head_length)
            }
            Err(status) => (Err(status), false, Afterwards::Close, self.input.len()),
        };
        self.input.drain(..used);
        worker.counters.requests.add(1);

        let (status, length) =
            found.as_ref().map_or_else(|&status| (status, 0), |file| (Status::Ok, file.size));
        http::write_head(&mut self.transfer.head, status, length, afterwards, worker.date());
        if let (Ok(file), true) = (found, wants_body) {
            self.transfer.set_body(file);
        }
        if afterwards == Afterwards::Close {
            self.phase = Phase::LastReply;
        }
        true
    }
}
