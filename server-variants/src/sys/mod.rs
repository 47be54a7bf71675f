//! What differs by operating system.
#![allow(unsafe_code)]

#[cfg(target_os = "freebsd")]
mod freebsd;
#[cfg(any(test, target_os = "freebsd"))]
mod freebsd_sendfile;
#[cfg(target_os = "linux")]
mod linux;
mod mapping;
mod process;
#[cfg(target_os = "linux")]
mod ring;

use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::socket::{SockFlag, accept4};
use nix::time::ClockId;
use socket2::SockRef;

#[cfg(target_os = "freebsd")]
pub(crate) use freebsd::*;
#[cfg(target_os = "linux")]
pub(crate) use linux::*;

pub(crate) use mapping::Mapping;
pub(crate) use process::{fork_with, shared_board};
#[cfg(target_os = "linux")]
pub(crate) use ring::{Done, Ring};

pub(crate) const HAS_RING: bool = cfg!(target_os = "linux");

pub(crate) const SENDFILE_TAKES_READ_AHEAD: bool = cfg!(target_os = "freebsd");

use crate::{Advice, Variant};

/// What one call of sendfile is to send.
pub(crate) struct Sending<'a> {
    /// Unless [`SENDFILE_TAKES_HEAD`], a call that has one sends nothing else.
    pub(crate) head: &'a [u8],
    pub(crate) file: &'a std::fs::File,
    pub(crate) offset: u64,
    /// Above zero.
    pub(crate) length: usize,
}

/// The flags that only FreeBSD's sendfile has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Manner {
    pub(crate) may_wait: bool,
    pub(crate) caches: bool,
    pub(crate) read_ahead_pages: Option<u16>,
}

impl Manner {
    pub(crate) fn of(variant: &Variant, may_wait: bool) -> Self {
        let read_ahead_pages = variant.read_ahead.map(|size| size.0.div_ceil(4096) as u16);
        Self { may_wait, caches: variant.advice != Some(Advice::Noreuse), read_ahead_pages }
    }
}

pub(crate) fn thread_cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Into::into)
}

pub(crate) fn advise(file: &OwnedFd, advice: Advice) -> io::Result<()> {
    let advice = match advice {
        Advice::Normal => PosixFadviseAdvice::POSIX_FADV_NORMAL,
        Advice::Sequential => PosixFadviseAdvice::POSIX_FADV_SEQUENTIAL,
        Advice::Random => PosixFadviseAdvice::POSIX_FADV_RANDOM,
        Advice::Willneed => PosixFadviseAdvice::POSIX_FADV_WILLNEED,
        Advice::Noreuse => PosixFadviseAdvice::POSIX_FADV_NOREUSE,
    };
    Ok(posix_fadvise(file, 0, 0, advice)?)
}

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
