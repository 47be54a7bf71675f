//! Transfers between two plain sockets, such as an upload or a proxy's fetch.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::thread;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};
use trial::{Error, Result};

use crate::spec::Bulk;

const HEADERS_WITHOUT_OPTIONS: u32 = 40;
const PIECE_BYTES: usize = 64 << 10;
/// It is the guest's time, and only ends a transfer that has hung.
const TIMEOUT: Duration = Duration::from_secs(600);

/// The times from connecting to the first byte and to the last. `address` leads to `listener`.
pub(super) fn time(
    bulk: Bulk,
    listener: TcpListener,
    address: SocketAddr,
) -> Result<[Duration; 2]> {
    let (listener, client) =
        (Socket::from(listener), Socket::new(Domain::IPV4, Type::STREAM, None)?);
    // A connection that is accepted has its listener's settings.
    for (socket, receives) in [(&listener, bulk.is_upload), (&client, !bulk.is_upload)] {
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        if let Some(bytes) = bulk.receive_buffer.filter(|_| receives) {
            socket.set_recv_buffer_size(bytes)?;
        }
        if let Some(bytes) = bulk.send_buffer.filter(|_| !receives) {
            socket.set_send_buffer_size(bytes)?;
        }
        if let Some(mtu) = bulk.sender_mtu.filter(|_| !receives) {
            socket.set_tcp_mss(u32::from(mtu) - HEADERS_WITHOUT_OPTIONS)?;
        }
    }
    let start = Instant::now();
    let take_part = |socket: Socket, receives| match receives {
        true => receive(socket, bulk.bytes, start).map(Some),
        false => send(socket, bulk.bytes).map(|()| None),
    };
    let ends = thread::scope(|scope| {
        let accept = || take_part(listener.accept()?.0, bulk.is_upload);
        let other = thread::Builder::new().spawn_scoped(scope, accept)?;
        let own = client.connect(&address.into()).and_then(|()| take_part(client, !bulk.is_upload));
        let other = other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        own?.or(other?).ok_or_else(|| io::Error::other("no end received"))
    });
    ends.map_err(|error| Error::subject(failure(bulk, &error)))
}

/// Names the socket options, since a fault often needs one of them.
fn failure(bulk: Bulk, error: &io::Error) -> String {
    let buffers = [("SO_SNDBUF", bulk.send_buffer), ("SO_RCVBUF", bulk.receive_buffer)];
    let set = |(name, bytes): (_, Option<_>)| Some(format!(" with an {name} of {} bytes", bytes?));
    let options = String::from_iter(buffers.into_iter().filter_map(set));
    match error.kind() {
        io::ErrorKind::WouldBlock => {
            format!("a transfer{options} stalled for {} s", TIMEOUT.as_secs())
        }
        _ => format!("a transfer{options} failed: {error}"),
    }
}

fn send(mut socket: Socket, bytes: u64) -> io::Result<()> {
    let piece = vec![0; PIECE_BYTES];
    let lengths = (0..bytes as usize).step_by(PIECE_BYTES).map(|sent| bytes as usize - sent);
    lengths.into_iter().try_for_each(|left| socket.write_all(&piece[..left.min(PIECE_BYTES)]))
}

fn receive(mut socket: Socket, mut left: u64, start: Instant) -> io::Result<[Duration; 2]> {
    let (mut piece, mut first) = (vec![0; PIECE_BYTES], None);
    while left > 0 {
        match socket.read(&mut piece)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            length => left = left.saturating_sub(length as u64),
        }
        first.get_or_insert_with(|| start.elapsed());
    }
    Ok([first.unwrap_or_default(), start.elapsed()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_is_told_with_the_buffer_that_was_set() {
        let bulk = Bulk { send_buffer: Some(8192), ..Bulk::default() };
        assert_eq!(
            failure(bulk, &io::ErrorKind::WouldBlock.into()),
            "a transfer with an SO_SNDBUF of 8192 bytes stalled for 600 s"
        );
    }
}
