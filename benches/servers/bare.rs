//! The floor: a server that looks at nothing but a request's path, and keeps each reply ready.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Error, ErrorKind, Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::rc::Rc;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use socket2::SockRef;
use tls::{Acceptor, Channel, Identity};

const LISTENER: Token = Token(usize::MAX);
const SEALED_AT_ONCE: usize = 64 << 10;
/// Lets a head share a segment with its body. Only Linux has such a flag.
#[cfg(target_os = "linux")]
const MORE_FOLLOWS: i32 = libc::MSG_MORE;
#[cfg(not(target_os = "linux"))]
const MORE_FOLLOWS: i32 = 0;

/// Its head, and then its body, unless that is sent from `file`.
struct Reply {
    bytes: Vec<u8>,
    file: Option<(File, usize)>,
}

struct Client {
    socket: TcpStream,
    channel: Option<Channel>,
    sealed: Vec<u8>,
    /// The reply that is under way, and how much of it has gone.
    reply: Option<(Rc<Reply>, usize)>,
}

/// Serves `files` until it is killed. `way` is `sendfile`, `memory` or `tls`.
pub(super) fn run(port: &str, way: &str) -> Result<()> {
    let (listener, mut poll) = (TcpListener::bind(format!("127.0.0.1:{port}"))?, Poll::new()?);
    listener.set_nonblocking(true)?;
    poll.registry().register(&mut SourceFd(&listener.as_raw_fd()), LISTENER, Interest::READABLE)?;
    let identity = Identity::make(&["localhost".into()]).map_err(Error::other)?;
    let acceptor = Acceptor::new(&identity, false).map_err(Error::other)?;
    let (mut clients, mut replies) = (HashMap::new(), HashMap::<Vec<u8>, Rc<Reply>>::new());
    let mut find = |path: &[u8]| {
        if let Some(reply) = replies.get(path) {
            return Ok(reply.clone());
        }
        let reply = Rc::new(Reply::read(&String::from_utf8_lossy(path), way == "sendfile")?);
        replies.insert(path.into(), reply.clone());
        Ok(reply)
    };
    let (mut events, mut input) = (Events::with_capacity(256), [0; 4096]);
    loop {
        poll.poll(&mut events, None)?;
        for event in &events {
            while event.token() == LISTENER
                && let Ok((socket, _)) = listener.accept()
            {
                socket.set_nonblocking(true)?;
                socket.set_nodelay(true)?;
                let (number, both) = (socket.as_raw_fd(), Interest::READABLE | Interest::WRITABLE);
                poll.registry().register(&mut SourceFd(&number), Token(number as usize), both)?;
                let channel =
                    (way == "tls").then(|| acceptor.accept()).transpose().map_err(Error::other)?;
                clients.insert(
                    Token(number as usize),
                    Client { socket, channel, sealed: Vec::new(), reply: None },
                );
            }
            let served =
                clients.get_mut(&event.token()).map(|client| client.serve(&mut input, &mut find));
            if served.is_some_and(|served| {
                served.is_err_and(|error| error.kind() != ErrorKind::WouldBlock)
            }) {
                clients.remove(&event.token());
            }
        }
    }
}

impl Reply {
    fn read(path: &str, keeps_file: bool) -> Result<Self> {
        let mut file = File::open(format!("files{path}"))?;
        let length = file.metadata()?.len() as usize;
        let mut bytes = format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n").into_bytes();
        if !keeps_file {
            file.read_to_end(&mut bytes)?;
        }
        Ok(Self { bytes, file: keeps_file.then_some((file, length)) })
    }
}

impl Client {
    /// Over loopback, a request or a flight of the handshake comes in one piece.
    fn serve(
        &mut self,
        input: &mut [u8],
        find: &mut impl FnMut(&[u8]) -> Result<Rc<Reply>>,
    ) -> Result<()> {
        if self.reply.is_none() && self.sealed.is_empty() {
            let mut count = Some(self.socket.read(input)?)
                .filter(|&count| count > 0)
                .ok_or(ErrorKind::UnexpectedEof)?;
            if let Some(channel) = &mut self.channel {
                count = channel
                    .open(&mut input[..count], &mut self.sealed)
                    .map_err(Error::other)?
                    .plaintext;
            }
            let path = input[..count].split(|&byte| byte == b' ').nth(1);
            self.reply = path.map(find).transpose()?.map(|reply| (reply, 0));
        }
        loop {
            while !self.sealed.is_empty() {
                let sent = self.socket.write(&self.sealed)?;
                self.sealed.drain(..sent);
            }
            let Some((reply, gone)) = &mut self.reply else { return Ok(()) };
            let rest = reply.bytes.get(*gone..).unwrap_or_default();
            *gone += match (&mut self.channel, &reply.file) {
                (Some(channel), _) => {
                    let piece = &rest[..rest.len().min(SEALED_AT_ONCE)];
                    channel
                        .seal(piece, &mut self.sealed)
                        .map(|()| piece.len())
                        .map_err(Error::other)?
                }
                (_, None) => self.socket.write(rest)?,
                _ if !rest.is_empty() => {
                    SockRef::from(&self.socket).send_with_flags(rest, MORE_FOLLOWS)?
                }
                (_, Some((file, length))) => {
                    let offset = *gone - reply.bytes.len();
                    SockRef::from(&self.socket).sendfile(
                        file,
                        offset,
                        (length - offset).try_into().ok(),
                    )?
                }
            };
            if *gone == reply.bytes.len() + reply.file.as_ref().map_or(0, |(_, length)| *length) {
                self.reply = None;
            }
        }
    }
}
