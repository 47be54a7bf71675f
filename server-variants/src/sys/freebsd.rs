use std::io;
use std::net::TcpStream;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::ptr::null_mut;
use std::time::Duration;

use nix::errno::Errno;
use socket2::Socket;

use super::freebsd_sendfile::{flags, outcome};
use super::{Manner, Sending};

pub(crate) const SENDFILE_TAKES_HEAD: bool = true;
pub(crate) const SEND_BUFFER_SETTING: &str = "kern.ipc.maxsockbuf";

pub(crate) fn reported_send_buffer(asked: u64) -> u64 {
    asked
}

/// Plain `SO_REUSEPORT` would give every connection to one listener.
pub(crate) fn share_port(socket: &Socket) -> io::Result<()> {
    socket.set_reuse_port_lb(true)
}

/// A listener's segment size can only be lowered from 536 bytes here, and loopback's is 16 KiB.
pub(crate) fn suit_segments_to_small_buffer(_: &Socket) -> io::Result<()> {
    Ok(())
}

/// The socket's own timeout ends the call.
pub(crate) fn bound_blocked_sendfile(_: &Socket, _: Duration) -> io::Result<()> {
    Ok(())
}

/// Release 12 ignores `O_RESOLVE_BENEATH` without a word, so it cannot be relied on.
pub(crate) fn open_beneath(
    _: &OwnedFd,
    _: &Path,
    _may_wait: bool,
    _is_owner: bool,
) -> nix::Result<OwnedFd> {
    Err(Errno::ENOSYS)
}

pub(crate) fn sendfile(socket: &TcpStream, sending: &Sending, manner: Manner) -> io::Result<usize> {
    let Sending { head, file, offset, length } = *sending;
    let mut header = libc::iovec { iov_base: head.as_ptr().cast_mut().cast(), iov_len: head.len() };
    let mut around =
        libc::sf_hdtr { headers: &raw mut header, hdr_cnt: 1, trailers: null_mut(), trl_cnt: 0 };
    let (around, mut sent) = (if head.is_empty() { null_mut() } else { &raw mut around }, 0);
    // SAFETY: it only reads the header, and writes `sent`. The file comes before the socket.
    let result = unsafe {
        libc::sendfile(
            file.as_raw_fd(),
            socket.as_raw_fd(),
            offset as i64,
            length,
            around,
            &raw mut sent,
            flags(manner) as i32,
        )
    };
    outcome(Errno::result(result).map(drop), sent)
}

/// At the system's limit, starting one more simply fails.
pub(crate) fn most_threads() -> usize {
    usize::MAX
}

pub(super) fn die_with_parent() -> nix::Result<()> {
    let mut signal = libc::SIGKILL;
    // SAFETY: this command reads one `int`.
    Errno::result(unsafe {
        libc::procctl(libc::P_PID, 0, libc::PROC_PDEATHSIG_CTL, (&raw mut signal).cast())
    })
    .map(drop)
}

/// # Safety
///
/// Nothing may use or drop those descriptors afterwards.
pub(super) unsafe fn close_from(first: i32) {
    // SAFETY: left to the caller.
    unsafe { libc::closefrom(first) };
}

/// A connection starts with its listener's size and then grows, unless it is set again.
pub(crate) fn keep_send_buffer(socket: &impl std::os::fd::AsFd, bytes: usize) {
    // The listener took this size, so it fails only if the client is already gone.
    let _ = socket2::SockRef::from(socket).set_send_buffer_size(bytes);
}
