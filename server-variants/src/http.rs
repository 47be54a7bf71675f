//! The HTTP core: bytes to requests, and replies to bytes. It owns no socket, file or clock.

use std::borrow::Cow;
use std::mem::MaybeUninit;

/// The same as nginx and Apache allow for one line.
pub(crate) const LONGEST_HEAD: usize = 8 << 10;
const MOST_HEADERS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ok,
    BadRequest,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    HeadTooLarge,
    Unavailable,
}

impl Status {
    fn line(self) -> &'static [u8] {
        match self {
            Self::Ok => b"200 OK",
            Self::BadRequest => b"400 Bad Request",
            Self::Forbidden => b"403 Forbidden",
            Self::NotFound => b"404 Not Found",
            Self::MethodNotAllowed => b"405 Method Not Allowed\r\nAllow: GET, HEAD",
            Self::HeadTooLarge => b"431 Request Header Fields Too Large",
            Self::Unavailable => b"503 Service Unavailable",
        }
    }
}

/// What becomes of the connection after a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Afterwards {
    StayOpen,
    /// HTTP/1.0 clients must be told that it stays open.
    StayOpenAndSaySo,
    Close,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Request<'a> {
    pub(crate) head_length: usize,
    /// Decoded, relative to the folder, and free of `..`.
    pub(crate) path: Cow<'a, [u8]>,
    pub(crate) wants_body: bool,
    pub(crate) afterwards: Afterwards,
}

/// `Ok(None)` until the head is whole. After an error, the connection cannot be used again.
pub(crate) fn parse(input: &[u8]) -> Result<Option<Request<'_>>, Status> {
    let mut headers = [const { MaybeUninit::uninit() }; MOST_HEADERS];
    let mut head = httparse::Request::new(&mut []);
    let head_length = match head.parse_with_uninit_headers(input, &mut headers) {
        Ok(httparse::Status::Complete(length)) if length <= LONGEST_HEAD => length,
        Ok(httparse::Status::Partial) if input.len() < LONGEST_HEAD => return Ok(None),
        Ok(_) | Err(httparse::Error::TooManyHeaders) => return Err(Status::HeadTooLarge),
        Err(_) => return Err(Status::BadRequest),
    };
    let wants_body = match head.method {
        Some("GET") => true,
        Some("HEAD") => false,
        _ => return Err(Status::MethodNotAllowed),
    };
    let mut afterwards =
        if head.version == Some(1) { Afterwards::StayOpen } else { Afterwards::Close };
    for header in &*head.headers {
        let is = |name| header.name.eq_ignore_ascii_case(name);
        let has = |token: &[u8]| {
            header
                .value
                .split(|&byte| byte == b',')
                .any(|found| found.trim_ascii().eq_ignore_ascii_case(token))
        };
        if is("connection") && has(b"close") {
            afterwards = Afterwards::Close;
        } else if is("connection") && head.version == Some(0) && has(b"keep-alive") {
            afterwards = Afterwards::StayOpenAndSaySo;
        } else if is("transfer-encoding") || is("content-length") && !has(b"0") {
            // An unread body would be taken for the next request.
            return Err(Status::BadRequest);
        }
    }
    let path = file_path(head.path.unwrap_or_default()).ok_or(Status::BadRequest)?;
    Ok(Some(Request { head_length, path, wants_body, afterwards }))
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

pub(crate) fn write_head(
    out: &mut Vec<u8>,
    status: Status,
    length: u64,
    afterwards: Afterwards,
    date: &str,
) {
    let ending: &[u8] = match afterwards {
        Afterwards::StayOpen => b"\r\n\r\n",
        Afterwards::StayOpenAndSaySo => b"\r\nConnection: keep-alive\r\n\r\n",
        Afterwards::Close => b"\r\nConnection: close\r\n\r\n",
    };
    let mut digits = itoa::Buffer::new();
    let length = digits.format(length).as_bytes();
    for part in [
        b"HTTP/1.1 ",
        status.line(),
        b"\r\nDate: ",
        date.as_bytes(),
        b"\r\nContent-Length: ",
        length,
        ending,
    ] {
        out.extend_from_slice(part);
    }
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
            let head = format!("GET / HTTP/{rest}\r\n\r\n");
            assert_eq!(parse(head.as_bytes()).unwrap().unwrap().afterwards, expected);
            assert_eq!(parse(&head.as_bytes()[..head.len() - 1]), Ok(None));
        }
    }
}
