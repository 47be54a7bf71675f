//! A network and a server on a clock that jumps, so that tests of timing never sleep.

mod listener;

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use tls::{Acceptor, Identity};

use super::{Engine, Http1, Http2};
use crate::destination::Url;
use crate::schedule::Share;
use crate::secure::{self, Secure};
use crate::tally::Tally;
use crate::wire::{Ready, Received, Wire};
use crate::workload::Workload;
use crate::{Load, Nanos, Report};
use listener::Listener;

/// How long the server takes over all that is no reply: a flight of a handshake, or settings.
pub(super) const ROUND_TRIP: Nanos = 200_000;

/// A request as the server sees it.
#[derive(Clone, Debug, Default)]
pub(super) struct Seen {
    pub(super) number: usize,
    pub(super) connection: usize,
    pub(super) at: Nanos,
    pub(super) path: String,
    pub(super) head: String,
    /// Only HTTP/2 has these.
    pub(super) stream: u32,
    pub(super) body: Vec<u8>,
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
    /// An HTTP/2 server's cap on streams, and its window for each.
    pub(super) streams: Option<u32>,
    pub(super) window: Option<u32>,
}

struct Connection {
    number: usize,
    listener: Listener,
    inbox: VecDeque<u8>,
    closed: bool,
    busy_until: Nanos,
}

enum Delivery {
    /// They are sealed as they leave, if there is TLS.
    Bytes(Vec<u8>),
    Handshake(Vec<u8>),
    Writable,
}

struct Network<'a> {
    now: Nanos,
    conditions: Conditions,
    acceptor: Option<Acceptor>,
    http2: bool,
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
    let connector = secure::connector(load, &Url::parse(&load.url).unwrap()).unwrap();
    let accept = |_| {
        let acceptor = Acceptor::new(&Identity::make(&["server".into()]).unwrap(), false).unwrap();
        if load.http2 { acceptor.offering("h2") } else { acceptor }
    };
    let network = Network {
        now: 0,
        conditions,
        acceptor: connector.as_ref().map(accept),
        http2: load.http2,
        stop: &stop,
        server: &mut server,
        seen: Vec::new(),
        opened: 0,
        connections: BTreeMap::new(),
        deliveries: BTreeMap::new(),
        sent: 0,
    };
    let (tally, network) = match connector {
        None => run_on(network, &workload, &stop),
        Some(connector) => {
            let (tally, secure) = run_on(Secure::new(network, &connector, load), &workload, &stop);
            (tally, secure.inner)
        }
    };
    assert_eq!(tally.outcomes.scheduled, tally.outcomes.settled());
    (Report::new(load, tally), network.seen)
}

fn run_on<W: Wire>(wire: W, workload: &Workload, stop: &AtomicBool) -> (Tally, W) {
    if workload.load.http2 {
        let mut engine = Engine::<_, Http2>::new(wire, workload, Share::WHOLE, None);
        (engine.run(stop).unwrap(), engine.wire)
    } else {
        let mut engine = Engine::<_, Http1>::new(wire, workload, Share::WHOLE, None);
        (engine.run(stop).unwrap(), engine.wire)
    }
}

impl Network<'_> {
    fn deliver(&mut self, at: Nanos, slot: usize, delivery: Delivery) {
        self.sent += 1;
        self.deliveries.insert((at, self.sent), (slot, self.connections[&slot].number, delivery));
    }

    fn answer(&mut self, slot: usize, request: Seen) {
        let connection = self.connections[&slot].number;
        let seen = Seen { number: self.seen.len(), connection, at: self.now, ..request };
        for (delay, bytes) in (self.server)(&seen) {
            let connection = self.connections.get_mut(&slot).unwrap();
            let at = connection.busy_until.max(self.now + delay);
            // Streams overtake each other.
            if !self.http2 {
                connection.busy_until = at;
            }
            self.deliver(at, slot, Delivery::Bytes(bytes));
        }
        self.seen.push(seen);
    }
}

impl Wire for Network<'_> {
    fn now(&self) -> Nanos {
        self.now
    }

    fn start_clock(&mut self, _: Instant) {}

    fn connect(&mut self, slot: usize) -> io::Result<()> {
        if let Some(errno) = self.conditions.connect_errno {
            return Err(io::Error::from_raw_os_error(errno));
        }
        let channel = self.acceptor.as_ref().map(|acceptor| acceptor.accept().unwrap());
        let listener = Listener::new(channel, self.http2.then_some(&self.conditions));
        let (inbox, closed, busy_until) = Default::default();
        let connection = Connection { number: self.opened, listener, inbox, closed, busy_until };
        assert!(self.connections.insert(slot, connection).is_none(), "a connection leaked");
        self.opened += 1;
        Ok(())
    }

    fn send(&mut self, slot: usize, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(self.conditions.send_limit.unwrap_or(usize::MAX));
        let heard = self.connections.get_mut(&slot).unwrap().listener.hear(&bytes[..taken]);
        if taken < bytes.len() {
            self.deliver(self.now + 1000, slot, Delivery::Writable);
        }
        for delivery in heard.owed {
            self.connections.get_mut(&slot).unwrap().busy_until = self.now + ROUND_TRIP;
            self.deliver(self.now + ROUND_TRIP, slot, delivery);
        }
        heard.requests.into_iter().for_each(|request| self.answer(slot, request));
        Ok(taken)
    }

    fn receive(&mut self, slot: usize, buffer: &mut [u8]) -> io::Result<Received> {
        let connection = self.connections.get_mut(&slot).unwrap();
        if connection.inbox.is_empty() && !connection.closed {
            return Err(ErrorKind::WouldBlock.into());
        }
        connection.inbox.make_contiguous();
        Ok(Received::of_read(io::Read::read(&mut connection.inbox, buffer)?, buffer.len()))
    }

    fn discard(&mut self, slot: usize, most: usize) -> io::Result<Received> {
        self.receive(slot, &mut vec![0; most.min(self.connections[&slot].inbox.len() + 1)])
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
            match delivery {
                Delivery::Bytes(bytes) => {
                    connection.closed = bytes.is_empty();
                    connection.inbox.extend(connection.listener.seal(bytes));
                }
                Delivery::Handshake(flight) => connection.inbox.extend(flight),
                Delivery::Writable => {}
            }
            ready.push(Ready { slot, closed: connection.closed });
        }
        Ok(())
    }
}
