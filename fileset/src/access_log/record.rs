//! One line's fields, whatever its format, and the request that they tell of.

use strum::EnumCount;

use super::columns::{CHOSEN, Form, Meaning, Role};
use super::time;

/// Where the reading of a line stopped.
#[derive(Debug)]
pub(super) struct Stop {
    pub(super) offset: usize,
    pub(super) why: String,
}

/// It is used again for each line, so that reading allocates nothing.
#[derive(Default)]
pub(super) struct Record {
    cells: [Vec<u8>; Role::COUNT],
    ranks: [Option<u8>; Role::COUNT],
    forms: [Form; Role::COUNT],
    /// A whole number that stands right after the size, in a format that ends there.
    pub(super) number_after: Option<u64>,
    /// Stands for whoever asked, if the reply was a range.
    pub(super) client: u64,
    /// The time, if the format has had to parse it already.
    pub(super) second: Option<i64>,
    pub(super) is_haproxys: bool,
}

pub(super) struct Request<'a> {
    record: &'a Record,
    pub(super) method: &'a [u8],
    /// The path or the URL, as the log escapes it.
    pub(super) target: &'a [u8],
    pub(super) status: &'a [u8],
}

#[derive(Clone, Copy)]
pub(super) struct Range {
    pub(super) start: Option<u64>,
    /// Its last byte.
    pub(super) end: Option<u64>,
    /// The size of its file.
    pub(super) total: Option<u64>,
    pub(super) client: u64,
}

/// Whether `value` can be what the role says.
pub(super) fn suits(role: Role, value: &[u8]) -> bool {
    match role {
        // Proxies log the others when there was no reply.
        Role::Status => {
            matches!(value, [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] | b"" | b"-" | b"-1" | b"0")
        }
        // With `option logasap`, HAProxy logs the bytes so far, after a plus.
        Role::Size | Role::Length | Role::Total => {
            bytes(value.strip_prefix(b"+").unwrap_or(value)).is_some()
        }
        _ => true,
    }
}

pub(super) fn bytes(value: &[u8]) -> Option<u64> {
    match value {
        b"" | b"-" => Some(0),
        digits => whole_number(digits).filter(|&bytes| bytes <= crate::recipe::LARGEST_SET.0),
    }
}

pub(super) fn whole_number(digits: &[u8]) -> Option<u64> {
    let add =
        |sum: u64, &byte| sum.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into());
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}

pub(super) fn split(bytes: &[u8], mark: u8) -> Option<(&[u8], &[u8])> {
    let place = memchr::memchr(mark, bytes)?;
    Some((&bytes[..place], &bytes[place + 1..]))
}

fn begins_with_a_host(target: &[u8]) -> bool {
    split(target, b'/').is_some_and(|(first, _)| {
        first == b"localhost" || memchr::memchr2(b'.', b':', first).is_some()
    })
}

impl Record {
    pub(super) fn clear(&mut self) {
        self.ranks = Default::default();
        (self.second, self.number_after) = (None, None);
        self.is_haproxys = false;
    }

    pub(super) fn set(&mut self, Meaning { role, rank, form }: Meaning, value: &[u8]) {
        // An empty field gives way to any other with its role.
        let rank = if matches!(value, b"" | b"-") { u8::MAX } else { rank };
        if self.ranks[role as usize].is_none_or(|held| rank < held) {
            (self.ranks[role as usize], self.forms[role as usize]) = (Some(rank), form);
            value.clone_into(&mut self.cells[role as usize]);
        }
    }

    pub(super) fn cell(&self, role: Role) -> Option<&[u8]> {
        self.ranks[role as usize].map(|_| &self.cells[role as usize][..])
    }

    fn filled(&self, role: Role) -> Option<&[u8]> {
        self.cell(role).filter(|value| !matches!(*value, b"" | b"-"))
    }

    pub(super) fn has_target(&self) -> bool {
        self.cell(Role::Request).or(self.cell(Role::Path)).is_some()
    }

    /// `None` if what stands for the request line is not one.
    pub(super) fn request(&self) -> Option<Request<'_>> {
        let line = self.filled(Role::Request).and_then(|line| split(line, b' '));
        let (method, path) = (self.cell(Role::Method), self.filled(Role::Path));
        // Logstash calls the path the request, and has the log's own file as the path.
        let bare =
            self.filled(Role::Request).filter(|bare| method.is_some() && bare.starts_with(b"/"));
        let path_is_chosen = self.ranks[Role::Path as usize] == Some(CHOSEN);
        let (method, target) = match (line, path) {
            (Some((method, _)), Some(path)) if path_is_chosen => (method, path),
            // The version is missing in HTTP/0.9, and some servers log spaces in a path as they came.
            (Some((method, rest)), _) => {
                let version = rest.windows(6).rposition(|bytes| bytes == b" HTTP/");
                (method, &rest[..version.unwrap_or(rest.len())])
            }
            (None, Some(path)) if path_is_chosen => (method.unwrap_or(b"GET"), path),
            (None, path) => (method.unwrap_or(b"GET"), bare.or(path)?),
        };
        let status = self.cell(Role::Status).unwrap_or(b"200");
        Some(Request { record: self, method, target, status })
    }
}

impl<'a> Request<'a> {
    /// The time in milliseconds, if the field's name states a unit so fine.
    pub(super) fn millisecond(&self) -> Option<i64> {
        let Form::PerSecond(count) = self.record.forms[Role::Time as usize] else { return None };
        Some(time::count(self.record.filled(Role::Time)?)? / i64::from(count / 1000))
    }

    pub(super) fn second(&self) -> Option<i64> {
        let [date, time] = [Role::Date, Role::Time].map(|role| self.record.filled(role));
        self.record.second.or_else(|| match (date, time) {
            (Some(date), Some(time)) if time.get(2) == Some(&b':') => {
                time::second(&[date, b" ", time].concat())
            }
            // A short number beside a whole date is how long the request took.
            (Some(date), Some(time)) if time.len() < time::SHORTEST => {
                time::second(date).or_else(|| time::second(time))
            }
            _ => time.and_then(time::second).or_else(|| time::second(date?)),
        })
    }

    pub(super) fn is_haproxys(&self) -> bool {
        self.record.is_haproxys
    }

    pub(super) fn sent_bytes(&self) -> Option<u64> {
        self.record.cell(Role::Size).and_then(bytes).or(self.declared_bytes())
    }

    pub(super) fn declared_bytes(&self) -> Option<u64> {
        self.number(Role::Total).or(self.number(Role::Length))
    }

    fn number(&self, role: Role) -> Option<u64> {
        self.record.filled(role).and_then(bytes)
    }

    /// What the line says of a reply that was a range.
    pub(super) fn range(&self) -> Range {
        let number = |digits: &[u8]| {
            bytes(digits).filter(|_| digits.first().is_some_and(u8::is_ascii_digit))
        };
        // `bytes 0-99/1000` in a reply, and `bytes=0-99` in a request.
        let header =
            self.record.filled(Role::Range).and_then(|header| header.strip_prefix(b"bytes"));
        let (mark, header) = header.and_then(<[u8]>::split_first).unwrap_or((&0, b""));
        let (span, total) = split(header, b'/').unwrap_or((header, b""));
        let (first, last) = split(span, b'-').filter(|_| !span.contains(&b',')).unwrap_or_default();
        Range {
            start: self.number(Role::Start).or(number(first)),
            // A request may ask for more than there is.
            end: self.number(Role::End).or(number(last).filter(|_| *mark != b'=')),
            total: self.number(Role::Total).or(number(total)),
            client: self.record.client,
        }
    }

    pub(super) fn number_after(&self) -> Option<u64> {
        self.record.number_after
    }

    /// The host, if it is in a field that only its name or its place marks as that.
    pub(super) fn presumed_host(&self) -> Option<&'a [u8]> {
        let is_presumed = self.record.ranks[Role::Host as usize] != Some(CHOSEN)
            && self.parts_of_target().0.is_none();
        self.record.filled(Role::Host).filter(|_| is_presumed)
    }

    /// The host in the target, if that is a whole URL, and then the path with any query.
    pub(super) fn parts_of_target(&self) -> (Option<&'a [u8]>, &'a [u8]) {
        let rest = match split(self.target, b':') {
            _ if self.target.starts_with(b"/") => return (None, self.target),
            Some((_, [b'/', b'/', rest @ ..])) => rest,
            // A field, unlike a request line, may have a host without a scheme.
            _ if self.is_from_a_field() && begins_with_a_host(self.target) => self.target,
            _ => return (None, self.target),
        };
        let (host, path) = rest.split_at(memchr::memchr2(b'/', b'?', rest).unwrap_or(rest.len()));
        (Some(host), if path.is_empty() { b"/" } else { path })
    }

    fn is_from_a_field(&self) -> bool {
        self.record.cell(Role::Path) == Some(self.target)
    }

    /// Empty if the log has none.
    pub(super) fn host(&self) -> &'a [u8] {
        let host = self.parts_of_target().0.or(self.record.filled(Role::Host)).unwrap_or_default();
        // One site serves the same files with TLS and without.
        host.strip_suffix(b":80").or(host.strip_suffix(b":443")).unwrap_or(host)
    }

    /// The path, and its query without the question mark.
    pub(super) fn path_and_query(&self) -> (&'a [u8], Option<&'a [u8]>) {
        let (_, path) = self.parts_of_target();
        let own_field = self.record.filled(Role::Query);
        split(path, b'?').map_or(
            (path, own_field.map(|query| query.strip_prefix(b"?").unwrap_or(query))),
            |(path, query)| (path, Some(query)),
        )
    }

    /// The path and query, with what the log escaped and what it should have in percent-encoding.
    pub(super) fn uri(&self) -> Vec<u8> {
        let (path, query) = self.path_and_query();
        let logged = query.map_or(path.into(), |query| [path, b"?", query].concat());
        let is_relative = self.is_from_a_field() && !path.starts_with(b"/");
        let (mut uri, mut rest) = (Vec::from_iter(is_relative.then_some(b'/')), &logged[..]);
        let is_escaped_twice = self.record.forms[Role::Path as usize] == Form::EscapedTwice;
        loop {
            let (text, after): (&[u8], _) = match rest {
                [] => return uri,
                [b'%', b'2', b'5', after @ ..] if is_escaped_twice => (b"%", after),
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
