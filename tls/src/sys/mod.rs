//! Kernel TLS. The kernel only seals: requests are small, and are opened in user space.
#![allow(unsafe_code)]

#[cfg(target_os = "freebsd")]
mod freebsd;
#[cfg(target_os = "linux")]
mod linux;

use std::io;
use std::net::TcpStream;
use std::os::fd::AsRawFd;

use libc::c_int;

#[cfg(target_os = "freebsd")]
pub(crate) use freebsd::*;
#[cfg(target_os = "linux")]
pub(crate) use linux::*;

/// Both systems' name for the control message that gives a record's kind.
const TLS_SET_RECORD_TYPE: c_int = 1;

fn set_option<T: ?Sized>(socket: &TcpStream, level: c_int, name: c_int, to: &T) -> io::Result<()> {
    let (value, length) = (std::ptr::from_ref(to).cast(), size_of_val(to) as libc::socklen_t);
    // SAFETY: `value` points to `length` bytes, which the kernel only reads.
    match unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, length) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Sends without waiting. With a `kind`, the kernel seals the bytes as a record of that kind.
pub(crate) fn send_at_once(socket: &TcpStream, bytes: &[u8], kind: Option<u8>) -> io::Result<()> {
    let mut part = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let mut control = [0_u64; 4];
    // SAFETY: all zeros is a valid `msghdr`. `control` is aligned, and has room for a header and one
    // byte. The kernel only reads it and `bytes`.
    let sent = unsafe {
        let mut message: libc::msghdr = std::mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (&raw mut part, 1);
        if let Some(kind) = kind {
            message.msg_control = control.as_mut_ptr().cast();
            message.msg_controllen = libc::CMSG_SPACE(1) as _;
            let header = libc::CMSG_FIRSTHDR(&raw const message);
            ((*header).cmsg_level, (*header).cmsg_type) = (TLS_LEVEL, TLS_SET_RECORD_TYPE);
            (*header).cmsg_len = libc::CMSG_LEN(1) as _;
            *libc::CMSG_DATA(header) = kind;
        }
        let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        libc::sendmsg(socket.as_raw_fd(), &raw const message, flags)
    };
    if sent < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
