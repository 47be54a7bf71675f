//! TLS, as a [`Wire`] around another.

use std::io::{self, ErrorKind};
use std::time::Instant;

use tls::{Channel, Connector, Offer, Trust};
use trial::{Error, Result};

use crate::destination::Url;
use crate::fault::Fault;
use crate::tally::Handshakes;
use crate::wire::{Ready, Received, Wire};
use crate::{Load, Nanos, Outcome, TlsSettings};

/// No more is sealed while this much waits for the socket.
const PIECE_BYTES: usize = 64 << 10;

/// `None` for a URL without TLS.
pub(crate) fn connector(load: &Load, url: &Url) -> Result<Option<Connector>> {
    let TlsSettings { insecure, cacert, version, no_resumption } = &load.tls;
    // Scripts pass --insecure and --cacert to any URL.
    if !url.is_secure && (version.is_some() || *no_resumption) {
        return Err(Error::input("a version of TLS and resumption need an https:// URL"));
    } else if !url.is_secure {
        return Ok(None);
    }
    let trust = cacert.as_deref().map_or(Trust::System, Trust::Only);
    let offer = Offer {
        name: &load.server_name()?,
        trust: if *insecure { Trust::Anyone } else { trust },
        version: *version,
        protocol: if load.http2 { "h2" } else { "http/1.1" },
        resumes: !no_resumption,
    };
    Connector::new(offer).map(Some)
}

struct Link {
    channel: Channel,
    /// The start of a record whose end has not arrived.
    held: Vec<u8>,
    unsent: Vec<u8>,
    /// When the socket took the hello, which it does once TCP has connected.
    greeted_at: Option<Nanos>,
    is_open: bool,
    /// The channel has had its last plaintext.
    is_spent: bool,
}

pub(crate) struct Secure<W> {
    pub(crate) inner: W,
    connector: Connector,
    /// HTTP/2 must be agreed on, where HTTP/1.1 goes without saying.
    needs_alpn: bool,
    links: Vec<Option<Link>>,
    /// Links whose handshake has just ended. No socket tells that they now take requests.
    opened: Vec<Ready>,
    under_way: usize,
    handshakes: Handshakes,
}

fn in_handshake(why: impl std::fmt::Display) -> io::Error {
    Fault::new(Outcome::Handshake, format!("failed the TLS handshake: {why}")).into()
}

impl Link {
    fn of(links: &mut [Option<Self>], slot: usize) -> io::Result<&mut Self> {
        links[slot].as_mut().ok_or_else(|| ErrorKind::NotConnected.into())
    }

    /// Returns whether all is sent.
    #[inline]
    fn flush(&mut self, wire: &mut impl Wire, slot: usize) -> io::Result<bool> {
        if !self.unsent.is_empty() {
            match wire.send(slot, &self.unsent) {
                Ok(sent) => drop(self.unsent.drain(..sent)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error),
            }
            self.greeted_at.get_or_insert_with(|| wire.now());
        }
        Ok(self.unsent.is_empty())
    }

    fn failed(&self, why: impl std::fmt::Display) -> io::Error {
        match self.is_open {
            true => Fault::new(Outcome::Malformed, format!("lost their TLS: {why}")).into(),
            false => in_handshake(why),
        }
    }

    /// Reads the socket. Its end is a fault in a handshake, or in a record.
    fn read(&self, wire: &mut impl Wire, slot: usize, buffer: &mut [u8]) -> io::Result<Received> {
        let received = wire.receive(slot, buffer);
        let is_gone = match &received {
            Ok(received) => matches!(received, Received::End),
            Err(error) => error.kind() == ErrorKind::ConnectionReset,
        };
        match received {
            _ if is_gone && !self.is_open && self.greeted_at.is_some() => {
                Err(in_handshake("the server closed the connection; check that it speaks TLS"))
            }
            Ok(Received::End) if !self.held.is_empty() => Err(Fault::of_close(true).into()),
            received => received,
        }
    }
}

impl<W: Wire> Secure<W> {
    pub(crate) fn new(inner: W, connector: &Connector, load: &Load) -> Self {
        Self {
            inner,
            connector: connector.clone(),
            needs_alpn: load.http2,
            links: Vec::new(),
            opened: Vec::new(),
            under_way: 0,
            handshakes: Handshakes::default(),
        }
    }
}

impl<W: Wire> Wire for Secure<W> {
    const IS_BARE: bool = false;

    #[inline]
    fn now(&self) -> Nanos {
        self.inner.now()
    }

    fn start_clock(&mut self, start: Instant) {
        self.inner.start_clock(start);
    }

    fn connect(&mut self, slot: usize) -> io::Result<()> {
        let mut unsent = Vec::new();
        let channel = self.connector.connect(&mut unsent).map_err(in_handshake)?;
        self.inner.connect(slot)?;
        if self.links.len() <= slot {
            self.links.resize_with(slot + 1, || None);
        }
        let (held, is_open, is_spent) = Default::default();
        self.links[slot] =
            Some(Link { channel, held, unsent, greeted_at: None, is_open, is_spent });
        self.under_way += 1;
        Ok(())
    }

    fn send(&mut self, slot: usize, bytes: &[u8]) -> io::Result<usize> {
        let (link, mut taken) = (Link::of(&mut self.links, slot)?, 0);
        loop {
            if link.is_open && link.unsent.len() < PIECE_BYTES {
                let piece = &bytes[taken..bytes.len().min(taken + PIECE_BYTES)];
                link.channel.seal(piece, &mut link.unsent).map_err(|why| link.failed(why))?;
                taken += piece.len();
            }
            if !link.flush(&mut self.inner, slot)? || !link.is_open || taken == bytes.len() {
                return if taken > 0 { Ok(taken) } else { Err(ErrorKind::WouldBlock.into()) };
            }
        }
    }

    fn receive(&mut self, slot: usize, buffer: &mut [u8]) -> io::Result<Received> {
        let link = Link::of(&mut self.links, slot)?;
        if link.is_spent {
            let last_word = link.channel.open(&mut [], &mut link.unsent);
            return last_word.map(|_| Received::End).map_err(|why| link.failed(why));
        }
        // A server that refuses the rest may have said why, so it is the read that fails.
        let _ = link.flush(&mut self.inner, slot);
        let held = link.held.len();
        let Received::Bytes { count, is_drained } =
            link.read(&mut self.inner, slot, &mut buffer[held..])?
        else {
            return Ok(Received::Cut);
        };
        let input = &mut buffer[..held + count];
        input[..held].copy_from_slice(&link.held);
        let opened = link.channel.open(input, &mut link.unsent).map_err(|why| link.failed(why))?;
        link.held.clear();
        link.held.extend_from_slice(&input[opened.used..]);
        link.is_spent = opened.is_last;
        match (link.is_open, link.channel.terms()) {
            (true, _) => {}
            (_, None) => drop(link.flush(&mut self.inner, slot)?),
            (_, Some(terms)) if self.needs_alpn && !terms.has_protocol => {
                return Err(in_handshake("the server does not offer HTTP/2; leave out --http2"));
            }
            // The handshake's last flight goes out with the first request.
            (_, Some(terms)) => {
                let now = self.inner.now();
                self.handshakes.record(terms, now - link.greeted_at.unwrap_or(now));
                self.opened.push(Ready { slot, closed: false });
                link.is_open = true;
                self.under_way -= 1;
            }
        }
        Ok(Received::Bytes { count: opened.plaintext, is_drained: is_drained && !link.is_spent })
    }

    fn discard(&mut self, _: usize, _: usize) -> io::Result<Received> {
        Err(ErrorKind::Unsupported.into())
    }

    fn close(&mut self, slot: usize, abort: bool) {
        if let Some(mut link) = self.links[slot].take() {
            self.under_way -= usize::from(!link.is_open);
            if link.is_open && !abort {
                link.channel.seal_goodbye(&mut link.unsent);
            }
            // That, or the alert of a handshake that failed, is a courtesy.
            let _ = link.flush(&mut self.inner, slot);
        }
        self.inner.close(slot, abort);
    }

    fn wait(&mut self, until: Option<Nanos>, ready: &mut Vec<Ready>) -> io::Result<()> {
        let until = until.filter(|_| self.opened.is_empty());
        ready.append(&mut self.opened);
        self.inner.wait(until, ready)
    }

    fn is_shaking_hands(&self, slot: usize) -> bool {
        self.links[slot].as_ref().is_some_and(|link| !link.is_open && link.greeted_at.is_some())
    }

    fn handshakes_under_way(&self) -> usize {
        self.under_way
    }

    fn take_handshakes(&mut self) -> Option<Handshakes> {
        Some(std::mem::take(&mut self.handshakes))
    }
}
