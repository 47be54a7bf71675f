//! Which requests are for a file, and which of them for the same one.

use serde::{Deserialize, Serialize};
use trial::units::Size;
use xxhash_rust::xxh3::xxh3_64;

use super::record::{Request, split};
use super::source::Event;

/// How a set's files were taken from a log. Its recipe keeps this, so that a replay takes the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Selection {
    pub(crate) format: Option<String>,
    pub(crate) keeps_query: bool,
    /// The share of the files that are kept, chosen by the hashes of their names.
    pub(crate) sample: Option<f64>,
    pub(crate) largest: Option<Size>,
    /// Format 1 named a file by its target as it was logged, and knew no hosts.
    #[serde(skip)]
    pub(crate) is_of_format_1: bool,
}

/// A request whose reply carried some or all of a file.
pub(super) struct Transfer {
    /// A hash of its name, which is never kept. The hash decides a sample, so it may not change.
    pub(super) file: u64,
    pub(super) sent_bytes: u64,
    /// The least that the file can have.
    pub(super) file_bytes: u64,
    pub(super) is_partial: bool,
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
                is_partial: false,
            },
        };
        match self.selection.sample {
            Some(share) if transfer.file as f64 > share * u64::MAX as f64 => {
                Err("for a file outside the sample")
            }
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
        let sent_bytes = request.sent_bytes().ok_or(
            "without the reply's size, which the server must be told to log (in IIS, as sc-bytes)",
        )?;
        let file_bytes = request.declared_bytes().unwrap_or(sent_bytes);
        Ok(Transfer {
            file: xxh3_64(self.name(request)),
            sent_bytes: sent_bytes.min(file_bytes),
            file_bytes,
            is_partial: request.status == b"206",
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
