use std::io;
use std::net::TcpStream;
use std::ptr::null;

use libc::c_int;

use super::set_option;
use crate::Version;
use crate::record::{Key, SALT};

pub(crate) const HOW_TO_GET_IT: &str = "it needs `options KERN_TLS` and kern.ipc.tls.enable=1";
pub(super) const TLS_LEVEL: c_int = libc::IPPROTO_TCP;
const TCP_TXTLS_ENABLE: c_int = 39;
const CRYPTO_AES_NIST_GCM_16: c_int = 25;

/// `struct tls_enable` of <sys/ktls.h>.
#[repr(C)]
struct Enable {
    cipher_key: *const u8,
    iv: *const u8,
    auth_key: *const u8,
    cipher_algorithm: c_int,
    cipher_key_len: c_int,
    iv_len: c_int,
    auth_algorithm: c_int,
    auth_key_len: c_int,
    flags: c_int,
    version: [u8; 2],
    rec_seq: [u8; 8],
}

pub(crate) fn seal_in_kernel(socket: &TcpStream, key: &Key) -> io::Result<()> {
    let (minor, iv_len) = if key.version == Version::Tls13 { (4, key.iv.len()) } else { (3, SALT) };
    let enable = Enable {
        cipher_key: key.gcm_key.as_ptr(),
        iv: key.iv.as_ptr(),
        auth_key: null(),
        cipher_algorithm: CRYPTO_AES_NIST_GCM_16,
        cipher_key_len: key.gcm_key.len() as c_int,
        iv_len: iv_len as c_int,
        auth_algorithm: 0,
        auth_key_len: 0,
        flags: 0,
        version: [3, minor],
        rec_seq: key.sequence.to_be_bytes(),
    };
    set_option(socket, TLS_LEVEL, TCP_TXTLS_ENABLE, &enable)
}

/// A connection that the kernel opens records for too counts twice.
pub(crate) fn connections() -> Option<u64> {
    let (name, mut count, mut length) = (c"kern.ipc.tls.stats.offload_total", 0, size_of::<u64>());
    // SAFETY: it writes at most `length` bytes to `count`, and sets nothing.
    let result = unsafe {
        libc::sysctlbyname(name.as_ptr(), (&raw mut count).cast(), &raw mut length, null(), 0)
    };
    (result == 0).then_some(count)
}
