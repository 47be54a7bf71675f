//! Where requests go.

use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::time::Duration;

use http::Uri;
use trial::{Error, Result};

const ADDRESS_PROBE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Url {
    pub(crate) uri: Uri,
    pub(crate) is_secure: bool,
    pub(crate) host: String,
    port: u16,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        // They are not repeated, since errors end up in logs.
        let authority =
            text.split_once("://").map_or(text, |(_, rest)| rest).split(['/', '?', '#']).next();
        if authority.is_some_and(|authority| authority.contains('@')) {
            return Err(Error::input(
                "the URL has credentials in it; pass them in an Authorization header",
            ));
        }
        let wrong = |why: &str| {
            // A slash in a password hides it from the check above.
            let text = text.rsplit_once('@').map_or(text.into(), |(_, rest)| format!("…@{rest}"));
            Error::input(format!(
                "cannot use the URL {text:?}: {why}; write it like http://127.0.0.1:8080/index.html"
            ))
        };
        let uri: Uri = text.parse().map_err(|error| wrong(&format!("{error}")))?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (uri.scheme_str(), uri.authority())
        else {
            return Err(wrong("it must begin with http:// or https://"));
        };
        let is_secure = scheme == "https";
        let port = match authority.as_str() == authority.host() {
            true => Some(if is_secure { 443 } else { 80 }),
            false => authority.port_u16().filter(|&port| port > 0),
        };
        let port = port.ok_or_else(|| wrong("the port is not from 1 to 65535"))?;
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        if host.is_empty() {
            return Err(wrong("it has no host"));
        }
        Ok(Self { uri, is_secure, host, port })
    }

    /// Of a name's several addresses, the first that accepts a connection: `localhost` is both
    /// ::1 and 127.0.0.1, and a server often listens on only one.
    pub(crate) fn resolve(&self, sources: &[IpAddr]) -> Result<SocketAddr> {
        for &source in sources {
            UdpSocket::bind((source, 0)).map_err(|error| {
                Error::input(format!(
                    "cannot send from {source}: {error}; name an address of this machine"
                ))
            })?;
        }
        let unknown = |why: &dyn std::fmt::Display| {
            Error::environment(format!("cannot resolve {:?}: {why}; check the URL", self.host))
        };
        let found = (self.host.as_str(), self.port).to_socket_addrs().map_err(|e| unknown(&e))?;
        let reachable = |to: &SocketAddr| sources.iter().all(|from| from.is_ipv4() == to.is_ipv4());
        let addresses: Vec<_> = found.filter(reachable).collect();
        let accepts = |address: &&SocketAddr| {
            addresses.len() == 1
                || TcpStream::connect_timeout(address, ADDRESS_PROBE_TIMEOUT).is_ok()
        };
        let chosen = addresses.iter().find(accepts).or(addresses.first());
        chosen
            .copied()
            .ok_or_else(|| unknown(&"it has no address of the same IP version as the sources"))
    }
}
