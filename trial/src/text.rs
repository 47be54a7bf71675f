use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use crate::units::Size;
use crate::{Error, Result};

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

/// Reads a user's text file however an editor or spreadsheet saved it: UTF-8 or UTF-16 by its
/// byte-order mark, else UTF-8, else Windows-1252. Every kind of line ending becomes `\n`.
pub fn read_text(path: &Path, most_bytes: u64) -> Result<String> {
    let bytes = read_bytes(path, most_bytes)?;
    let guess =
        if Encoding::utf8_valid_up_to(&bytes) == bytes.len() { UTF_8 } else { WINDOWS_1252 };
    let (text, _, had_errors) = guess.decode(&bytes);
    if had_errors || text.contains('\0') {
        return Err(unreadable(path, "it is not plain text; save it as text in UTF-8"));
    }
    let text = text.replace("\r\n", "\n");
    drop(bytes);
    Ok(text.replace('\r', "\n"))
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
