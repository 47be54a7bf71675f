//! ssh's way into a guest's network namespace, as its `ProxyCommand`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::os::fd::AsFd;

use trial::{Context, Result};

use crate::spec::guest_layout::PRIVATE_SSH_PORT;
use crate::sys;

/// The process must have no other thread yet.
pub(super) fn run(owner: u32) -> Result<()> {
    sys::network::enter(owner).context("cannot enter the guest's network")?;
    let mut from_guest = TcpStream::connect((Ipv4Addr::LOCALHOST, PRIVATE_SSH_PORT))?;
    from_guest.set_nodelay(true)?;
    let mut to_guest = from_guest.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        // However the copy ends, sshd must hear of it.
        let _ = copy(&mut io::stdin(), &mut to_guest);
        to_guest.shutdown(Shutdown::Write)
    })?;
    // Standard output itself would hold bytes back until the end of a line.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    Ok(copy(&mut from_guest, &mut output)?)
}

/// Given their real types, `io::copy` splices, and that keeps a pipe locked while it waits.
fn copy(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<()> {
    io::copy(from, to).map(drop)
}
