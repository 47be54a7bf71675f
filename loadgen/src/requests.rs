//! The bytes of every request that a load can make, built once before the clock starts.

use std::collections::HashMap;
use std::io::Write;

use fileset::Catalog;
use http::{HeaderName, HeaderValue, Method};
use trial::{Error, Result};

use crate::Load;
use crate::destination::Url;
use crate::script::Ask;

/// For all requests together: a body is repeated for each file.
const MOST_BYTES: usize = 2 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Get,
    Head,
    /// Its reply is not the file, and it must never be sent twice.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    start: usize,
    end: usize,
    /// The file of the set that it names, and that file's size.
    pub(crate) file: Option<(u32, u64)>,
    pub(crate) kind: Kind,
}

pub(crate) struct Requests {
    bytes: Vec<u8>,
    all: Vec<Request>,
}

impl Requests {
    pub(crate) fn new(url: &Url, load: &Load, catalog: Option<&Catalog>) -> Result<Self> {
        let headers = header_block(url, &load.headers)?;
        let usual =
            load.method.as_deref().unwrap_or(if load.body.is_some() { "POST" } else { "GET" });
        check_method(usual)?;
        let query = url.uri.query().map_or(String::new(), |query| format!("?{query}"));
        let folder = url.uri.path().trim_end_matches('/');
        let files = catalog.iter().flat_map(|catalog| catalog.files().iter().zip(0..));
        let files =
            files.map(|(file, index)| (format!("{folder}/{}", file.path), (index, file.size)));

        let mut requests = Self { bytes: Vec::new(), all: Vec::new() };
        let mut add = |method: Option<&str>, target: &str, body: Option<&[u8]>, file| {
            let body = body.or(load.body.as_deref().filter(|_| method.is_none()));
            requests.add(method.unwrap_or(usual), target, &headers, body, file)
        };
        match load.playlist.as_ref().and_then(|playlist| playlist.calls()) {
            Some(calls) => {
                let files: HashMap<_, _> = files.collect();
                for call in calls {
                    let file = call.uri.split('?').next().and_then(|path| files.get(path).copied());
                    add(
                        call.method.as_deref(),
                        &call.uri,
                        call.body.as_deref().map(str::as_bytes),
                        file,
                    )?;
                }
            }
            None if catalog.is_none() => {
                add(None, &format!("{}{query}", url.uri.path()), None, None)?
            }
            None => {
                for (path, file) in files {
                    add(None, &(path + &query), None, Some(file))?;
                }
            }
        }
        Ok(requests)
    }

    fn add(
        &mut self,
        method: &str,
        target: &str,
        headers: &str,
        body: Option<&[u8]>,
        file: Option<(u32, u64)>,
    ) -> Result<()> {
        let start = self.bytes.len();
        write!(self.bytes, "{method} {target} HTTP/1.1\r\n{headers}")?;
        // Servers refuse these methods without a length, even with no body.
        let body = body.or(["POST", "PUT", "PATCH"].contains(&method).then_some(&[]));
        if let Some(body) = body {
            write!(self.bytes, "Content-Length: {}\r\n", body.len())?;
        }
        self.bytes.extend(b"\r\n");
        self.bytes.extend(body.unwrap_or_default());
        let kind = match (method, body) {
            ("GET", None) => Kind::Get,
            ("HEAD", _) => Kind::Head,
            _ => Kind::Other,
        };
        self.all.push(Request { start, end: self.bytes.len(), file, kind });
        if self.bytes.len() > MOST_BYTES {
            return Err(Error::input(
                "the requests would take over 2 GiB; use fewer files or a smaller body",
            ));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn get(&self, ask: Ask) -> &Request {
        &self.all[ask.request]
    }

    /// Without its range, if it has one.
    #[inline]
    pub(crate) fn bytes(&self, ask: Ask) -> &[u8] {
        let request = self.get(ask);
        &self.bytes[request.start..request.end]
    }

    pub(crate) fn write(&self, ask: Ask, out: &mut Vec<u8>) {
        out.extend_from_slice(self.bytes(ask));
        if let (Some((offset, length)), Kind::Get) = (ask.range, self.get(ask).kind) {
            out.truncate(out.len() - b"\r\n".len());
            // Writing to memory cannot fail.
            let _ = write!(out, "Range: bytes={offset}-{}\r\n\r\n", offset + length - 1);
        }
    }
}

pub(crate) fn check_method(method: &str) -> Result<()> {
    match Method::from_bytes(method.as_bytes()) {
        Ok(method) if method != Method::CONNECT => Ok(()),
        _ => {
            Err(Error::input(format!("{method:.40?} is not a method; write it like HEAD or POST")))
        }
    }
}

fn header_block(url: &Url, headers: &[String]) -> Result<String> {
    let mut block = String::new();
    let mut host = url.uri.authority().map_or("", |authority| authority.as_str());
    for header in headers {
        let well_formed = |&(name, value): &(&str, &str)| {
            HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok()
        };
        let (name, value) = header.split_once(':').filter(well_formed).ok_or_else(|| {
            Error::input(format!(
                "{header:?} is not a header; write it on one line as \"Name: value\""
            ))
        })?;
        if ["content-length", "transfer-encoding"].iter().any(|own| name.eq_ignore_ascii_case(own))
        {
            return Err(Error::input(format!(
                "{name} follows from the body; leave that header out"
            )));
        } else if name.eq_ignore_ascii_case("host") {
            host = value.trim();
        } else {
            block += &format!("{name}: {}\r\n", value.trim());
        }
    }
    Ok(format!("Host: {host}\r\n{block}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(url: &str, headers: &[&str]) -> Result<String> {
        let load = Load { headers: headers.iter().map(|&h| h.into()).collect(), ..Load::new(url) };
        let requests = Requests::new(&Url::parse(url)?, &load, None)?;
        Ok(String::from_utf8_lossy(requests.bytes(Ask::default())).into())
    }

    #[test]
    fn a_host_header_replaces_the_default() {
        assert_eq!(
            request("http://[::1]:81?q=1#top", &["A:b"]).unwrap(),
            "GET /?q=1 HTTP/1.1\r\nHost: [::1]:81\r\nA: b\r\n\r\n"
        );
        assert_eq!(
            request("http://a/x", &["host: b"]).unwrap(),
            "GET /x HTTP/1.1\r\nHost: b\r\n\r\n"
        );
    }

    #[test]
    fn what_would_change_the_request_is_refused() {
        for url in [
            "",
            "a:80",
            "https://a/",
            "http://a:99999/",
            "http://u:p@a/",
            "http://a/x y",
            "http://:1",
        ] {
            assert!(request(url, &[]).is_err(), "{url}");
        }
        for header in ["no colon", ": x", "A: b\r\nC: d", "A b: c", "content-length: 1"] {
            assert!(request("http://a/", &[header]).is_err(), "{header}");
        }
    }
}
