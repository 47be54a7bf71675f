//! The floor: a client that asks again as soon as it has a reply, and accounts for nothing.

use std::io::{ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use socket2::SockRef;

const CONNECTIONS: usize = 64;

/// Sends for a second, and returns the number of replies.
pub(super) fn run(address: &str, paths: &[&str]) -> std::io::Result<u64> {
    let requests: Vec<_> = paths
        .iter()
        .map(|path| format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n"))
        .collect();
    let mut requests = requests.iter().map(String::as_bytes).cycle();
    let (mut poll, mut connections) = (Poll::new()?, Vec::new());
    for (number, request) in (0..CONNECTIONS).zip(&mut requests) {
        let mut stream = TcpStream::connect(address)?;
        stream.set_nonblocking(true)?;
        poll.registry().register(
            &mut SourceFd(&stream.as_raw_fd()),
            Token(number),
            Interest::READABLE,
        )?;
        stream.write_all(request)?;
        connections.push((stream, 0));
    }
    let (mut head, mut sink) = ([0; 12 << 10], Box::<[u8]>::new_uninit_slice(1 << 20));
    let (start, mut events, mut replies) = (Instant::now(), Events::with_capacity(CONNECTIONS), 0);
    while start.elapsed() < Duration::from_secs(1) {
        poll.poll(&mut events, Some(Duration::from_secs(1)))?;
        for event in &events {
            let (stream, left) = &mut connections[event.token().0];
            if drain(stream, left, &mut head, &mut sink)? {
                replies += 1;
                stream.write_all(requests.next().unwrap_or_default())?;
            }
        }
    }
    Ok(replies)
}

/// Returns whether a reply is complete. `left` is what is still to come of its body.
fn drain(
    mut stream: &TcpStream,
    left: &mut usize,
    head: &mut [u8],
    sink: &mut [MaybeUninit<u8>],
) -> std::io::Result<bool> {
    if *left == 0 {
        let got = match stream.read(head) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            got => got?,
        };
        *left = reply_length(&head[..got]).ok_or(ErrorKind::InvalidData)? - got;
        if got < head.len() || *left == 0 {
            return Ok(*left == 0);
        }
    }
    match SockRef::from(stream).recv_with_flags(&mut sink[..*left], libc::MSG_TRUNC) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
        got => got.map(|got| *left -= got).map(|()| *left == 0),
    }
}

pub(super) fn reply_length(start: &[u8]) -> Option<usize> {
    let (mut head, mut body) = (0, None);
    for line in start.split_inclusive(|&byte| byte == b'\n') {
        head += line.len();
        if let Some(digits) = line.strip_prefix(b"Content-Length: ") {
            body = str::from_utf8(digits).ok()?.trim().parse::<usize>().ok();
        } else if line == b"\r\n" {
            break;
        }
    }
    Some(head + body?)
}
