//! One line of a Common or Combined access log.

use std::hash::{DefaultHasher, Hasher};

/// A request whose reply carried some or all of a file.
#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    /// A hash of the path without its query. The path itself is never kept.
    pub(super) file: u64,
    pub(super) second: i64,
    pub(super) bytes: u64,
    pub(super) is_partial: bool,
}

pub(super) const BROKEN: &str = "not a log line";

/// Any request.
pub(super) struct Request<'a> {
    pub(super) second: i64,
    pub(super) method: &'a [u8],
    /// As the log escapes it.
    target: &'a [u8],
    status: &'a [u8],
    bytes: u64,
}

impl Request<'_> {
    /// The target, with what the log escaped and what it should have in percent-encoding.
    pub(super) fn uri(&self) -> Vec<u8> {
        let (mut uri, mut rest) = (Vec::new(), self.target);
        loop {
            let (text, after): (&[u8], _) = match rest {
                [] => return uri,
                [b'\\', b'x', after @ ..] => (b"%", after),
                [b'\\', b'"', after @ ..] => (b"%22", after),
                [b'\\', b'\\', after @ ..] => (b"%5C", after),
                [b' ', after @ ..] => (b"%20", after),
                _ => rest.split_at(1),
            };
            uri.extend(text);
            rest = after;
        }
    }
}

/// Fails with the reason why the line is skipped.
pub(super) fn request(line: &[u8]) -> Result<Request<'_>, &'static str> {
    // Otherwise a whole file of such lines would pass for its first.
    if line.trim_ascii().contains(&b'\r') {
        return Err("lines that end in a carriage return alone");
    }
    let (second, request, status, bytes) = fields(line).ok_or(BROKEN)?;
    let (method, target) = split(request, b' ').ok_or(BROKEN)?;
    // The version is missing in HTTP/0.9, and some servers log spaces in a path as they came.
    let version = target.windows(6).rposition(|bytes| bytes == b" HTTP/").unwrap_or(target.len());
    Ok(Request { second, method, target: &target[..version], status, bytes })
}

/// Fails with the reason why the line is skipped.
pub(super) fn parse(line: &[u8]) -> Result<Entry, &'static str> {
    let Request { second, method, target, status, bytes } = request(line)?;
    match (method, status) {
        (b"GET", b"200" | b"206") => {}
        (b"GET", b"304") => return Err("not modified, so no file was sent"),
        (b"GET", _) => return Err("an error or a redirect"),
        _ => return Err("not a GET"),
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(split(target, b'?').map_or(target, |(path, _)| path));
    Ok(Entry { file: hasher.finish(), second, bytes, is_partial: status == b"206" })
}

fn split(bytes: &[u8], mark: u8) -> Option<(&[u8], &[u8])> {
    let place = bytes.iter().position(|&byte| byte == mark)?;
    Some((&bytes[..place], &bytes[place + 1..]))
}

/// The time, the request, the status and the size.
fn fields(line: &[u8]) -> Option<(i64, &[u8], &[u8], u64)> {
    // From the end of the time, since an address or a user's name may hold a bracket.
    let time_end = line.windows(3).position(|bytes| bytes == b"] \"")?;
    let time = line[..time_end].rsplit(|&byte| byte == b'[').next()?;
    let second =
        jiff::fmt::strtime::parse("%d/%b/%Y:%H:%M:%S %z", time).ok()?.to_timestamp().ok()?;
    let rest = &line[time_end + 3..];
    let mut escaped = false;
    let request_end = rest.iter().position(|&byte| {
        let is_end = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        is_end
    })?;
    let mut after =
        rest[request_end + 1..].split(u8::is_ascii_whitespace).filter(|f| !f.is_empty());
    let status =
        after.next().filter(|code| code.len() == 3 && code.iter().all(u8::is_ascii_digit))?;
    let bytes = match after.next()? {
        b"-" => 0,
        digits => str::from_utf8(digits)
            .ok()?
            .parse()
            .ok()
            .filter(|&bytes| bytes <= crate::recipe::LARGEST_SET.0)?,
    };
    Some((second.as_second(), &rest[..request_end], status, bytes))
}

#[cfg(test)]
mod tests {
    #[test]
    fn many_lines_never_pass_for_one() {
        let line = "::1 - - [17/May/2015:10:05:03 +0200] \"GET /a HTTP/1.1\" 200 2048\r";
        assert_eq!(super::parse(line.as_bytes()).unwrap().bytes, 2048);
        assert!(super::parse(line.repeat(2).as_bytes()).is_err());
    }
}
