//! What the running kernel can do, and has done.

use std::net::{Ipv4Addr, TcpListener, TcpStream};

use rustls::ConnectionTrafficSecrets;
use trial::{Context, Error, Result};

use crate::record::Key;
use crate::{Version, sys};

/// Fails unless the kernel takes a key.
pub fn check() -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let socket = TcpStream::connect(listener.local_addr()?)?;
    let secrets = ConnectionTrafficSecrets::Aes256Gcm { key: [1; 32].into(), iv: [1; 12].into() };
    let key = Key::new(Version::Tls12, (0, secrets)).context("cannot make a key")?;
    sys::seal_in_kernel(&socket, &key).map_err(|error| {
        Error::environment(format!("this kernel has no TLS ({error}); {}", sys::HOW_TO_GET_IT))
    })
}

/// How many connections it has ever sealed for, if it counts them.
pub fn connections() -> Option<u64> {
    sys::connections()
}
