use std::net::SocketAddr;
use std::path::Path;

use trial::{Context, Error, Result};

use crate::files::Files;
use crate::site::Site;
use crate::{Stats, Variant, arch, listener, sys};

/// A running server. Its threads and processes serve until this process ends.
pub struct Server {
    address: SocketAddr,
    site: &'static Site,
}

impl Server {
    pub fn start(folder: &Path, address: SocketAddr, variant: &Variant) -> Result<Self> {
        variant.check()?;
        if variant.read_ahead.is_some() && !crate::sys::SENDFILE_TAKES_READ_AHEAD {
            return Err(Error::environment(
                "only FreeBSD's sendfile takes a read_ahead; here, use advice",
            ));
        }
        let files = Files::new(folder, variant).map_err(|error| {
            Error::input(format!(
                "cannot serve {}: {error}; name a readable folder",
                folder.display()
            ))
        })?;
        let site = Site::new(variant, files, sys::shared_board()?);
        let listeners = listener::bind_all(address, variant)?;
        let address = listeners[0].local_addr()?;
        arch::start(site, folder, listeners)
            .context(format_args!("cannot start `{}`", variant.arch))?;
        Ok(Self { address, site })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Fails if a worker has stopped, since the server is then no longer the one asked for.
    pub fn stats(&self) -> Result<Stats> {
        match self.site.failure.get() {
            Some(cause) => Err(Error::environment(cause)),
            None => Ok(Stats::sum(&self.site.board.counters)),
        }
    }
}
