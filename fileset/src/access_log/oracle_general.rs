//! libCacheSim's binary format, in which public cache traces come.
//!
//! A record has a time in seconds (32 bits), an object's id (64), its size (32), and the place of
//! its next request (64), each little-endian. The file has no header.

use std::ffi::OsStr;
use std::io::{self, BufRead, ErrorKind};

const RECORD_BYTES: usize = 24;
/// No trace has so many requests, and any text read as the place of one is more.
const MOST_RECORDS: i64 = 1 << 48;

pub(super) struct Access {
    pub(super) second: i64,
    pub(super) id: [u8; 8],
    pub(super) bytes: u64,
}

pub(super) fn is_name_of_trace(name: &OsStr) -> bool {
    name.to_string_lossy().to_lowercase().contains(".oraclegeneral")
}

/// The next record, or the reason why it is skipped. `None` at the end.
pub(super) fn next(
    records: &mut impl BufRead,
    number: u64,
) -> io::Result<Option<Result<Access, &'static str>>> {
    if records.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut record = [0; RECORD_BYTES];
    match records.read_exact(&mut record) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            return Ok(Some(Err("cut short")));
        }
        read => read?,
    }
    fn field<const N: usize>(record: &[u8], offset: usize) -> [u8; N] {
        std::array::from_fn(|index| record[offset + index])
    }
    // Both -1 and the largest number stand for never.
    if !matches!(i64::from_le_bytes(field(&record, 16)), -2..MOST_RECORDS | i64::MAX) {
        return Err(io::Error::other(format!(
            "record {number} is not one of oracleGeneral; check that it is a trace in that format"
        )));
    }
    let [second, bytes] = [0, 12].map(|offset| u32::from_le_bytes(field(&record, offset)));
    let access = Access { second: second.into(), id: field(&record, 4), bytes: bytes.into() };
    Ok(Some(if bytes == 0 { Err("for an object without a size") } else { Ok(access) }))
}
