//! A request's head, in HTTP/1.1 or as HTTP/2's block of fields.

use std::io::{self, Write};

use http::{HeaderName, HeaderValue};
use trial::{Error, Result};

use crate::Load;
use crate::destination::Url;
use crate::sys::hpack::Encoder;

/// They are about one connection of HTTP/1.1, and a server must refuse them in HTTP/2.
const NOT_IN_HTTP2: [&str; 4] = ["connection", "keep-alive", "proxy-connection", "upgrade"];

/// What all heads of a load have.
pub(crate) struct Heads<'a> {
    scheme: &'a str,
    host: &'a str,
    /// Whether a header gave the host, which then holds for every request.
    is_host_fixed: bool,
    fields: Vec<(String, &'a str)>,
    /// For HTTP/2.
    encoder: Option<Encoder>,
}

impl<'a> Heads<'a> {
    pub(crate) fn new(url: &'a Url, load: &'a Load) -> Result<Self> {
        let mut heads = Self {
            scheme: url.uri.scheme_str().unwrap_or_default(),
            host: url.uri.authority().map_or("", |authority| authority.as_str()),
            is_host_fixed: false,
            fields: Vec::new(),
            encoder: load.http2.then(Encoder::new),
        };
        for header in &load.headers {
            let well_formed = |&(name, value): &(&str, &str)| {
                HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok()
            };
            let (name, value) = header.split_once(':').filter(well_formed).ok_or_else(|| {
                Error::input(format!(
                    "{header:?} is not a header; write it on one line as \"Name: value\""
                ))
            })?;
            let refuse = |why| Err(Error::input(format!("{name} {why}; leave that header out")));
            match name.to_lowercase() {
                own if own == "content-length" || own == "transfer-encoding" => {
                    return refuse("follows from the body");
                }
                host if host == "host" => (heads.host, heads.is_host_fixed) = (value.trim(), true),
                _ if !load.http2 => heads.fields.push((name.into(), value.trim())),
                name if NOT_IN_HTTP2.contains(&&*name) => return refuse("has no place in HTTP/2"),
                name => heads.fields.push((name, value.trim())),
            }
        }
        Ok(heads)
    }

    pub(crate) fn write(
        &mut self,
        method: &str,
        (host, target): (Option<&str>, &str),
        body_bytes: Option<usize>,
        output: &mut Vec<u8>,
    ) -> io::Result<()> {
        let host = host.filter(|_| !self.is_host_fixed).unwrap_or(self.host);
        let length = body_bytes.map(|bytes| bytes.to_string());
        let length_name = if self.encoder.is_some() { "content-length" } else { "Content-Length" };
        let fields = self.fields.iter().map(|(name, value)| (name.as_str(), *value));
        let mut fields = fields.chain(length.as_deref().map(|length| (length_name, length)));
        if let Some(encoder) = &mut self.encoder {
            let first = [
                (":method", method),
                (":scheme", self.scheme),
                (":authority", host),
                (":path", target),
            ];
            encoder.encode(&Vec::from_iter(first.into_iter().chain(fields)), output);
            return Ok(());
        }
        write!(output, "{method} {target} HTTP/1.1\r\nHost: {host}\r\n")?;
        fields.try_for_each(|(name, value)| write!(output, "{name}: {value}\r\n"))?;
        output.write_all(b"\r\n")
    }
}
