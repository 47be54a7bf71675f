//! The floor over TLS and HTTP/2: a client that decrypts, finds the end of each reply and asks again.

use std::io::{ErrorKind, Read, Result, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use tls::{Channel, Connector, Offer, Trust};

use crate::bare::reply_length;

/// The preface, and then settings and an update that open both windows to 2 GiB.
const OPENING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\
    \0\0\x06\x04\0\0\0\0\0\0\x04\x7f\xff\xff\xff\0\0\x04\x08\0\0\0\0\0\x7f\xff\0\0";
const FRAME_HEAD: usize = 9;

pub(super) struct Plan<'a> {
    pub(super) url: &'a str,
    pub(super) connections: usize,
    /// With none, it speaks HTTP/1.1.
    pub(super) streams: usize,
}

struct Link {
    socket: TcpStream,
    channel: Option<Channel>,
    /// The start of a record, and that of a frame's head.
    held: Vec<u8>,
    head: Vec<u8>,
    /// What is still to come of a reply or a frame, and whether a reply ends with it.
    left: usize,
    is_last: bool,
    /// The requests sent so far.
    asked: u32,
}

/// Sends for a second, and returns the number of replies.
pub(super) fn run(Plan { url, connections, streams }: Plan) -> Result<u64> {
    let (scheme, rest) = url.split_once("://").ok_or(ErrorKind::InvalidInput)?;
    let (address, path) = rest.split_at(rest.find('/').ok_or(ErrorKind::InvalidInput)?);
    let request = match streams {
        0 => format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").into_bytes(),
        // HPACK's GET and scheme, and then a literal path and authority.
        _ => {
            let literal = |name, text: &str| [&[name, text.len() as u8], text.as_bytes()].concat();
            [vec![0x82, 0x86 + u8::from(scheme == "https")], literal(4, path), literal(1, address)]
                .concat()
        }
    };
    let protocol = if streams == 0 { "http/1.1" } else { "h2" };
    let offer =
        Offer { name: "localhost", trust: Trust::Anyone, version: None, protocol, resumes: true };
    let connector = Connector::new(offer).map_err(std::io::Error::other)?;
    let (mut poll, mut links, start) = (Poll::new()?, Vec::new(), Instant::now());
    let (mut input, mut plain, mut sealed) = (vec![0; 256 << 10], Vec::new(), Vec::new());
    for number in 0..connections {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        poll.registry().register(
            &mut SourceFd(&socket.as_raw_fd()),
            Token(number),
            Interest::READABLE,
        )?;
        let channel = (scheme == "https").then(|| connector.connect(&mut sealed)).transpose();
        let (held, head, left, is_last, asked) = Default::default();
        let channel = channel.map_err(std::io::Error::other)?;
        let mut link = Link { socket, channel, held, head, left, is_last, asked };
        link.ask(0, (&request, streams), &mut plain, &mut sealed)?;
        link.socket.set_nonblocking(true)?;
        links.push(link);
    }
    let (mut events, mut replies) = (Events::with_capacity(connections), 0);
    while start.elapsed() < Duration::from_secs(1) {
        poll.poll(&mut events, Some(Duration::from_secs(1)))?;
        for event in &events {
            let (link, mut is_drained, mut ended) = (&mut links[event.token().0], false, 0);
            while !is_drained {
                let count;
                (count, is_drained) = link.receive(&mut input, &mut sealed)?;
                ended += link.count_ends(&input[..count], streams > 0, &mut plain)?;
            }
            link.ask(ended, (&request, streams), &mut plain, &mut sealed)?;
            replies += ended as u64;
        }
    }
    Ok(replies)
}

impl Link {
    /// Returns how much of `input` is plaintext, and whether the socket has no more.
    fn receive(&mut self, input: &mut [u8], sealed: &mut Vec<u8>) -> Result<(usize, bool)> {
        let held = self.held.len();
        let count = match self.socket.read(&mut input[held..]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok((0, true)),
            count => held + count?,
        };
        let is_drained = count < input.len();
        let Some(channel) = &mut self.channel else { return Ok((count, is_drained)) };
        input[..held].copy_from_slice(&self.held);
        let opened = channel.open(&mut input[..count], sealed).map_err(std::io::Error::other)?;
        input[opened.used..count].clone_into(&mut self.held);
        Ok((opened.plaintext, is_drained))
    }

    /// The replies that end in `input`. The answer to the server's settings goes to `plain`.
    fn count_ends(
        &mut self,
        mut input: &[u8],
        is_http2: bool,
        plain: &mut Vec<u8>,
    ) -> Result<usize> {
        let mut ended = 0;
        while !input.is_empty() {
            if self.left == 0 && is_http2 {
                let piece;
                (piece, input) = input.split_at(input.len().min(FRAME_HEAD - self.head.len()));
                self.head.extend(piece);
                let [a, b, c, kind, flags, _, _, _, _] = self.head[..] else { break };
                self.head.clear();
                self.left = u32::from_be_bytes([0, a, b, c]) as usize;
                self.is_last = kind == 0 && flags & 1 != 0;
                if kind == 4 && flags == 0 {
                    plain.extend(b"\0\0\0\x04\x01\0\0\0\0");
                }
            } else if self.left == 0 {
                (self.left, self.is_last) =
                    (reply_length(input).ok_or(ErrorKind::InvalidData)?, true);
            }
            let skipped = self.left.min(input.len());
            (self.left, input) = (self.left - skipped, &input[skipped..]);
            ended += usize::from(self.left == 0 && self.is_last);
        }
        Ok(ended)
    }

    /// Sends so many requests, or its first ones once it can.
    fn ask(
        &mut self,
        mut count: usize,
        (request, streams): (&[u8], usize),
        plain: &mut Vec<u8>,
        sealed: &mut Vec<u8>,
    ) -> Result<()> {
        if self.asked == 0 && self.channel.as_ref().is_none_or(|channel| channel.terms().is_some())
        {
            count = streams.max(1);
            plain.splice(..0, OPENING.iter().copied().filter(|_| streams > 0));
        }
        for _ in 0..count {
            if streams > 0 {
                plain.extend([0, 0, request.len() as u8, 1, 5]);
                plain.extend((2 * self.asked + 1).to_be_bytes());
            }
            plain.extend(request);
            self.asked += 1;
        }
        match self.channel.as_mut().filter(|_| !plain.is_empty()) {
            Some(channel) => channel.seal(plain, sealed).map_err(std::io::Error::other)?,
            None => sealed.extend(&*plain),
        }
        plain.clear();
        self.socket.write_all(sealed).map(|()| sealed.clear())
    }
}
