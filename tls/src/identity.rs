use std::path::Path;

use rcgen::{CertificateParams, DnType, KeyPair};
use serde::{Deserialize, Serialize};
use trial::{Context, Result};

const LARGEST_FILE: u64 = 1 << 20;

/// A server's certificate chain and private key, in PEM.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Identity {
    /// A self-signed ECDSA P-256 certificate for these host names and addresses. It holds whatever
    /// a guest's clock says.
    pub fn make(names: &[String]) -> Result<Self> {
        let make = || {
            let (key, mut request) = (KeyPair::generate()?, CertificateParams::new(names)?);
            request.distinguished_name.push(DnType::CommonName, "coldserve");
            request.not_before = rcgen::date_time_ymd(1970, 1, 1);
            let certificate = request.self_signed(&key)?.pem();
            Ok::<_, rcgen::Error>(Self { certificate, key: key.serialize_pem() })
        };
        make().context("cannot make a certificate")
    }

    pub fn read(certificate: &Path, key: &Path) -> Result<Self> {
        let read = |path| input::read_text(path, LARGEST_FILE);
        Ok(Self { certificate: read(certificate)?, key: read(key)? })
    }
}
