//! What all of a server's threads share.

use std::io::{self, ErrorKind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use tls::Acceptor;

use crate::files::Files;
use crate::stats::Counters;
use crate::{Arch, Variant, sys};

/// Threads beyond this many share counters, which costs them a contended cache line at most.
const COUNTER_SETS: usize = 64;
/// How long to leave a listener alone when there are no descriptors, threads or memory to spare.
const BACK_OFF: Duration = Duration::from_millis(20);
/// How long to leave it alone at the cap on connections.
pub(crate) const WAIT_FOR_SEAT: Duration = Duration::from_millis(1);

/// The part that processes share too. All zeros is its first state.
pub(crate) struct Board {
    pub(crate) counters: [Counters; COUNTER_SETS],
    connections: AtomicUsize,
}

/// It lives as long as the process, as the threads that use it do.
pub(crate) struct Site {
    pub(crate) variant: Variant,
    pub(crate) files: Files,
    pub(crate) acceptor: Option<Acceptor>,
    pub(crate) board: &'static Board,
    /// How long a client may stall.
    pub(crate) patience: Duration,
    most_connections: usize,
    pub(crate) failure: OnceLock<String>,
}

/// One connection's place under the cap.
#[derive(Debug)]
pub(crate) struct Seat(&'static AtomicUsize);

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Site {
    pub(crate) fn new(
        variant: &Variant,
        files: Files,
        acceptor: Option<Acceptor>,
        board: &'static Board,
        patience: Duration,
    ) -> &'static Self {
        let possible = if variant.arch == Arch::Thread { sys::most_threads() } else { usize::MAX };
        let most_connections = variant.connections.unwrap_or(usize::MAX).min(possible);
        Box::leak(Box::new(Self {
            variant: variant.clone(),
            files,
            acceptor,
            board,
            patience,
            most_connections,
            failure: OnceLock::new(),
        }))
    }

    pub(crate) fn counters(&self, worker: usize) -> &'static Counters {
        &self.board.counters[worker % COUNTER_SETS]
    }

    pub(crate) fn take_seat(&self) -> Option<Seat> {
        let seats = &self.board.connections;
        let one_more = |taken| (taken < self.most_connections).then(|| taken + 1);
        seats.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).ok().map(|_| Seat(seats))
    }

    pub(crate) fn keep_send_buffer(&self, socket: &impl std::os::fd::AsFd) {
        if let Some(size) = self.variant.socket_buffer {
            sys::keep_send_buffer(socket, size.0 as usize);
        }
    }

    /// How long to wait after `accept` failed, since trying again at once would spin.
    pub(crate) fn pause_after(&self, error: &io::Error) -> Duration {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::Interrupted | ErrorKind::ConnectionAborted => {
                Duration::ZERO
            }
            _ => {
                self.files.make_room_after(error);
                BACK_OFF
            }
        }
    }

    /// Starts a thread whose end is the server's failure.
    pub(crate) fn spawn(
        &'static self,
        name: &str,
        work: impl FnOnce() -> io::Error + Send + 'static,
    ) -> io::Result<()> {
        let name = name.to_owned();
        let builder = thread::Builder::new().name(name.clone());
        let failed = move |error| format!("a thread `{name}` stopped: {error}");
        builder.spawn(move || drop(self.failure.set(failed(work())))).map(drop)
    }
}
