use std::ops::Range;

use super::{Afterwards, request};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ok = 200,
    PartialContent = 206,
    BadRequest = 400,
    Forbidden = 403,
    NotFound = 404,
    MethodNotAllowed = 405,
    TargetTooLong = 414,
    RangeNotSatisfiable = 416,
    HeadTooLarge = 431,
    Unavailable = 503,
}

impl Status {
    fn line(self) -> &'static str {
        match self {
            Self::Ok => "HTTP/1.1 200 OK",
            Self::PartialContent => "HTTP/1.1 206 Partial Content",
            Self::BadRequest => "HTTP/1.1 400 Bad Request",
            Self::Forbidden => "HTTP/1.1 403 Forbidden",
            Self::NotFound => "HTTP/1.1 404 Not Found",
            Self::MethodNotAllowed => "HTTP/1.1 405 Method Not Allowed",
            Self::TargetTooLong => "HTTP/1.1 414 URI Too Long",
            Self::RangeNotSatisfiable => "HTTP/1.1 416 Range Not Satisfiable",
            Self::HeadTooLarge => "HTTP/1.1 431 Request Header Fields Too Large",
            Self::Unavailable => "HTTP/1.1 503 Service Unavailable",
        }
    }
}

/// What a reply says about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) status: Status,
    /// The part of the file that it carries.
    pub(crate) bytes: Range<u64>,
    file_size: u64,
}

impl Head {
    /// `found` is the file's size, or why there is none.
    pub(crate) fn new(found: Result<u64, Status>, range: Option<request::Range>) -> Self {
        let file_size = found.unwrap_or(0);
        let asked = range.map(|range| match range {
            request::Range::Between(first, last) => first..last.saturating_add(1).min(file_size),
            request::Range::Last(length) => file_size.saturating_sub(length)..file_size,
        });
        let (status, bytes) = match (found, asked) {
            (Err(status), _) => (status, 0..0),
            (_, None) => (Status::Ok, 0..file_size),
            (_, Some(bytes)) if bytes.is_empty() => (Status::RangeNotSatisfiable, 0..0),
            (_, Some(bytes)) => (Status::PartialContent, bytes),
        };
        Self { status, bytes, file_size }
    }

    pub(crate) fn length(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// The header that its status calls for, if any.
    pub(crate) fn extra_header(&self) -> Option<(&'static str, String)> {
        let Self { bytes: Range { start, end }, file_size, .. } = self;
        match self.status {
            Status::PartialContent => {
                Some(("Content-Range", format!("bytes {start}-{}/{file_size}", end - 1)))
            }
            Status::RangeNotSatisfiable => Some(("Content-Range", format!("bytes */{file_size}"))),
            Status::MethodNotAllowed => Some(("Allow", "GET, HEAD".into())),
            _ => None,
        }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>, afterwards: Afterwards, date: &str) {
        let mut add =
            |parts: &[&str]| parts.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        let mut digits = itoa::Buffer::new();
        add(&[
            self.status.line(),
            "\r\nDate: ",
            date,
            "\r\nContent-Length: ",
            digits.format(self.length()),
        ]);
        if let Some((name, value)) = self.extra_header() {
            add(&["\r\n", name, ": ", &value]);
        }
        add(&[match afterwards {
            Afterwards::StayOpen => "\r\n\r\n",
            Afterwards::StayOpenAndSaySo => "\r\nConnection: keep-alive\r\n\r\n",
            Afterwards::Close => "\r\nConnection: close\r\n\r\n",
        }]);
    }
}
