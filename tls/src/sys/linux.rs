use std::io;
use std::net::TcpStream;

use super::set_option;
use crate::Version;
use crate::record::{Key, SALT};

pub(crate) const HOW_TO_GET_IT: &str =
    "it needs CONFIG_TLS and AES-GCM, built in or as modules, as distributions' kernels have";
pub(super) const TLS_LEVEL: libc::c_int = libc::SOL_TLS;

pub(crate) fn seal_in_kernel(socket: &TcpStream, key: &Key) -> io::Result<()> {
    let cipher = match key.gcm_key.len() {
        16 => libc::TLS_CIPHER_AES_GCM_128,
        _ => libc::TLS_CIPHER_AES_GCM_256,
    };
    let (salt, rest) = key.iv.split_at(SALT);
    let rest = rest.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let (version, rest) = match key.version {
        // The kernel counts up from this, so it must be past the nonce of the handshake's record.
        Version::Tls12 => (libc::TLS_1_2_VERSION, rest.wrapping_add(key.sequence)),
        Version::Tls13 => (libc::TLS_1_3_VERSION, rest),
    };
    // A `tls12_crypto_info_aes_gcm_128` or `_256`, which have no padding.
    let information: &[&[u8]] = &[
        &version.to_ne_bytes(),
        &cipher.to_ne_bytes(),
        &rest.to_be_bytes(),
        &key.gcm_key,
        salt,
        &key.sequence.to_be_bytes(),
    ];
    set_option(socket, libc::IPPROTO_TCP, libc::TCP_ULP, b"tls")?;
    set_option(socket, TLS_LEVEL, libc::TLS_TX, &information.concat()[..])
}

/// Since Linux 5.5, for this network namespace.
pub(crate) fn connections() -> Option<u64> {
    let statistics = std::fs::read_to_string("/proc/net/tls_stat").ok()?;
    let count = |name| {
        statistics.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok())
    };
    Some(count("TlsTxSw")? + count("TlsTxDevice")?)
}
