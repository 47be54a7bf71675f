use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use tls::{Acceptor, Identity};
use trial::{Context, Error, Result};

use crate::files::Files;
use crate::site::Site;
use crate::{Stats, Tls, Variant, arch, listener, sys};

/// How long a client may take to send a whole request, or to make room for more of a reply.
const PATIENCE: Duration = Duration::from_secs(60);

/// A running server. Its threads and processes serve until this process ends.
pub struct Server {
    address: SocketAddr,
    site: &'static Site,
}

impl Server {
    /// With TLS, it signs a certificate for itself.
    pub fn start(folder: &Path, address: SocketAddr, variant: &Variant) -> Result<Self> {
        Self::start_with_patience(folder, address, variant, PATIENCE)
    }

    /// The same, but it drops a stalled client after `patience`, so that a test need not wait a minute.
    pub fn start_with_patience(
        folder: &Path,
        address: SocketAddr,
        variant: &Variant,
        patience: Duration,
    ) -> Result<Self> {
        let names = ["localhost".into(), address.ip().to_string()];
        let identity = (!variant.tls.is_off()).then(|| Identity::make(&names)).transpose()?;
        Self::start_as(identity, folder, address, variant, patience)
    }

    /// The two files are in PEM.
    pub fn start_with_certificate(
        folder: &Path,
        address: SocketAddr,
        variant: &Variant,
        certificate: &Path,
        key: &Path,
    ) -> Result<Self> {
        if variant.tls.is_off() {
            return Err(Error::input("a certificate is for TLS; turn that on, or leave it out"));
        }
        Self::start_as(Some(Identity::read(certificate, key)?), folder, address, variant, PATIENCE)
    }

    fn start_as(
        identity: Option<Identity>,
        folder: &Path,
        address: SocketAddr,
        variant: &Variant,
        patience: Duration,
    ) -> Result<Self> {
        variant.check()?;
        let in_kernel = variant.tls == Tls::Kernel;
        let acceptor = identity.map(|identity| Acceptor::new(&identity, in_kernel)).transpose()?;
        if in_kernel {
            tls::kernel::check()?;
        }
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
        let site = Site::new(variant, files, acceptor, sys::shared_board()?, patience);
        let listeners = listener::bind_all(address, site)?;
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
