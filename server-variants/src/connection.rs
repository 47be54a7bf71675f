//! One client's socket, the same under every architecture that waits for readiness.

use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use crate::dialogue::{Dialogue, LINGER, Next, READ_BYTES};
use crate::site::{Seat, Site, WAIT_FOR_SEAT};
use crate::worker::{Role, Worker};
use crate::{Arch, sys};

/// So that one fast client cannot keep a loop from the others.
const STEPS_PER_TURN: usize = 64;

/// What a connection must wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    Input,
    Room,
    AnotherTurn,
    Writer,
    /// It is finished, and should be dropped.
    Nothing,
}

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) socket: TcpStream,
    pub(crate) deadline: Instant,
    dialogue: Dialogue,
    /// False after a short read, which saves the call that would only say so.
    may_have_input: bool,
    /// Then a short read may have an end of file behind it, which no event will announce.
    peer_closed: bool,
    _seat: Seat,
}

impl Connection {
    /// Fails with how long to wait before trying again; `None` if no connection is waiting.
    pub(crate) fn accept(listener: &TcpListener, site: &Site) -> Result<Self, Option<Duration>> {
        let seat = site.take_seat().ok_or(WAIT_FOR_SEAT)?;
        let socket = sys::accept(listener, site.variant.sends_block()).map_err(|error| {
            (error.kind() != ErrorKind::WouldBlock).then(|| site.pause_after(&error))
        })?;
        site.keep_send_buffer(&socket);
        Ok(Self {
            socket,
            deadline: Instant::now() + site.patience,
            dialogue: Dialogue::new(site).map_err(|error| site.pause_after(&error))?,
            may_have_input: false,
            peer_closed: false,
            _seat: seat,
        })
    }

    /// Accepts on a blocking listener for ever.
    pub(crate) fn accept_all(
        listener: &TcpListener,
        site: &Site,
        mut take: impl FnMut(Self) -> io::Result<()>,
    ) -> ! {
        loop {
            let taken = Self::accept(listener, site)
                .and_then(|new| take(new).map_err(|error| Some(site.pause_after(&error))));
            if let Err(Some(pause)) = taken {
                std::thread::sleep(pause);
            }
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
                Ok(None) if worker.allowance == 0 => break,
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(_) => return Need::Nothing,
            }
        }
        Need::AnotherTurn
    }

    fn step(&mut self, worker: &mut Worker) -> io::Result<Option<Need>> {
        match self.dialogue.next(worker) {
            Next::Send => self.send(worker),
            Next::Receive if self.may_have_input && worker.role != Role::Writer => {
                self.receive(worker)
            }
            Next::Receive => Ok(Some(Need::Input)),
            Next::HandOver => Ok(Some(Need::Writer)),
            Next::Finish => match self.dialogue.finish(&self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Some(Need::Room)),
                finished => {
                    self.deadline = worker.now + LINGER;
                    finished.map(|()| None)
                }
            },
        }
    }

    fn send(&mut self, worker: &mut Worker) -> io::Result<Option<Need>> {
        let blocks = worker.site.variant.sends_block();
        match self.dialogue.transfer.advance(&self.socket, worker) {
            // From a blocking socket, this means that its timeout ran out.
            Err(error) if error.kind() == ErrorKind::WouldBlock && !blocks => {
                return Ok(Some(Need::Room));
            }
            Err(error)
                if error.kind() == ErrorKind::ResourceBusy && worker.role == Role::CachedOnly =>
            {
                return Ok(Some(Need::Writer));
            }
            result => result?,
        }
        if blocks {
            let began = std::mem::replace(&mut worker.now, Instant::now());
            // A call that sent a little before its timeout reports only that.
            if worker.now - began >= worker.site.patience && !self.dialogue.transfer.is_done() {
                return Err(ErrorKind::TimedOut.into());
            }
        }
        self.deadline = worker.now + worker.site.patience;
        Ok(None)
    }

    fn receive(&mut self, worker: &mut Worker) -> io::Result<Option<Need>> {
        let (input, may_wait) =
            (&mut self.dialogue.input, worker.site.variant.arch == Arch::Thread);
        input.reserve(READ_BYTES);
        let result = sys::receive(&self.socket, input, may_wait);
        if may_wait {
            worker.now = Instant::now();
        }
        match result {
            Ok(0) => return Ok(Some(Need::Nothing)),
            Ok(_) => self.may_have_input = self.peer_closed || input.len() == input.capacity(),
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.may_have_input = false,
            Err(error) => return Err(error),
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;
    use crate::Variant;
    use crate::files::Files;

    #[test]
    fn a_turn_ends_with_its_allowance_and_the_next_goes_on_from_there() {
        let (folder, variant) = (tempfile::tempdir().unwrap(), Variant::default());
        let body = "0123456789".repeat(250);
        std::fs::write(folder.path().join("a"), &body).unwrap();
        let files = Files::new(folder.path(), &variant).unwrap();
        let site = Site::new(&variant, files, None, sys::shared_board().unwrap(), LINGER);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        client.write_all(b"GET /a HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
        let mut connection = Connection::accept(&listener, site).unwrap();
        let mut worker = Worker::new(site, Role::Whole, 0);
        while connection.socket.peek(&mut [0]).is_err() {}
        connection.expect_input(false);

        let needs = [1000; 3].map(|allowance| {
            worker.allowance = allowance;
            connection.drive(&mut worker)
        });
        assert_eq!(needs, [Need::AnotherTurn, Need::AnotherTurn, Need::Input]);
        drop(connection);
        let mut reply = String::new();
        client.read_to_string(&mut reply).unwrap();
        assert_eq!(reply.split_once("\r\n\r\n").unwrap().1, body);
    }
}
