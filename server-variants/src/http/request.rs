use std::borrow::Cow;
use std::mem::MaybeUninit;

use super::Status;

/// The same as nginx and Apache allow for one line.
pub(crate) const LONGEST_HEAD: usize = 8 << 10;
const MOST_HEADERS: usize = 100;

/// What becomes of the connection after a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Afterwards {
    StayOpen,
    /// HTTP/1.0 clients must be told that it stays open.
    StayOpenAndSaySo,
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Range {
    /// Both inclusive.
    Between(u64, u64),
    Last(u64),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Request<'a> {
    /// Decoded, relative to the folder, and free of `..`.
    pub(crate) path: Cow<'a, [u8]>,
    pub(crate) wants_body: bool,
    pub(crate) range: Option<Range>,
    pub(crate) afterwards: Afterwards,
}

/// The request and its length; `Ok(None)` until the head is whole. After an error, the connection
/// cannot be used again.
pub(crate) fn parse(input: &[u8]) -> Result<Option<(Request<'_>, usize)>, Status> {
    let mut headers = [const { MaybeUninit::uninit() }; MOST_HEADERS];
    let mut head = httparse::Request::new(&mut []);
    let length = match head.parse_with_uninit_headers(input, &mut headers) {
        Ok(httparse::Status::Complete(length)) if length <= LONGEST_HEAD => length,
        Ok(httparse::Status::Partial) if input.len() < LONGEST_HEAD => return Ok(None),
        Ok(_) if !input[..LONGEST_HEAD].contains(&b'\n') => return Err(Status::TargetTooLong),
        Ok(_) | Err(httparse::Error::TooManyHeaders) => return Err(Status::HeadTooLarge),
        Err(_) => return Err(Status::BadRequest),
    };
    let (method, target) = (head.method.unwrap_or_default(), head.path.unwrap_or_default());
    let headers = head.headers.iter().map(|header| (header.name, header.value));
    Ok(Some((Request::new(method, target, head.version == Some(0), headers)?, length)))
}

impl<'a> Request<'a> {
    pub(crate) fn new<'h>(
        method: &str,
        target: &'a str,
        is_version_1_0: bool,
        headers: impl Iterator<Item = (&'h str, &'h [u8])>,
    ) -> Result<Self, Status> {
        let wants_body = match method {
            "GET" => true,
            "HEAD" => false,
            _ => return Err(Status::MethodNotAllowed),
        };
        let (mut closes, mut stays, mut hosts, mut range, mut is_conditional) =
            (false, false, 0, None, false);
        for (name, value) in headers {
            let is = |known| name.eq_ignore_ascii_case(known);
            let has = |token: &[u8]| {
                value
                    .split(|&byte| byte == b',')
                    .any(|found| found.trim_ascii().eq_ignore_ascii_case(token))
            };
            if is("host") {
                hosts += 1;
            } else if is("connection") {
                (closes, stays) = (closes || has(b"close"), stays || has(b"keep-alive"));
            } else if is("range") {
                range = single_range(value);
            } else if is("if-range") {
                // No reply has a validator, so none can match.
                is_conditional = true;
            } else if is("transfer-encoding") || is("content-length") && value.trim_ascii() != b"0"
            {
                // An unread body would be taken for the next request.
                return Err(Status::BadRequest);
            }
        }
        let afterwards = match (is_version_1_0, closes, stays) {
            (false, false, _) => Afterwards::StayOpen,
            (true, false, true) => Afterwards::StayOpenAndSaySo,
            _ => Afterwards::Close,
        };
        let path = file_path(target).filter(|_| hosts == 1 || hosts == 0 && is_version_1_0);
        let range = range.filter(|_| wants_body && !is_conditional);
        Ok(Self { path: path.ok_or(Status::BadRequest)?, wants_body, range, afterwards })
    }
}

/// A server may ignore a range, and this one ignores several or a malformed one.
fn single_range(value: &[u8]) -> Option<Range> {
    let (unit, range) = str::from_utf8(value).ok()?.trim().split_once('=')?;
    let number = |digits: &str| {
        let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| digits.parse().unwrap_or(u64::MAX))
    };
    match range.split_once('-').filter(|_| unit.eq_ignore_ascii_case("bytes"))? {
        ("", length) => Some(Range::Last(number(length)?)),
        (first, "") => Some(Range::Between(number(first)?, u64::MAX)),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then_some(Range::Between(first, last))
        }
    }
}

fn file_path(target: &str) -> Option<Cow<'_, [u8]>> {
    let target = match target.strip_prefix("http://") {
        Some(host_and_path) => host_and_path.find('/').map_or("/", |start| &host_and_path[start..]),
        None => target,
    };
    let encoded = target.as_bytes().strip_prefix(b"/")?.split(|&byte| byte == b'?').next()?;
    let mut path: Cow<[u8]> = percent_encoding::percent_decode(encoded).into();
    if path.contains(&0) || path.split(|&byte| byte == b'/').any(|part| part == b"..") {
        return None;
    }
    if path.starts_with(b"/") {
        path = path.iter().copied().skip_while(|&byte| byte == b'/').collect();
    }
    if path.is_empty() || path.ends_with(b"/") {
        path.to_mut().extend(b"index.html");
    }
    Some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_become_paths_inside_the_folder() {
        for (target, expected) in [
            ("/a/b%20c?x=/..", Some("a/b c")),
            ("/", Some("index.html")),
            ("//etc/passwd", Some("etc/passwd")),
            ("/%2fetc/", Some("etc/index.html")),
            ("http://host/a", Some("a")),
            ("/a..b", Some("a..b")),
            ("/../a", None),
            ("/a/%2e%2E%2fb", None),
            ("/a%00", None),
            ("a", None),
        ] {
            assert_eq!(file_path(target).as_deref(), expected.map(str::as_bytes), "{target}");
        }
    }

    #[test]
    fn the_version_and_connection_header_decide_persistence() {
        for (rest, expected) in [
            ("1.1", Afterwards::StayOpen),
            ("1.1\r\nconnection: TE, Close", Afterwards::Close),
            ("1.0", Afterwards::Close),
            ("1.0\r\nConnection: Keep-Alive", Afterwards::StayOpenAndSaySo),
        ] {
            let head = format!("GET / HTTP/{rest}\r\nHost: h\r\n\r\n");
            assert_eq!(parse(head.as_bytes()).unwrap().unwrap().0.afterwards, expected);
            assert_eq!(parse(&head.as_bytes()[..head.len() - 1]), Ok(None));
        }
    }
}
