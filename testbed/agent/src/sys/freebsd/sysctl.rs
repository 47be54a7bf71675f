use std::ffi::CString;
use std::ptr::{null, null_mut};

/// `read` gets a buffer, or null to ask for the size, and the buffer's length.
fn fetch(read: impl Fn(*mut libc::c_void, &mut usize) -> i32) -> Option<Vec<u8>> {
    let mut length = 0;
    (read(null_mut(), &mut length) == 0).then_some(())?;
    // A list may grow between the two calls.
    let mut bytes = vec![0_u8; 2 * length];
    length = bytes.len();
    (read(bytes.as_mut_ptr().cast(), &mut length) == 0).then_some(())?;
    bytes.truncate(length);
    Some(bytes)
}

pub(super) fn bytes(name: &str) -> Option<Vec<u8>> {
    let name = CString::new(name).ok()?;
    // SAFETY: the buffer is null or has the length given, and nothing is set.
    fetch(|buffer, length| unsafe { libc::sysctlbyname(name.as_ptr(), buffer, length, null(), 0) })
}

pub(super) fn bytes_by_number(name: &[i32]) -> Option<Vec<u8>> {
    // SAFETY: as above, and the name has the length given.
    fetch(|buffer, length| unsafe {
        libc::sysctl(name.as_ptr(), name.len() as u32, buffer, length, null(), 0)
    })
}

/// Of whichever width it has in this release.
pub(super) fn number(name: &str) -> Option<u64> {
    match &bytes(name)?[..] {
        &[flag] => Some(flag.into()),
        &[a, b, c, d] => Some(u32::from_ne_bytes([a, b, c, d]).into()),
        wide => Some(u64::from_ne_bytes(wide.try_into().ok()?)),
    }
}

pub(super) fn text(name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&bytes(name)?).trim_end_matches(['\0', '\n']).to_owned())
}

/// A 64-bit field of a structure that a sysctl gave.
pub(super) fn word_at(record: &[u8], offset: usize) -> f64 {
    record[offset..].first_chunk().map_or(0.0, |&bytes| u64::from_ne_bytes(bytes) as f64)
}

/// For one that is 64 bits wide.
pub(super) fn set(name: &str, value: u64) -> std::io::Result<()> {
    let (name, new) = (CString::new(name)?, (&raw const value).cast());
    // SAFETY: the new value has the length given, and the old one is not asked for.
    let status =
        unsafe { libc::sysctlbyname(name.as_ptr(), null_mut(), null_mut(), new, size_of::<u64>()) };
    Ok(nix::errno::Errno::result(status).map(drop)?)
}
