//! Drives connections as their sockets become ready.

use std::io::{self, ErrorKind};
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, unbounded};
use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use slab::Slab;

use super::writers::{Delivery, Inbox, Writers};
use crate::connection::{Connection, Need};
use crate::worker::Worker;

const LISTENER: Token = Token(usize::MAX);
const INBOX: Token = Token(usize::MAX - 1);
const EVENTS_PER_WAIT: usize = 256;
/// What one connection sends while others wait. Larger bursts also make BBR pace them with a timer,
/// which took 40% of the CPU's time for replies of 1 MiB.
const BYTES_PER_TURN: u64 = 256 << 10;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Entry {
    /// `None` while a writer has it.
    connection: Option<Connection>,
    /// The events since it was last driven.
    readable: bool,
    writable: bool,
    closed: bool,
    is_in_line: bool,
}

pub(super) struct EventLoop {
    poll: Poll,
    listener: Option<TcpListener>,
    /// When to accept next, if connections may be waiting.
    accept_at: Option<Instant>,
    entries: Slab<Entry>,
    /// Connections with work left that no event will announce.
    line: Vec<usize>,
    writers: Option<Writers>,
    inbox: Inbox,
    deliveries: Receiver<Delivery>,
}

impl EventLoop {
    pub(super) fn new(listener: Option<TcpListener>, writers: Option<Writers>) -> io::Result<Self> {
        let poll = Poll::new()?;
        if let Some(listener) = &listener {
            listener.set_nonblocking(true)?;
            poll.registry().register(
                &mut SourceFd(&listener.as_raw_fd()),
                LISTENER,
                Interest::READABLE,
            )?;
        }
        let (sender, deliveries) = unbounded();
        let inbox = Inbox(Arc::new((sender, Waker::new(poll.registry(), INBOX)?)));
        Ok(Self {
            poll,
            listener,
            accept_at: None,
            entries: Slab::new(),
            line: Vec::new(),
            writers,
            inbox,
            deliveries,
        })
    }

    pub(super) fn inbox(&self) -> Inbox {
        self.inbox.clone()
    }

    /// Returns only if polling itself fails.
    pub(super) fn run(mut self, mut worker: Worker) -> io::Error {
        let (mut events, mut turn) = (Events::with_capacity(EVENTS_PER_WAIT), Vec::new());
        let mut sweep_at = worker.now;
        loop {
            let wake_at = self.accept_at.map_or(sweep_at, |at| at.min(sweep_at));
            let timeout = if self.line.is_empty() { wake_at - worker.now } else { Duration::ZERO };
            match self.poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return error,
                _ => worker.now = Instant::now(),
            }
            for event in &events {
                match event.token() {
                    LISTENER => drop(self.accept_at.get_or_insert(worker.now)),
                    INBOX => self.take_deliveries(),
                    Token(key) => self.note(key, event),
                }
            }
            std::mem::swap(&mut turn, &mut self.line);
            let is_shared = turn.len() > 1 && !worker.site.variant.sends_block();
            for key in turn.drain(..) {
                worker.allowance = if is_shared { BYTES_PER_TURN } else { u64::MAX };
                self.drive(key, &mut worker);
            }

            if self.accept_at.is_some_and(|at| at <= worker.now) {
                self.accept_at = self.accept(&worker).map(|pause| worker.now + pause);
            }
            if worker.now >= sweep_at {
                let is_alive = |connection: &Connection| connection.deadline > worker.now;
                self.entries.retain(|_, entry| entry.connection.as_ref().is_none_or(is_alive));
                sweep_at = worker.now + SWEEP_INTERVAL;
            }
        }
    }

    fn note(&mut self, key: usize, event: &Event) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        entry.closed |= event.is_read_closed() || event.is_error();
        entry.readable |= event.is_readable() || entry.closed;
        entry.writable |= event.is_writable() || entry.closed;
        self.put_in_line(key);
    }

    /// One that is already in line keeps its place, and gets one turn.
    fn put_in_line(&mut self, key: usize) {
        let entry = &mut self.entries[key];
        if entry.connection.is_some() && !std::mem::replace(&mut entry.is_in_line, true) {
            self.line.push(key);
        }
    }

    fn drive(&mut self, key: usize, worker: &mut Worker) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let Some(connection) = &mut entry.connection else { return };
        if std::mem::take(&mut entry.readable) {
            connection.expect_input(entry.closed);
        }
        (entry.writable, entry.is_in_line) = (false, false);
        match connection.drive(worker) {
            Need::Nothing => drop(self.entries.remove(key)),
            Need::AnotherTurn => self.put_in_line(key),
            Need::Writer => {
                if let Some((writers, connection)) =
                    self.writers.as_ref().zip(entry.connection.take())
                {
                    worker.stopwatch.counters.handoffs.add(1);
                    writers.hand(connection, key, self.inbox.clone());
                }
            }
            Need::Input | Need::Room => {}
        }
    }

    fn take_deliveries(&mut self) {
        while let Ok((connection, returned)) = self.deliveries.try_recv() {
            match returned {
                // One that cannot be watched is closed.
                None => drop(self.add(connection)),
                Some((key, Need::Nothing)) => drop(self.entries.remove(key)),
                Some((key, need)) => {
                    self.entries[key].connection = Some(connection);
                    if need != Need::Room || self.entries[key].writable {
                        self.put_in_line(key);
                    }
                }
            }
        }
    }

    fn add(&mut self, connection: Connection) -> io::Result<()> {
        let (vacancy, descriptor) = (self.entries.vacant_entry(), connection.socket.as_raw_fd());
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(
            &mut SourceFd(&descriptor),
            Token(vacancy.key()),
            interest,
        )?;
        vacancy.insert(Entry { connection: Some(connection), ..Entry::default() });
        Ok(())
    }

    /// Returns how soon to accept again, unless the queue is empty.
    fn accept(&mut self, worker: &Worker) -> Option<Duration> {
        for _ in 0..worker.site.variant.accepts_per_turn() {
            match Connection::accept(self.listener.as_ref()?, worker.site).map(|new| self.add(new))
            {
                Ok(Ok(())) => {}
                Ok(Err(error)) => return Some(worker.site.pause_after(&error)),
                Err(pause) => return pause,
            }
        }
        Some(Duration::ZERO)
    }
}
