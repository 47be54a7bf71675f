use std::sync::Arc;

use rustls::crypto::ring::{Ticketer, cipher_suite};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::UnbufferedServerConnection;
use rustls::{ServerConfig, SupportedCipherSuite};
use trial::{Context, Error, Result};

use crate::handshake::Party;
use crate::{Channel, Failure, Identity, failure};

const LONGEST_TICKET: usize = 1024;
/// What every kernel with TLS can seal.
static KERNEL_SUITES: [SupportedCipherSuite; 6] = [
    cipher_suite::TLS13_AES_256_GCM_SHA384,
    cipher_suite::TLS13_AES_128_GCM_SHA256,
    cipher_suite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
    cipher_suite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
    cipher_suite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
    cipher_suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
];

#[derive(Clone, Debug)]
pub struct Acceptor(Arc<ServerConfig>);

impl Acceptor {
    pub fn new(identity: &Identity, for_kernel: bool) -> Result<Self> {
        let unfit = |why: &dyn std::fmt::Display| {
            Error::input(format!(
                "cannot use the certificate and its key ({why}); give a matching pair, in PEM"
            ))
        };
        let chain = CertificateDer::pem_slice_iter(identity.certificate.as_bytes());
        let chain = chain.collect::<Result<Vec<_>, _>>().map_err(|why| unfit(&why))?;
        if let Some(why) = chain.first().and_then(|own| failure::unsupported(own)) {
            return Err(Error::input(format!("the certificate {why}")));
        }
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).map_err(|e| unfit(&e))?;
        let mut provider = crate::provider();
        // rustls would insist on P-384 from any client that knows it, at the cost of a round trip.
        provider.kx_groups.retain(|group| group.name() != rustls::NamedGroup::secp384r1);
        if for_kernel {
            provider.cipher_suites = KERNEL_SUITES.into();
        }
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|why| unfit(&why))?;
        // Tickets need no state, so any of a server's processes can resume a session.
        config.ticketer = Ticketer::new().context("cannot make a key for tickets")?;
        // rustls refuses a ticket that is longer than any that its own process has made.
        config.ticketer.encrypt(&[0; LONGEST_TICKET]);
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        config.enable_secret_extraction = true;
        Ok(Self(config.into()))
    }

    /// The same, but offering only this protocol by ALPN, in place of HTTP/1.
    pub fn offering(self, protocol: &str) -> Self {
        let mut config = Arc::unwrap_or_clone(self.0);
        config.alpn_protocols = vec![protocol.into()];
        Self(config.into())
    }

    pub fn accept(&self) -> Result<Channel, Failure> {
        Ok(Channel::new(Party::Server(UnbufferedServerConnection::new(self.config())?)))
    }

    /// For a server that leaves the records to rustls too.
    pub fn config(&self) -> Arc<ServerConfig> {
        Arc::clone(&self.0)
    }
}
