use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;

use trial::units::Size;
use trial::{Error, Result};

fn unreadable(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::input(format!("cannot read {}: {why}", path.display()))
}

pub fn read_bytes(path: &Path, most_bytes: u64) -> Result<Vec<u8>> {
    let too_large =
        || unreadable(path, format_args!("it is larger than the limit of {}", Size(most_bytes)));
    let length = path.metadata().map_or(0, |file| file.len());
    if length > most_bytes {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(length as usize);
    std::fs::File::open(path)
        .and_then(|file| file.take(most_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(path, error))?;
    // A pipe's length is not known beforehand.
    if bytes.len() as u64 > most_bytes { Err(too_large()) } else { Ok(bytes) }
}

/// Reads a user's text file: UTF-8, or UTF-16 with a byte-order mark. Line endings become `\n`.
pub fn read_text(path: &Path, most_bytes: u64) -> Result<String> {
    let bytes = read_bytes(path, most_bytes)?;
    match UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => {
            Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => Err(unreadable(path, "it is not text in UTF-8; save it as that")),
    }
}

/// Reads a text file and parses it, with the file's name before any complaint.
pub fn parse_file<T>(
    path: &Path,
    most_bytes: u64,
    parse: impl FnOnce(&str) -> Result<T>,
) -> Result<T> {
    parse(&read_text(path, most_bytes)?)
        .map_err(|error| Error::new(error.kind(), format!("{}, {error}", path.display())))
}
