//! The bytes of every request that a load can make, built once before the clock starts.

use std::collections::HashMap;
use std::io::Write;

use fileset::Catalog;
use trial::{Error, Result};

use crate::destination::Url;
use crate::heads::Heads;
use crate::playlist::{Call, check_method};
use crate::script::Ask;
use crate::{Load, Playlist};

/// For all requests together: a body is repeated for each file.
const MOST_BYTES: usize = 2 << 30;
const WITH_BODY: [&str; 3] = ["POST", "PUT", "PATCH"];
const NO_FILE: u32 = u32::MAX;
/// In HPACK: a literal with the name of entry 50, `range`, and a place for its value's length.
const RANGE_FIELD: [u8; 3] = [15, 50 - 15, 0];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Get,
    Head,
    /// Its reply is not the file, and it must never be sent twice.
    Other,
}

/// A request as it is kept. A set may have millions.
#[derive(Clone, Copy, Debug)]
struct Stored {
    /// Where its head, its body and the next request begin.
    start: u32,
    body: u32,
    end: u32,
    file: u32,
    kind: Kind,
    row: Option<u8>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    /// The file of the set that it names, and that file's size.
    pub(crate) file: Option<(u32, u64)>,
    pub(crate) kind: Kind,
    /// Its row of the results by URL.
    pub(crate) row: Option<u8>,
}

pub(crate) struct Requests {
    bytes: Vec<u8>,
    /// What follows the bytes of each request, where all end alike.
    tail: Vec<u8>,
    all: Vec<Stored>,
    catalog: Option<Catalog>,
}

impl Requests {
    pub(crate) fn new(url: &Url, load: &Load, catalog: Option<&Catalog>) -> Result<Self> {
        let mut heads = Heads::new(url, load)?;
        let usual =
            load.method.as_deref().unwrap_or(if load.body.is_some() { "POST" } else { "GET" });
        check_method(usual)?;
        let query = url.uri.query().map_or(String::new(), |query| format!("?{query}"));
        let folder = url.uri.path().trim_end_matches('/');
        let files = catalog.iter().flat_map(|catalog| {
            let path = move |file| (format!("{folder}/{}", catalog.target(file)), file as u32);
            (0..catalog.sizes().len()).map(path)
        });
        let calls = load.playlist.as_ref().and_then(|playlist| playlist.calls());

        let (bytes, tail, all) = Default::default();
        let mut requests = Self { bytes, tail, all, catalog: catalog.cloned() };
        let urls = catalog.and_then(|catalog| catalog.recipe().urls());
        let end_alike = urls.is_none() && load.body.is_none() && !load.http2;
        if calls.is_none() && catalog.is_some() && end_alike {
            requests.add(usual, (None, &query), &mut heads, None, NO_FILE)?;
            requests.tail = std::mem::take(&mut requests.bytes).split_off(usual.len() + 1);
            requests.all.clear();
        }
        let is_list_of_urls = load.playlist.as_ref().is_some_and(Playlist::is_unordered);
        let mut add = |method: Option<&str>, target: &str, body: Option<&[u8]>, file: u32| {
            // A list of URLs has no bodies of its own.
            let takes_it =
                method.is_none_or(|method| is_list_of_urls && WITH_BODY.contains(&method));
            let body = body.or(load.body.as_deref().filter(|_| takes_it));
            let host = urls.and_then(|urls| urls.get(file as usize)?.host());
            requests.add(method.unwrap_or(usual), (host, target), &mut heads, body, file)
        };
        match calls {
            Some(calls) => {
                fn path(call: &Call) -> &str {
                    call.uri.split('?').next().unwrap_or_default()
                }
                let mut named: HashMap<_, _> =
                    calls.iter().map(|call| (path(call), NO_FILE)).collect();
                for (path, file) in files {
                    if let Some(named) = named.get_mut(path.as_str()) {
                        *named = file;
                    }
                }
                for call in calls {
                    let body = call.body.as_deref().map(str::as_bytes);
                    add(call.method.as_deref(), &call.uri, body, named[path(call)])?;
                }
            }
            None if catalog.is_none() => {
                add(None, &format!("{}{query}", url.uri.path()), None, NO_FILE)?
            }
            None => {
                for (path, file) in files {
                    add(None, &(path + &query), None, file)?;
                }
            }
        }
        let rows = load.playlist.iter().flat_map(Playlist::rows);
        requests.all.iter_mut().zip(rows).for_each(|(request, row)| request.row = Some(row));
        Ok(requests)
    }

    fn add(
        &mut self,
        method: &str,
        host_and_target: (Option<&str>, &str),
        heads: &mut Heads,
        body: Option<&[u8]>,
        file: u32,
    ) -> Result<()> {
        let start = self.bytes.len();
        // Servers refuse these methods without a length, even with no body.
        let body = body.or(WITH_BODY.contains(&method).then_some(&[]));
        heads.write(method, host_and_target, body.map(<[u8]>::len), &mut self.bytes)?;
        self.bytes.truncate(self.bytes.len() - self.tail.len());
        let body_start = self.bytes.len();
        self.bytes.extend(body.unwrap_or_default());
        let kind = match (method, body) {
            ("GET", None) => Kind::Get,
            ("HEAD", _) => Kind::Head,
            _ => Kind::Other,
        };
        let [start, body, end] = [start, body_start, self.bytes.len()].map(|place| place as u32);
        self.all.push(Stored { start, body, end, file, kind, row: None });
        if self.bytes.len() > MOST_BYTES {
            return Err(Error::input(
                "the requests would take over 2 GiB; use fewer files or a smaller body",
            ));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn get(&self, ask: Ask) -> Request {
        let Stored { file, kind, row, .. } = self.all[ask.request];
        let size = self.catalog.as_ref().and_then(|catalog| catalog.sizes().get(file as usize));
        Request { file: size.map(|&size| (file, size)), kind, row }
    }

    /// Without its range, and without the common tail.
    #[inline]
    fn own_bytes(&self, ask: Ask) -> &[u8] {
        let request = &self.all[ask.request];
        &self.bytes[request.start as usize..request.end as usize]
    }

    /// All its bytes, unless [`Self::write`] must put them together.
    #[inline]
    pub(crate) fn whole(&self, ask: Ask) -> Option<&[u8]> {
        (self.tail.is_empty() && ask.range.is_none()).then(|| self.own_bytes(ask))
    }

    /// Without its range.
    pub(crate) fn length(&self, ask: Ask) -> usize {
        self.own_bytes(ask).len() + self.tail.len()
    }

    /// How many rows the results by URL have.
    pub(crate) fn rows(&self) -> usize {
        self.all
            .iter()
            .filter_map(|request| request.row)
            .max()
            .map_or(0, |last| usize::from(last) + 1)
    }

    /// Its block of fields, which is put together in `room` if it has a range, and its body.
    #[inline]
    pub(crate) fn for_http2<'s: 'r, 'r>(
        &'s self,
        ask: Ask,
        room: &'r mut Vec<u8>,
    ) -> (&'r [u8], &'s [u8]) {
        let request = &self.all[ask.request];
        let (block, body) = self.own_bytes(ask).split_at((request.body - request.start) as usize);
        let (Some((offset, length)), Kind::Get) = (ask.range, request.kind) else {
            return (block, body);
        };
        block.clone_into(room);
        room.extend(RANGE_FIELD);
        let start = room.len();
        // Writing to memory cannot fail.
        let _ = write!(room, "bytes={offset}-{}", offset + length - 1);
        room[start - 1] = (room.len() - start) as u8;
        (room, body)
    }

    /// Adds it to `out`, in HTTP/1.1.
    pub(crate) fn write(&self, ask: Ask, out: &mut Vec<u8>) {
        out.extend_from_slice(self.own_bytes(ask));
        out.extend_from_slice(&self.tail);
        if let (Some((offset, length)), Kind::Get) = (ask.range, self.all[ask.request].kind) {
            out.truncate(out.len() - b"\r\n".len());
            // Writing to memory cannot fail.
            let _ = write!(out, "Range: bytes={offset}-{}\r\n\r\n", offset + length - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(url: &str, headers: &[&str]) -> Result<String> {
        let load = Load { headers: headers.iter().map(|&h| h.into()).collect(), ..Load::new(url) };
        let requests = Requests::new(&Url::parse(url)?, &load, None)?;
        Ok(String::from_utf8_lossy(requests.own_bytes(Ask::default())).into())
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
            "ftp://a/",
            "http://a:99999/",
            "http://u:p@a/",
            "http://a:pw@a/",
            "https://a:1@a:2/",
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
