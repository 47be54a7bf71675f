//! `uring`: accepts, receives, reads and sends go to the kernel in batches, and never block.
//!
//! Each client has exactly one operation in flight, and is dropped only when that has ended.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use slab::Slab;

use crate::dialogue::{Dialogue, LINGER, Next, READ_BYTES};
use crate::site::{Seat, Site, WAIT_FOR_SEAT};
use crate::sys::{Done, Ring};
use crate::transfer::COPY_BYTES;
use crate::worker::{Role, Worker};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// The keys of the two timers.
const SWEEP: usize = 0;
const ACCEPT_AGAIN: usize = 1;
const SPARE_BUFFERS: usize = 64;

struct Client {
    socket: TcpStream,
    dialogue: Dialogue,
    deadline: Instant,
    _seat: Seat,
}

struct Loop {
    ring: Ring,
    listener: TcpListener,
    /// For the accept that is in flight.
    next_seat: Option<Seat>,
    clients: Slab<Client>,
    spare_buffers: Vec<Vec<u8>>,
    worker: Worker,
}

fn why_no_ring(error: &io::Error) -> &'static str {
    match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => {
            "io_uring is forbidden here, by a container's seccomp profile, by kernel.io_uring_disabled or by \
             SELinux; in Docker, pass --security-opt seccomp=unconfined"
        }
        // Podman's profile answers as if there were no such call.
        Some(libc::ENOSYS) => {
            "there is no io_uring here: the kernel lacks it, or a container's seccomp profile hides it"
        }
        Some(libc::ENOMEM) => "there is no memory for an io_uring; raise `ulimit -l`",
        _ => "this kernel gives no io_uring of Linux 5.7 or later",
    }
}

pub(super) fn start(site: &'static Site, listener: TcpListener, number: usize) -> io::Result<()> {
    // A ring belongs to the thread that makes it, so this one only finds out whether it can be.
    Ring::new().map_err(|error| io::Error::other(format!("{} ({error})", why_no_ring(&error))))?;
    site.spawn("uring", move || {
        let worker = Worker::new(site, Role::Whole, number);
        let new = |ring| Loop {
            ring,
            listener,
            next_seat: None,
            clients: Slab::new(),
            spare_buffers: Vec::new(),
            worker,
        };
        Ring::new().map_or_else(|error| error, |ring| new(ring).run())
    })
}

impl Loop {
    fn run(mut self) -> io::Error {
        let mut ended = vec![Done::Timer(SWEEP), Done::Timer(ACCEPT_AGAIN)];
        loop {
            self.worker.now = Instant::now();
            ended.drain(..).for_each(|done| self.on(done));
            if let Err(error) = self.ring.wait(&mut ended) {
                return error;
            }
        }
    }

    fn on(&mut self, done: Done) {
        match done {
            Done::Timer(SWEEP) => {
                for (_, late) in
                    self.clients.iter().filter(|(_, client)| client.deadline <= self.worker.now)
                {
                    // This ends its operation. It fails only if the client has already gone.
                    let _ = late.socket.shutdown(Shutdown::Both);
                }
                self.ring.timer(SWEEP, SWEEP_INTERVAL);
            }
            Done::Timer(_) => self.accept(),
            Done::Accepted(Err(error)) => {
                self.ring.timer(ACCEPT_AGAIN, self.worker.site.pause_after(&error))
            }
            Done::Accepted(Ok(socket)) => {
                if let Some(_seat) = self.next_seat.take()
                    && let Ok(dialogue) = Dialogue::new(self.worker.site)
                {
                    let deadline = self.worker.now + self.worker.site.patience;
                    let key = self.clients.insert(Client { socket, dialogue, deadline, _seat });
                    self.go_on(key);
                }
                self.accept();
            }
            Done::Received(key, input) => {
                self.clients[key].dialogue.input = input;
                self.go_on(key);
            }
            Done::Read(key, piece) => self.seal_and_send(key, piece),
            Done::Sent(key, piece, sent) => self.after_send(key, piece, sent),
            Done::Failed(key) => drop(self.clients.remove(key)),
        }
    }

    fn accept(&mut self) {
        self.next_seat = self.next_seat.take().or_else(|| self.worker.site.take_seat());
        match self.next_seat {
            Some(_) => self.ring.accept(&self.listener),
            None => self.ring.timer(ACCEPT_AGAIN, WAIT_FOR_SEAT),
        }
    }

    fn go_on(&mut self, key: usize) {
        let Client { socket, dialogue, deadline, .. } = &mut self.clients[key];
        match dialogue.next(&mut self.worker) {
            Next::Send if !dialogue.transfer.sealed.is_empty() => {
                self.ring.send(key, socket, std::mem::take(&mut dialogue.transfer.sealed))
            }
            Next::Send => {
                let mut piece = self.spare_buffers.pop().unwrap_or_default();
                piece.extend(&dialogue.transfer.head);
                match dialogue.transfer.piece(COPY_BYTES) {
                    Some((body, offset, length)) => {
                        self.ring.read(key, &body.file, piece, offset, length)
                    }
                    None => self.seal_and_send(key, piece),
                }
            }
            Next::Receive => {
                self.ring.receive(key, socket, std::mem::take(&mut dialogue.input), READ_BYTES)
            }
            Next::Finish if dialogue.finish(socket).is_ok() => {
                *deadline = self.worker.now + LINGER;
                self.go_on(key);
            }
            Next::Finish | Next::HandOver => drop(self.clients.remove(key)),
        }
    }

    fn seal_and_send(&mut self, key: usize, mut piece: Vec<u8>) {
        let (transfer, records) =
            (&mut self.clients[key].dialogue.transfer, &mut self.worker.records);
        if transfer.has_tls() {
            records.clear();
            if transfer.seal(&piece, records).is_err() {
                return drop(self.clients.remove(key));
            }
            std::mem::swap(&mut piece, records);
        }
        self.send(key, piece);
    }

    fn send(&mut self, key: usize, piece: Vec<u8>) {
        self.ring.send(key, &self.clients[key].socket, piece);
    }

    fn after_send(&mut self, key: usize, mut piece: Vec<u8>, sent: usize) {
        let client = &mut self.clients[key];
        self.worker.stopwatch.counters.note_send(&Ok(sent), piece.len());
        client.deadline = self.worker.now + self.worker.site.patience;
        piece.drain(..sent);
        let transfer = &mut client.dialogue.transfer;
        if !transfer.has_tls() && transfer.note_sent(sent).is_err() {
            self.clients.remove(key);
        } else if !piece.is_empty() {
            self.send(key, piece);
        } else {
            self.spare_buffers.extend((self.spare_buffers.len() < SPARE_BUFFERS).then_some(piece));
            self.go_on(key);
        }
    }
}
