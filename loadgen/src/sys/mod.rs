//! What differs by operating system, and the calls into C.
#![allow(unsafe_code)]

#[cfg(target_os = "freebsd")]
mod freebsd;
pub(crate) mod hpack;
#[cfg(target_os = "linux")]
mod linux;

use std::io;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use nix::time::ClockId;

#[cfg(target_os = "freebsd")]
pub(crate) use freebsd::*;
#[cfg(target_os = "linux")]
pub(crate) use linux::*;

pub(crate) fn thread_cpu_time() -> io::Result<Duration> {
    Ok(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into())
}

/// A resource of the generator's own machine that ran out.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) enum Limit {
    Descriptors,
    Ports,
    Memory,
    /// It came to the request only after the request's timeout.
    Time,
}

impl Limit {
    pub(crate) fn behind(error: &io::Error) -> Option<Self> {
        match Errno::from_raw(error.raw_os_error()?) {
            Errno::EMFILE | Errno::ENFILE | Errno::ENOSPC => Some(Self::Descriptors),
            Errno::EADDRNOTAVAIL | Errno::EADDRINUSE => Some(Self::Ports),
            Errno::ENOMEM | Errno::ENOBUFS => Some(Self::Memory),
            _ => None,
        }
    }
}

pub(crate) fn descriptor_limit() -> Option<impl std::fmt::Display> {
    getrlimit(Resource::RLIMIT_NOFILE).ok().map(|(soft, _)| soft)
}
