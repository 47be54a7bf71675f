//! The real [`Wire`]: one thread's poll loop, sockets and timer.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use socket2::{Domain, Socket, Type};

use crate::lead::Lead;
use crate::socket_calls::Meter;
use crate::wire::{Ready, Received, Wire};
use crate::{Nanos, sys};

const TIMER: Token = Token(usize::MAX);

/// Few enough that a request that falls due meanwhile waits for microseconds, not milliseconds.
const EVENTS_PER_WAIT: usize = 64;
/// With more on each of a few threads, ports may get scarce.
const MANY_CONNECTIONS: usize = 1000;

pub(crate) struct Sockets {
    address: SocketAddr,
    /// The next is first.
    sources: VecDeque<IpAddr>,
    start: Instant,
    poll: Poll,
    events: Events,
    /// mio's own timeout counts whole milliseconds.
    timer: sys::Timer,
    /// The time that was asked for, and the earlier one at which it rings.
    timer_set_for: Option<(Nanos, Nanos)>,
    lead: Lead,
    streams: Vec<Option<TcpStream>>,
    sink: sys::Sink,
    meter: Meter,
}

impl Sockets {
    pub(crate) fn new(address: SocketAddr, sources: &[IpAddr], meter: Meter) -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self {
            address,
            sources: sources.iter().copied().collect(),
            start: Instant::now(),
            timer: sys::Timer::new(poll.registry(), TIMER)?,
            timer_set_for: None,
            lead: Lead::default(),
            poll,
            events: Events::with_capacity(EVENTS_PER_WAIT),
            streams: Vec::new(),
            sink: sys::Sink::new()?,
            meter,
        })
    }

    /// Returns false if `until` is too near to sleep.
    fn set_timer(&mut self, until: Nanos) -> io::Result<bool> {
        if self.timer_set_for.is_none_or(|(asked, _)| asked != until) {
            let alarm = until.saturating_sub(self.lead.0);
            let Some(delay @ 1..) = alarm.checked_sub(self.now()) else { return Ok(false) };
            self.timer.set(Duration::from_nanos(delay))?;
            self.timer_set_for = Some((until, alarm));
        }
        Ok(true)
    }

    fn open(&mut self) -> io::Result<TcpStream> {
        let has_many = self.streams.len() > MANY_CONNECTIONS;
        let socket =
            Socket::new(Domain::for_address(self.address), Type::STREAM.nonblocking(), None)?;
        if has_many {
            sys::draw_on_all_ports(&socket);
        }
        if let Some(&source) = self.sources.front() {
            self.sources.rotate_left(1);
            sys::choose_port_on_connecting(&socket)?;
            socket.bind(&SocketAddr::new(source, 0).into())?;
        }
        match self.meter.around(|| socket.connect(&self.address.into())) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(TcpStream::from_std(socket.into())),
        }
    }
}

fn stream(streams: &[Option<TcpStream>], slot: usize) -> io::Result<&TcpStream> {
    streams[slot].as_ref().ok_or_else(|| ErrorKind::NotConnected.into())
}

impl Wire for Sockets {
    #[inline]
    fn now(&self) -> Nanos {
        self.start.elapsed().as_nanos() as Nanos
    }

    fn start_clock(&mut self, start: Instant) {
        self.start = start;
    }

    fn connect(&mut self, slot: usize) -> io::Result<()> {
        if self.streams.len() <= slot {
            self.streams.resize_with(slot + 1, || None);
        }
        let mut stream = self.open()?;
        stream.set_nodelay(true).map_err(|error| sys::cause_of_failed_send(&stream, error))?;
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(&mut stream, Token(slot), interest)?;
        self.streams[slot] = Some(stream);
        Ok(())
    }

    #[inline]
    fn send(&mut self, slot: usize, bytes: &[u8]) -> io::Result<usize> {
        let mut stream = stream(&self.streams, slot)?;
        self.meter
            .around(|| stream.write(bytes))
            .map_err(|error| sys::cause_of_failed_send(stream, error))
    }

    #[inline]
    fn receive(&mut self, slot: usize, buffer: &mut [u8]) -> io::Result<Received> {
        let mut stream = stream(&self.streams, slot)?;
        Ok(Received::of_read(self.meter.around(|| stream.read(buffer))?, buffer.len()))
    }

    #[inline]
    fn discard(&mut self, slot: usize, most: usize) -> io::Result<Received> {
        let stream = stream(&self.streams, slot)?;
        Ok(Received::of_read(self.meter.around(|| self.sink.discard(stream, most))?, most))
    }

    fn close(&mut self, slot: usize, abort: bool) {
        let Some(stream) = self.streams[slot].take() else { return };
        if abort {
            // If this fails, the close is merely an orderly one.
            let _ = socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO));
        }
        self.meter.around(|| drop(stream));
    }

    fn wait(&mut self, until: Option<Nanos>, ready: &mut Vec<Ready>) -> io::Result<()> {
        let sleeps = until.map_or(Ok(false), |until| self.set_timer(until))?;
        match self.poll.poll(&mut self.events, (!sleeps).then_some(Duration::ZERO)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        for event in &self.events {
            match event.token() {
                TIMER => {
                    if let Some((_, alarm)) = self.timer_set_for.take().filter(|_| sleeps) {
                        self.lead.learn(self.now().saturating_sub(alarm));
                    }
                }
                Token(slot) => {
                    ready.push(Ready { slot, closed: event.is_read_closed() || event.is_error() });
                }
            }
        }
        Ok(())
    }
}
