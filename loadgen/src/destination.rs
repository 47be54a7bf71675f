//! Where requests go, and their bytes, built once before the clock starts.

use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use fileset::Catalog;
use http::{HeaderName, HeaderValue, Uri};
use trial::{Error, Result};

use crate::Load;

const ADDRESS_PROBE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Url {
    uri: Uri,
    host: String,
    port: u16,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let wrong = |why: &str| {
            Error::input(format!(
                "cannot use the URL {text:?}: {why}; write it like http://127.0.0.1:8080/index.html"
            ))
        };
        let uri: Uri = text.parse().map_err(|error| wrong(&format!("{error}")))?;
        let (Some("http"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(wrong("only plain http:// is supported"));
        };
        let port = match authority.as_str().strip_prefix(authority.host()) {
            Some("") => Some(80),
            Some(_) => authority.port_u16().filter(|&port| port > 0),
            None => return Err(wrong("pass credentials in an Authorization header")),
        };
        let port = port.ok_or_else(|| wrong("the port is not from 1 to 65535"))?;
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        if host.is_empty() {
            return Err(wrong("it has no host"));
        }
        Ok(Self { uri, host, port })
    }

    /// Of a name's several addresses, the first that accepts a connection: `localhost` is both
    /// ::1 and 127.0.0.1, and a server often listens on only one.
    pub(crate) fn resolve(&self) -> Result<SocketAddr> {
        let unknown = |why: &dyn std::fmt::Display| {
            Error::environment(format!("cannot resolve {:?}: {why}; check the URL", self.host))
        };
        let found = (self.host.as_str(), self.port).to_socket_addrs().map_err(|e| unknown(&e))?;
        let addresses: Vec<_> = found.collect();
        let accepts = |address: &&SocketAddr| {
            addresses.len() == 1
                || TcpStream::connect_timeout(address, ADDRESS_PROBE_TIMEOUT).is_ok()
        };
        let chosen = addresses.iter().find(accepts).or(addresses.first());
        chosen.copied().ok_or_else(|| unknown(&"it has no address"))
    }
}

/// The whole request for each file, back to back.
pub(crate) struct Requests {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Requests {
    pub(crate) fn new(url: &Url, load: &Load, catalog: Option<&Catalog>) -> Result<Self> {
        let headers = header_block(url, &load.headers)?;
        let query = url.uri.query().map_or(String::new(), |query| format!("?{query}"));
        let mut requests = Self { bytes: Vec::new(), starts: vec![0] };
        let mut add = |path: &str| {
            requests.bytes.extend(format!("GET {path}{query} HTTP/1.1\r\n{headers}\r\n").bytes());
            requests.starts.push(requests.bytes.len());
        };
        match catalog {
            None => add(url.uri.path()),
            Some(catalog) => {
                let folder = url.uri.path().trim_end_matches('/');
                catalog.files().iter().for_each(|file| add(&format!("{folder}/{}", file.path)));
            }
        }
        Ok(requests)
    }

    #[inline]
    pub(crate) fn get(&self, file: usize) -> &[u8] {
        &self.bytes[self.starts[file]..self.starts[file + 1]]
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
        if name.eq_ignore_ascii_case("host") {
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
        Ok(String::from_utf8_lossy(requests.get(0)).into())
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
        for header in ["no colon", ": x", "A: b\r\nC: d", "A b: c"] {
            assert!(request("http://a/", &[header]).is_err(), "{header}");
        }
    }
}
