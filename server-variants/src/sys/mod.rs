//! What differs by operating system.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;

use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd};

use nix::sys::socket::{SockFlag, accept4};
use socket2::SockRef;

#[cfg(target_os = "linux")]
pub(crate) use linux::{
    SEND_BUFFER_SETTING, most_threads, open_beneath, reported_send_buffer, send_head, sendfile,
    share_port,
};

pub(crate) fn accept(listener: &TcpListener, blocking: bool) -> io::Result<TcpStream> {
    let mode = if blocking { SockFlag::empty() } else { SockFlag::SOCK_NONBLOCK };
    let descriptor = accept4(listener.as_raw_fd(), mode | SockFlag::SOCK_CLOEXEC)?;
    // SAFETY: accept4 returned a new descriptor, which nothing else owns.
    Ok(unsafe { TcpStream::from_raw_fd(descriptor) })
}

/// Reads into the spare capacity of `input`. Unless `may_wait`, even a blocking socket does not.
pub(crate) fn receive(
    socket: &TcpStream,
    input: &mut Vec<u8>,
    may_wait: bool,
) -> io::Result<usize> {
    let flags = if may_wait { 0 } else { libc::MSG_DONTWAIT };
    let length = SockRef::from(socket).recv_with_flags(input.spare_capacity_mut(), flags)?;
    // SAFETY: recv initialised the first `length` bytes of the spare capacity.
    unsafe { input.set_len(input.len() + length) };
    Ok(length)
}
