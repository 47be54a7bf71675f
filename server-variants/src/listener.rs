//! Listening sockets. Connections inherit their options, which saves calls for each one.

use std::io;
use std::net::{SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};
use trial::{Context, Error, Result};

use crate::site::Site;
use crate::{Listeners, sys};

/// Until a socket listens, another can be given the free port that it found.
const TRIES_FOR_A_FREE_PORT: usize = 5;

/// One for each thread or process that accepts, all on one address.
pub(crate) fn bind_all(address: SocketAddr, site: &Site) -> Result<Vec<TcpListener>> {
    let failed = format!("cannot listen on {address}");
    let mut tries_left = if address.port() == 0 { TRIES_FOR_A_FREE_PORT } else { 1 };
    loop {
        // Binding alone first finds a free port, and keeps us from sharing one with another server.
        let alone = bind(address, site, false).context(&failed)?;
        if let Some(asked) = site.variant.socket_buffer
            && (alone.send_buffer_size()? as u64) < sys::reported_send_buffer(asked.0)
        {
            return Err(Error::environment(format!(
                "the kernel does not allow a socket buffer of {asked}; ask for less, or raise {}",
                sys::SEND_BUFFER_SETTING
            )));
        }
        tries_left -= 1;
        match listen_all(alone, site) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && tries_left > 0 => {}
            listeners => return listeners.context(&failed),
        }
    }
}

fn listen_all(alone: Socket, site: &Site) -> io::Result<Vec<TcpListener>> {
    let variant = &site.variant;
    if variant.acceptors() == 1 || variant.listening() == Listeners::Shared {
        alone.listen(variant.queue_length().into())?;
        return (0..variant.acceptors()).map(|_| Ok(alone.try_clone()?.into())).collect();
    }
    // It never listened, so a copy that another thread's fork still holds does not keep the port.
    let address = TcpListener::from(alone).local_addr()?;
    let shared = || {
        let socket = bind(address, site, true)?;
        socket.listen(variant.queue_length().into()).map(|()| socket.into())
    };
    (0..variant.acceptors()).map(|_| shared()).collect()
}

fn bind(address: SocketAddr, site: &Site, shared: bool) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if shared {
        sys::share_port(&socket)?;
    }
    socket.set_tcp_nodelay(true)?;
    socket.set_read_timeout(Some(site.patience))?;
    socket.set_write_timeout(Some(site.patience))?;
    if site.variant.sends_block() {
        sys::bound_blocked_sendfile(&socket, site.patience)?;
    }
    if let Some(size) = site.variant.socket_buffer {
        // Where too much is refused rather than cut down, the caller's check tells of it all the same.
        let _ = socket.set_send_buffer_size(size.0 as usize);
        sys::suit_segments_to_small_buffer(&socket)?;
    }
    socket.bind(&address.into())?;
    Ok(socket)
}
