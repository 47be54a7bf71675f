use std::io;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use socket2::{SockRef, Socket};

use super::{Manner, Sending};
use crate::files::READ_FLAGS;

pub(crate) const SENDFILE_TAKES_HEAD: bool = false;
pub(crate) const SEND_BUFFER_SETTING: &str = "net.core.wmem_max";

/// Linux doubles the size asked for, to allow for its own bookkeeping.
pub(crate) fn reported_send_buffer(asked: u64) -> u64 {
    2 * asked
}

pub(crate) fn share_port(socket: &Socket) -> io::Result<()> {
    socket.set_reuse_port(true)
}

/// Unless `may_wait`, it fails with `EAGAIN` where the disk is needed, and before 5.12 with `EINVAL`.
pub(crate) fn open_beneath(
    root: &OwnedFd,
    path: &Path,
    may_wait: bool,
    is_owner: bool,
) -> nix::Result<OwnedFd> {
    // Checking the access time is 2% of a small reply, and only an owner may do without.
    let flags = if is_owner { READ_FLAGS | OFlag::O_NOATIME } else { READ_FLAGS };
    let cached = ResolveFlag::from_bits_retain(if may_wait { 0 } else { libc::RESOLVE_CACHED });
    openat2(root, path, OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_BENEATH | cached))
}

pub(super) fn die_with_parent() -> nix::Result<()> {
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)
}

/// # Safety
///
/// Nothing may use or drop those descriptors afterwards.
pub(super) unsafe fn close_from(first: i32) {
    // SAFETY: left to the caller. Kernels before 5.9 lack the first call.
    unsafe {
        if libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) != 0 {
            (first..libc::getdtablesize()).for_each(|descriptor| _ = libc::close(descriptor));
        }
    }
}

/// Loopback's segments are 64 KiB. A send buffer that holds only a few of them stalls on delayed
/// acknowledgements, so a server with a set buffer uses Ethernet's segment size everywhere.
pub(crate) fn suit_segments_to_small_buffer(socket: &Socket) -> io::Result<()> {
    socket.set_tcp_mss(1460)
}

/// sendfile starts the socket's timeout afresh for each piece, and a full buffer may still take a
/// few. So TCP itself is told to give up on a peer that takes nothing.
pub(crate) fn bound_blocked_sendfile(socket: &Socket, longest: Duration) -> io::Result<()> {
    socket.set_tcp_user_timeout(Some(longest))
}

/// A head goes first, by itself. It is held back to share a segment with the body, without
/// `TCP_CORK`'s two extra calls.
pub(crate) fn sendfile(socket: &TcpStream, sending: &Sending, _: Manner) -> io::Result<usize> {
    if !sending.head.is_empty() {
        return SockRef::from(socket)
            .send_with_flags(sending.head, libc::MSG_MORE | libc::MSG_NOSIGNAL);
    }
    let offset = &mut (sending.offset as i64);
    Ok(nix::sys::sendfile::sendfile64(socket, sending.file, Some(offset), sending.length)?)
}

/// A thread takes four memory mappings, and one that cannot get them aborts the whole process.
pub(crate) fn most_threads() -> usize {
    const SPARE_MAPPINGS: usize = 1000;
    let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count")
        .ok()
        .and_then(|text| text.trim().parse().ok());
    limit.unwrap_or(65_530_usize).saturating_sub(SPARE_MAPPINGS) / 4
}

/// A connection keeps the size that its listener has.
pub(crate) fn keep_send_buffer(_: &impl std::os::fd::AsFd, _bytes: usize) {}
