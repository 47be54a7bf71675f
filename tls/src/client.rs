use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    Resumption, UnbufferedClientConnection, verify_server_cert_signed_by_trust_anchor,
    verify_server_name,
};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::version::{TLS12, TLS13};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use trial::{Context, Error, Result};

use crate::handshake::Party;
use crate::{Channel, Failure, Version, failure};

/// Whose certificates a client accepts.
#[derive(Clone, Copy, Debug)]
pub enum Trust<'a> {
    System,
    /// These certificates, in PEM, and those that they signed.
    Only(&'a str),
    Anyone,
}

#[derive(Clone, Copy, Debug)]
pub struct Offer<'a> {
    /// The certificate must be for this name or address. A name is also sent as SNI.
    pub name: &'a str,
    pub trust: Trust<'a>,
    /// By default, both.
    pub version: Option<Version>,
    /// ALPN's name for it.
    pub protocol: &'static str,
    pub resumes: bool,
}

/// Its channels share their tickets.
#[derive(Clone, Debug)]
pub struct Connector {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
}

impl Connector {
    pub fn new(offer: Offer) -> Result<Self> {
        let name = ServerName::try_from(offer.name.to_owned()).map_err(|_| {
            Error::input(format!(
                "TLS cannot ask for {:?}; use a host name or an address",
                offer.name
            ))
        })?;
        let versions: &[_] = match offer.version {
            None => &[&TLS13, &TLS12],
            Some(Version::Tls12) => &[&TLS12],
            Some(Version::Tls13) => &[&TLS13],
        };
        let provider = crate::provider();
        let verifier = Verifier {
            trusted: Trusted::of(offer.trust)?,
            algorithms: provider.signature_verification_algorithms,
        };
        let mut config = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(versions)
            .context("cannot set up TLS")?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = vec![offer.protocol.into()];
        config.enable_secret_extraction = true;
        if !offer.resumes {
            config.resumption = Resumption::disabled();
        }
        Ok(Self { config: config.into(), name })
    }

    /// Adds the client's hello to `output`.
    pub fn connect(&self, output: &mut Vec<u8>) -> Result<Channel, Failure> {
        let client = UnbufferedClientConnection::new(self.config.clone(), self.name.clone())?;
        let mut channel = Channel::new(Party::Client(client));
        channel.open(&mut [], output).map(|_| channel)
    }
}

#[derive(Debug)]
struct Trusted {
    roots: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl Trusted {
    fn of(trust: Trust) -> Result<Option<Self>> {
        let (certificates, lack) = match trust {
            Trust::Anyone => return Ok(None),
            Trust::System => (
                rustls_native_certs::load_native_certs().certs,
                Error::environment(
                    "this system trusts no certificate; install ca-certificates, or give --cacert or --insecure",
                ),
            ),
            Trust::Only(pem) => (
                CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect(),
                Error::input("the cacert file holds no certificate; give one in PEM"),
            ),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        if roots.is_empty() { Err(lack) } else { Ok(Some(Self { roots, certificates })) }
    }
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    trusted: Option<Trusted>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(Trusted { roots, certificates }) = &self.trusted {
            let why = |one: &CertificateDer| failure::unsupported(one);
            if let Some(why) =
                why(own).or(chain.iter().filter_map(why).find(|why| why.contains("P-521")))
            {
                return Err(rustls::Error::General(format!(
                    "the certificate {why}, or give --insecure"
                )));
            }
            let (parsed, all) = (ParsedCertificate::try_from(own)?, self.algorithms.all);
            match verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, all) {
                // `openssl req -x509` marks a server's own certificate as an authority's, which
                // webpki refuses once it has checked the dates. curl takes it if it is trusted.
                Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                    if certificates.contains(own) => {}
                signed => signed?,
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.trusted {
            Some(_) => verify_tls12_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.trusted {
            Some(_) => verify_tls13_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        // It cannot be checked, but without it the server would only hang up.
        [self.algorithms.supported_schemes(), vec![SignatureScheme::ECDSA_NISTP521_SHA512]].concat()
    }
}
