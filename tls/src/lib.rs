//! TLS that owns no socket.
//!
//! rustls shakes hands, and then gives up the keys. From there a [`Channel`] has ring seal and open
//! records in the caller's own buffers, which spares a copy and an allocation for each; or the
//! kernel seals them.

mod channel;
mod client;
mod failure;
mod handshake;
mod identity;
pub mod kernel;
mod record;
mod server;
mod sys;
#[cfg(test)]
mod tests;

use trial::{Error, Result};

pub use channel::{Channel, Opened};
pub use client::{Connector, Offer, Trust};
pub use failure::Failure;
pub use handshake::Terms;
pub use identity::Identity;
pub use server::Acceptor;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Version {
    #[strum(serialize = "1.2")]
    Tls12,
    #[strum(serialize = "1.3")]
    Tls13,
}

trial::serde_as_text!(Version);

impl std::str::FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = [Self::Tls12, Self::Tls13].into_iter().find(|one| one.to_string() == text);
        known.ok_or_else(|| Error::input(format!("there is no TLS {text:.20}; write 1.2 or 1.3")))
    }
}

/// ring has no post-quantum key exchange, for which rustls frowns on it. But aws-lc, which has,
/// takes minutes to build for each system.
#[allow(deprecated)]
fn provider() -> rustls::crypto::CryptoProvider {
    use rustls::crypto::ring::{default_provider, kx_group};
    // A client's hello has a key of the first. Browsers choose X25519, and P-384 costs 20 times as much.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    rustls::crypto::CryptoProvider { kx_groups, ..default_provider() }
}
