//! Connections that have had a reply, and stay open.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

/// Any reply will do, and this one opens no file.
const REQUEST: &[u8] = b"HEAD /coldserve-idle HTTP/1.1\r\nHost: server\r\n\r\n";
/// An emulated guest's network card sends every 2 ms, so one after another they would take seconds.
const AT_ONCE: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(10);

/// Makes `held` that long, as far as the server lets it, and returns how many the server has kept.
pub(crate) fn hold(held: &mut Vec<TcpStream>, address: SocketAddr, count: usize) -> usize {
    held.truncate(count);
    let lacking = count - held.len();
    thread::scope(|scope| {
        let open = move |first| {
            Vec::from_iter((first..lacking).step_by(AT_ONCE).map_while(|_| connect(address).ok()))
        };
        let start = |first| thread::Builder::new().spawn_scoped(scope, move || open(first));
        let openers = Vec::from_iter((0..AT_ONCE).flat_map(start));
        held.extend(openers.into_iter().flat_map(|opener| opener.join()).flatten());
    });
    let is_open = |mut stream: &TcpStream| {
        io::copy(&mut stream, &mut io::sink()).is_err_and(|end| end.kind() == ErrorKind::WouldBlock)
    };
    held.iter().filter(|stream| is_open(stream)).count()
}

fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(REQUEST)?;
    stream.read_exact(&mut [0])?;
    stream.set_nonblocking(true).map(|()| stream)
}
