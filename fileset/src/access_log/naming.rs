//! Which requests are for a file, and which of them for the same one.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::record::{Range, Request, split};
use super::source::{Event, NO_SIZE, OUTSIDE_SAMPLE};
use crate::recipe::Selection;

/// Behind these, a query is more likely to choose the reply than to sign or to date it.
const SCRIPTS: [&[u8]; 8] = [b"php", b"asp", b"aspx", b"ashx", b"jsp", b"cgi", b"pl", b"do"];

/// A request whose reply carried some or all of a file.
pub(super) struct Transfer {
    /// A hash of its name, which is never kept. The hash decides a sample, so it may not change.
    pub(super) file: u64,
    /// The same with its query, if that may make it another file.
    pub(super) variant: Option<u64>,
    /// Whether it has a variant, and no file's extension.
    pub(super) is_a_scripts: bool,
    pub(super) sent_bytes: u64,
    /// The least that the file can have.
    pub(super) file_bytes: u64,
    /// Whether that is the size that the server declared for the whole file.
    pub(super) is_declared: bool,
    pub(super) range: Option<Range>,
}

pub(super) struct Namer<'a> {
    selection: &'a Selection,
    name: Vec<u8>,
    /// HAProxy logs a host only for HTTP/2. The first is taken for that of the other requests too,
    /// or each file of a single site would count twice.
    haproxys_host: Option<Vec<u8>>,
}

impl<'a> Namer<'a> {
    pub(super) fn new(selection: &'a Selection) -> Self {
        Self { selection, name: Vec::new(), haproxys_host: None }
    }

    /// Fails with the reason why the event is skipped.
    pub(super) fn transfer(&mut self, event: &Event) -> Result<Transfer, &'static str> {
        let transfer = match event {
            Event::Request(request) => self.of_request(request)?,
            Event::Access(access) => Transfer {
                file: xxh3_64(&access.id),
                sent_bytes: access.bytes,
                file_bytes: access.bytes,
                variant: None,
                is_a_scripts: false,
                is_declared: true,
                range: None,
            },
        };
        match self.selection.sample {
            Some(share) if transfer.file as f64 > share * u64::MAX as f64 => Err(OUTSIDE_SAMPLE),
            _ => Ok(transfer),
        }
    }

    fn of_request(&mut self, request: &Request) -> Result<Transfer, &'static str> {
        match (request.method, request.status) {
            (b"GET", b"200" | b"206") => {}
            (b"GET", b"304") => return Err("not modified, so no file was sent"),
            (b"GET", _) => return Err("an error or a redirect"),
            _ => return Err("not a GET"),
        }
        let (sent, declared) = (request.sent_bytes().ok_or(NO_SIZE)?, request.declared_bytes());
        let (reply_bytes, range) =
            (declared.unwrap_or(sent), (request.status == b"206").then(|| request.range()));
        let Selection { keeps_query, drops_query, takes_lines_as_they_are, .. } = *self.selection;
        let reach = range.filter(|_| !takes_lines_as_they_are).and_then(|range| {
            range
                .total
                .or(range.end.map(|end| end + 1))
                .or(range.start.map(|start| start + reply_bytes))
        });
        let (file, (path, query)) = (xxh3_64(self.name(request)), request.path_and_query());
        let query = query.filter(|query| {
            !(query.is_empty() || keeps_query || drops_query || takes_lines_as_they_are)
        });
        let is_script = || {
            let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            memchr::memrchr(b'.', name).is_none_or(|dot| SCRIPTS.contains(&&name[dot + 1..]))
        };
        Ok(Transfer {
            file,
            variant: query.map(|query| xxh3_64_with_seed(query, file)),
            is_a_scripts: query.is_some() && is_script(),
            sent_bytes: sent.min(reply_bytes),
            file_bytes: reach.unwrap_or(reply_bytes),
            is_declared: range.map_or(declared, |range| range.total).is_some(),
            range,
        })
    }

    fn name<'r>(&'r mut self, request: &Request<'r>) -> &'r [u8] {
        if self.selection.is_of_format_1 {
            return split(request.target, b'?').map_or(request.target, |(path, _)| path);
        }
        let host = request.host();
        self.name.clear();
        self.name.extend(host.iter().map(u8::to_ascii_lowercase));
        if request.is_haproxys()
            && !host.is_empty()
            && *self.haproxys_host.get_or_insert_with(|| self.name.clone()) == self.name
        {
            self.name.clear();
        }
        let (path, query) = request.path_and_query();
        self.name.push(b' ');
        self.name.extend(path);
        if let Some(query @ [_, ..]) = query.filter(|_| self.selection.keeps_query) {
            self.name.push(b'?');
            self.name.extend(query);
        }
        &self.name
    }
}
