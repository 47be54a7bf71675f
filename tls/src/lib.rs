//! TLS that owns no socket, for coldserve's other crates. It promises nothing to anyone else.
//!
//! rustls shakes hands, and then gives up the keys. From there a [`Channel`] has ring seal and open
//! records in the caller's own buffers, which spares a copy and an allocation for each; or the
//! kernel seals them.
#![doc(hidden)]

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

pub use channel::{Channel, Opened};
pub use client::{Connector, Offer, Trust};
pub use failure::Failure;
pub use handshake::Terms;
pub use identity::Identity;
pub use server::Acceptor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Tls12,
    Tls13,
}

/// ring has no post-quantum key exchange, for which rustls frowns on it. But aws-lc, which has,
/// takes minutes to build for each system.
#[allow(deprecated)]
fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
