use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::{null, null_mut};
use std::time::Duration;

use mio::net::TcpStream;
use mio::{Registry, Token};
use nix::errno::Errno;

/// Bodies are copied here, so this is what stays in the second-level cache.
pub(crate) const LARGEST_DISCARD: usize = 256 << 10;
pub(crate) const PORT_RANGE_SETTING: &str = "net.inet.ip.portrange.first and .last";

/// A timer in the poll loop's own queue, which mio hands on as an event with the token.
pub(crate) struct Timer(Registry, Token);

impl Timer {
    pub(crate) fn new(registry: &Registry, token: Token) -> io::Result<Self> {
        Ok(Self(registry.try_clone()?, token))
    }

    /// Adding it again restarts it, and forgets an expiry that was not delivered.
    pub(crate) fn set(&self, delay: Duration) -> io::Result<()> {
        // SAFETY: `kevent` is plain data, for which all zeros is a valid value.
        let mut change: libc::kevent = unsafe { std::mem::zeroed() };
        (change.filter, change.flags) = (libc::EVFILT_TIMER, libc::EV_ADD | libc::EV_ONESHOT);
        (change.fflags, change.data) = (libc::NOTE_NSECONDS, delay.as_nanos() as _);
        change.udata = std::ptr::without_provenance_mut(self.1.0);
        // SAFETY: it reads one change. With no room for events it writes nothing and does not wait.
        Errno::result(unsafe {
            libc::kevent(self.0.as_raw_fd(), &raw const change, 1, null_mut(), 0, null())
        })?;
        Ok(())
    }
}

/// `MSG_TRUNC` does not discard on TCP here.
pub(crate) struct Sink(Vec<u8>);

impl Sink {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(vec![0; LARGEST_DISCARD]))
    }

    #[inline]
    pub(crate) fn discard(&mut self, mut stream: &TcpStream, most: usize) -> io::Result<usize> {
        stream.read(&mut self.0[..most])
    }
}

/// The scheduler keeps no count of it.
pub(crate) fn thread_cpu_wait() -> Option<Duration> {
    None
}

/// There is no such option, so `bind` chooses.
pub(crate) fn choose_port_on_connecting(_: &impl AsFd) -> io::Result<()> {
    Ok(())
}

/// It always does.
pub(crate) fn draw_on_all_ports(_: &impl AsFd) {}

/// A socket that is still connecting gives `ENOTCONN`, and one that was refused gives `EPIPE`.
pub(crate) fn cause_of_failed_send(stream: &TcpStream, error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::WouldBlock {
        return error;
    }
    match (error.kind(), stream.take_error()) {
        (_, Ok(Some(cause))) => cause,
        (ErrorKind::NotConnected, _) => ErrorKind::WouldBlock.into(),
        _ => error,
    }
}

/// For the calling thread, and those that it starts.
pub(crate) fn run_only_when_idle() -> io::Result<()> {
    let mut priority = libc::rtprio { type_: libc::RTP_PRIO_IDLE, prio: 0 };
    // SAFETY: the call only reads `priority`.
    let result = unsafe { libc::rtprio_thread(libc::RTP_SET, 0, &raw mut priority) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}
