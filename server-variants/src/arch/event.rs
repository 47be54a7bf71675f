//! `event`: each loop owns a listener and the connections that arrive on it.

use std::io::{self, ErrorKind};
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use slab::Slab;

use crate::connection::{Connection, Need};
use crate::listener::{BACK_OFF, needs_back_off};
use crate::sys;
use crate::worker::Worker;

const LISTENER: Token = Token(usize::MAX);
const EVENTS_PER_WAIT: usize = 256;
/// So that a flood of new connections cannot starve those already accepted.
const ACCEPTS_PER_TURN: usize = 64;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct EventLoop {
    poll: Poll,
    listener: TcpListener,
    /// When to accept next, if connections may be waiting.
    accept_at: Option<Instant>,
    connections: Slab<Connection>,
    /// Connections with work left that no event will announce.
    unfinished: Vec<usize>,
}

impl EventLoop {
    pub(crate) fn new(listener: TcpListener) -> io::Result<Self> {
        let poll = Poll::new()?;
        listener.set_nonblocking(true)?;
        poll.registry().register(
            &mut SourceFd(&listener.as_raw_fd()),
            LISTENER,
            Interest::READABLE,
        )?;
        Ok(Self {
            poll,
            listener,
            accept_at: None,
            connections: Slab::new(),
            unfinished: Vec::new(),
        })
    }

    /// Returns only if polling itself fails.
    pub(crate) fn run(mut self, mut worker: Worker) -> io::Error {
        let mut events = Events::with_capacity(EVENTS_PER_WAIT);
        let mut sweep_at = worker.now;
        loop {
            let wake_at = self.accept_at.map_or(sweep_at, |at| at.min(sweep_at));
            let timeout =
                if self.unfinished.is_empty() { wake_at - worker.now } else { Duration::ZERO };
            match self.poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return error,
                _ => worker.now = Instant::now(),
            }
            let carried_over = self.unfinished.len();
            for event in &events {
                if event.token() == LISTENER {
                    self.accept_at.get_or_insert(worker.now);
                } else if let Some(connection) = self.connections.get_mut(event.token().0) {
                    let closed = event.is_read_closed() || event.is_error();
                    if closed || event.is_readable() {
                        connection.expect_input(closed);
                    }
                    // One that is already in line keeps its place, and gets one turn.
                    if !self.unfinished[..carried_over].contains(&event.token().0) {
                        self.drive(event.token().0, &mut worker);
                    }
                }
            }
            for position in 0..carried_over {
                self.drive(self.unfinished[position], &mut worker);
            }
            self.unfinished.drain(..carried_over);

            if self.accept_at.is_some_and(|at| at <= worker.now) {
                self.accept_at = self.accept(&worker);
            }
            if worker.now >= sweep_at {
                self.connections.retain(|_, connection| connection.deadline > worker.now);
                sweep_at = worker.now + SWEEP_INTERVAL;
            }
        }
    }

    fn drive(&mut self, key: usize, worker: &mut Worker) {
        match self.connections.get_mut(key).map(|connection| connection.drive(worker)) {
            Some(Need::Nothing) => drop(self.connections.remove(key)),
            Some(Need::AnotherTurn) => self.unfinished.push(key),
            Some(Need::Input | Need::Room) | None => {}
        }
    }

    /// Returns when to accept again, unless the queue is empty.
    fn accept(&mut self, worker: &Worker) -> Option<Instant> {
        for _ in 0..ACCEPTS_PER_TURN {
            let accepted =
                sys::accept(&self.listener, worker.site.variant.sends_block()).and_then(|socket| {
                    let entry = self.connections.vacant_entry();
                    let interest = Interest::READABLE | Interest::WRITABLE;
                    self.poll.registry().register(
                        &mut SourceFd(&socket.as_raw_fd()),
                        Token(entry.key()),
                        interest,
                    )?;
                    entry.insert(Connection::new(socket, worker.now));
                    Ok(())
                });
            match accepted {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                Err(error) if needs_back_off(&error) => return Some(worker.now + BACK_OFF),
                _ => {}
            }
        }
        Some(worker.now)
    }
}
