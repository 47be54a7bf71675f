//! The architectures: which thread drives a connection, and when.

mod event;
mod event_loop;
mod offload;
mod staged;
mod symped;
mod thread;
mod tokio;
#[cfg(target_os = "linux")]
mod uring;
mod writers;

use std::io;
use std::net::TcpListener;
use std::path::Path;

use crate::Arch;
use crate::site::Site;

pub(crate) fn start(
    site: &'static Site,
    folder: &Path,
    listeners: Vec<TcpListener>,
) -> io::Result<()> {
    let start_one = match site.variant.arch {
        Arch::Symped => return symped::start(site, folder, listeners),
        Arch::Event => event::start,
        Arch::Thread => thread::start,
        Arch::Staged => staged::start,
        Arch::Offload => offload::start,
        Arch::Tokio => tokio::start,
        #[cfg(target_os = "linux")]
        Arch::Uring => uring::start,
        #[cfg(not(target_os = "linux"))]
        Arch::Uring => return Err(io::Error::other("only Linux has io_uring")),
    };
    listeners
        .into_iter()
        .enumerate()
        .try_for_each(|(number, listener)| start_one(site, listener, number))
}
