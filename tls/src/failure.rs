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
            Error::AlertReceived(alert) => format!("the server sent the alert {alert:?}"),
            other => other.to_string(),
        })
    }
}

fn in_words(flaw: &CertificateError) -> String {
    use CertificateError::*;
    match flaw {
        Expired | ExpiredContext { .. } => "has expired; renew it, or give --insecure".into(),
        NotValidYet | NotValidYetContext { .. } => "is not valid yet; check the clocks".into(),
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
