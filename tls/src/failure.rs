use std::fmt;

use rustls::{AlertDescription, CertificateError, Error};

/// Why a channel is of no more use, in a client's words. Alike failures have equal words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(pub(crate) String);

impl Failure {
    pub(crate) fn new(words: &str) -> Self {
        Self(words.into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failure {}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(match error {
            Error::InvalidCertificate(flaw) => format!("the certificate {}", in_words(&flaw)),
            Error::AlertReceived(AlertDescription::NoApplicationProtocol) => {
                "the server does not offer this version of HTTP; add or leave out --http2".into()
            }
            Error::AlertReceived(AlertDescription::ProtocolVersion) => {
                "the server does not offer this version of TLS".into()
            }
            Error::AlertReceived(AlertDescription::HandshakeFailure) => {
                "the server has no cipher, curve or key that is offered; in TLS 1.2, a P-521 key is such a one".into()
            }
            Error::AlertReceived(alert) => format!("the server sent the alert {alert:?}"),
            Error::General(words) => words,
            other => other.to_string(),
        })
    }
}

fn in_words(flaw: &CertificateError) -> String {
    use CertificateError::*;
    match flaw {
        Expired | ExpiredContext { .. } => "has expired; renew it, or give --insecure".into(),
        NotValidYet | NotValidYetContext { .. } => "is not valid yet; check the clocks".into(),
        NotValidForNameContext { presented, .. } if presented.is_empty() => {
            "has no subjectAltName, and its common name does not count; add one, or give --insecure"
                .into()
        }
        NotValidForNameContext { expected, .. } => format!(
            "is not for {}; use one of its names in the URL or a Host header, or give --insecure",
            expected.to_str()
        ),
        // The second is a stranger's of the same name.
        UnknownIssuer | BadSignature => {
            "is signed by no one trusted; give --cacert or --insecure".into()
        }
        other => format!("is not trusted ({other}); give --cacert or --insecure"),
    }
}

/// What keeps webpki and ring from a certificate that other clients take. It completes "the certificate …".
pub(crate) fn unsupported(certificate: &[u8]) -> Option<&'static str> {
    const VERSION_3: &[u8] = b"\xa0\x03\x02\x01\x02";
    const P_521: &[u8] = b"\x06\x05\x2b\x81\x04\x00\x23";
    let has = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).any(|window| window == part);
    if !has(certificate.get(..16)?, VERSION_3) {
        Some("is of X.509 version 1; make one of version 3, with a subjectAltName")
    } else {
        has(certificate, P_521)
            .then_some("has a P-521 key, which coldserve lacks; use P-256, P-384, Ed25519 or RSA")
    }
}
