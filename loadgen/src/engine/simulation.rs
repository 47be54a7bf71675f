//! A network and a server on a clock that jumps, so that tests of timing never sleep.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Engine, Workload};
use crate::schedule::Share;
use crate::wire::{Ready, Wire};
use crate::{Load, Nanos, Report};

/// A request as the server sees it.
#[derive(Clone, Debug)]
pub(super) struct Seen {
    pub(super) number: usize,
    pub(super) connection: usize,
    pub(super) at: Nanos,
    pub(super) path: String,
    pub(super) head: String,
}

/// Bytes that reach the client after a delay. No bytes at all is a close.
pub(super) type Answer = Vec<(Nanos, Vec<u8>)>;

#[derive(Default)]
pub(super) struct Conditions {
    /// The generator gets no CPU from the first time to the second.
    pub(super) frozen: Option<(Nanos, Nanos)>,
    pub(super) interrupt_at: Option<Nanos>,
    pub(super) connect_errno: Option<i32>,
    /// Each send takes at most this many bytes.
    pub(super) send_limit: Option<usize>,
}

#[derive(Default)]
struct Connection {
    number: usize,
    request: Vec<u8>,
    inbox: VecDeque<u8>,
    closed: bool,
    busy_until: Nanos,
}

enum Delivery {
    Bytes(Vec<u8>),
    Writable,
}

struct Network<'a> {
    now: Nanos,
    conditions: Conditions,
    stop: &'a AtomicBool,
    server: &'a mut dyn FnMut(&Seen) -> Answer,
    seen: Vec<Seen>,
    opened: usize,
    connections: BTreeMap<usize, Connection>,
    /// By time and then order of sending, to a slot and the connection that was in it.
    deliveries: BTreeMap<(Nanos, usize), (usize, usize, Delivery)>,
    sent: usize,
}

pub(super) fn simulate(
    load: &Load,
    conditions: Conditions,
    mut server: impl FnMut(&Seen) -> Answer,
) -> (Report, Vec<Seen>) {
    let (workload, stop) = (Workload::new(load).unwrap(), AtomicBool::new(false));
    let network = Network {
        now: 0,
        conditions,
        stop: &stop,
        server: &mut server,
        seen: Vec::new(),
        opened: 0,
        connections: BTreeMap::new(),
        deliveries: BTreeMap::new(),
        sent: 0,
    };
    let mut engine = Engine::new(network, &workload, Share::WHOLE, None);
    let tally = engine.run(&stop).unwrap();
    assert_eq!(tally.outcomes.scheduled, tally.outcomes.settled());
    (Report::new(load, tally), engine.wire.seen)
}

impl Network<'_> {
    fn deliver(&mut self, at: Nanos, slot: usize, delivery: Delivery) {
        self.sent += 1;
        self.deliveries.insert((at, self.sent), (slot, self.connections[&slot].number, delivery));
    }

    fn answer_next_request(&mut self, slot: usize) -> Option<()> {
        let connection = self.connections.get_mut(&slot)?;
        let end = connection.request.windows(4).position(|bytes| bytes == b"\r\n\r\n")? + 4;
        let request = String::from_utf8(connection.request.drain(..end).collect()).unwrap();
        let path = request.split(' ').nth(1)?.to_owned();
        let seen = Seen {
            number: self.seen.len(),
            connection: connection.number,
            at: self.now,
            path,
            head: request,
        };
        for (delay, bytes) in (self.server)(&seen) {
            let connection = self.connections.get_mut(&slot)?;
            let at = connection.busy_until.max(self.now + delay);
            connection.busy_until = at;
            self.deliver(at, slot, Delivery::Bytes(bytes));
        }
        self.seen.push(seen);
        Some(())
    }
}

impl Wire for Network<'_> {
    fn now(&self) -> Nanos {
        self.now
    }

    fn connect(&mut self, slot: usize) -> io::Result<()> {
        if let Some(errno) = self.conditions.connect_errno {
            return Err(io::Error::from_raw_os_error(errno));
        }
        let connection = Connection { number: self.opened, ..Connection::default() };
        assert!(self.connections.insert(slot, connection).is_none(), "a connection leaked");
        self.opened += 1;
        Ok(())
    }

    fn send(&mut self, slot: usize, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(self.conditions.send_limit.unwrap_or(usize::MAX));
        self.connections.get_mut(&slot).unwrap().request.extend(&bytes[..taken]);
        if taken < bytes.len() {
            self.deliver(self.now + 1000, slot, Delivery::Writable);
        }
        while self.answer_next_request(slot).is_some() {}
        Ok(taken)
    }

    fn receive(&mut self, slot: usize, buffer: &mut [u8]) -> io::Result<usize> {
        let connection = self.connections.get_mut(&slot).unwrap();
        if connection.inbox.is_empty() && !connection.closed {
            return Err(ErrorKind::WouldBlock.into());
        }
        connection.inbox.make_contiguous();
        io::Read::read(&mut connection.inbox, buffer)
    }

    fn discard(&mut self, slot: usize, most: usize) -> io::Result<usize> {
        self.receive(slot, &mut vec![0; most.min(self.connections[&slot].inbox.len())])
    }

    fn close(&mut self, slot: usize, _abort: bool) {
        self.connections.remove(&slot).unwrap();
    }

    fn wait(&mut self, until: Option<Nanos>, ready: &mut Vec<Ready>) -> io::Result<()> {
        let next_delivery = self.deliveries.keys().next().map_or(Nanos::MAX, |&(at, _)| at);
        self.now = until.map_or(self.now + 1000, |until| until.min(next_delivery).max(self.now));
        if let Some((from, to)) = self.conditions.frozen
            && (from..to).contains(&self.now)
        {
            self.now = to;
        }
        let interrupted = self.conditions.interrupt_at.is_some_and(|at| self.now >= at);
        self.stop.store(interrupted, Ordering::Relaxed);

        while let Some(entry) =
            self.deliveries.first_entry().filter(|entry| entry.key().0 <= self.now)
        {
            let (slot, number, delivery) = entry.remove();
            let current = self.connections.get_mut(&slot);
            let Some(connection) = current.filter(|c| c.number == number && !c.closed) else {
                continue;
            };
            if let Delivery::Bytes(bytes) = delivery {
                connection.closed = bytes.is_empty();
                connection.inbox.extend(bytes);
            }
            ready.push(Ready { slot, closed: connection.closed });
        }
        Ok(())
    }
}
