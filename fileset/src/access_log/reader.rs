//! Gives each line to the format that fits it.

use std::net::{IpAddr, SocketAddr};

use trial::Understood;
use xxhash_rust::xxh3::xxh3_64;

use super::columns::{Chosen, Columns, Form, Meaning, Role};
use super::formats::{self, COMBINED, HAPROXY};
use super::json::Json;
use super::record::{Record, Request, Stop, split};
use super::table::Table;
use super::template::{Attempt, Template};

/// A table's header may have titles above it. Looking for one further down would slow the reading
/// of a file that is no log.
const MOST_LINES_ABOVE_HEADER: u64 = 100;
/// A server that restarts writes its header again, but seldom with other columns.
const MOST_TABLES: usize = 32;

pub(super) struct Reader {
    templates: Vec<Template>,
    json: Json,
    tables: Vec<Table>,
    /// The one whose header came last in this file.
    table: Option<usize>,
    chosen: Chosen,
    is_users_own: bool,
    record: Record,
    attempt: Attempt,
    /// The first line that could not be read, without its wrapper, and where reading stopped.
    pub(super) unread: Option<(Vec<u8>, Stop)>,
}

pub(super) enum Line<'a> {
    Request(Request<'a>),
    /// A header, a directive of W3C's, or a row of empty cells.
    Blank,
    /// JSON that tells of something else, such as the server's start.
    NoRequest,
    Unread,
}

enum Parsed {
    Fields,
    Blank,
    Unread,
}

impl Reader {
    pub(super) fn new(own: Option<Template>, chosen: Chosen) -> Self {
        Self {
            is_users_own: own.is_some(),
            templates: own.map_or_else(|| formats::known().collect(), |own| vec![own]),
            json: Json::new(chosen.clone()),
            tables: Vec::new(),
            table: None,
            chosen,
            record: Record::default(),
            attempt: Attempt::default(),
            unread: None,
        }
    }

    /// `number` counts from 1 in each file.
    pub(super) fn read(&mut self, line: &[u8], number: u64) -> Line<'_> {
        let parsed = self.parse(line, number <= MOST_LINES_ABOVE_HEADER, true);
        let status = self.record.cell(Role::Status).unwrap_or_default();
        let is_refused = status.starts_with(b"4");
        if status == b"206" {
            self.record.client = client(line);
        }
        match parsed {
            Parsed::Blank => Line::Blank,
            Parsed::Unread => Line::Unread,
            Parsed::Fields if !self.record.has_target() => Line::NoRequest,
            // A server also logs what it could not take for a request.
            Parsed::Fields if is_refused && self.record.request().is_none() => Line::NoRequest,
            Parsed::Fields => self.record.request().map(Line::Request).unwrap_or_else(|| {
                self.unread.get_or_insert_with(|| {
                    let request = self.record.cell(Role::Request).unwrap_or_default();
                    let quoted = memchr::memmem::find(line, &[b"\"", request].concat());
                    let why = "expected a method and a path".into();
                    (line.into(), Stop { offset: quoted.map_or(0, |quote| quote + 1), why })
                });
                Line::Unread
            }),
        }
    }

    pub(super) fn is_in_a_table(&self) -> bool {
        self.table.is_some()
    }

    pub(super) fn begin_file(&mut self) {
        self.table = None;
    }

    fn parse(&mut self, line: &[u8], may_be_header: bool, may_wrap: bool) -> Parsed {
        self.record.clear();
        if is_directive(line) && !self.is_users_own {
            self.begin_table(line);
            return Parsed::Blank;
        }
        if let Some(table) = self.table.map(|place| &mut self.tables[place]) {
            return match table.read(line, &mut self.record) {
                _ if line == table.header => Parsed::Blank,
                Ok(false) => Parsed::Blank,
                Ok(true) => {
                    table.columns.lines += 1;
                    Parsed::Fields
                }
                Err(stop) => self.fail(line, Some(stop)),
            };
        }
        let is_object = line.starts_with(b"{");
        if is_object && !self.is_users_own || !self.read_by_template(line) {
            // A prefix, such as syslog's, may come before an object.
            let start = if is_object { Some(0) } else { memchr::memmem::find(line, b"{\"") };
            match start.map(|start| self.json.read(line, start, &mut self.record)) {
                Some(Ok(())) => {
                    self.json.columns.lines += 1;
                    // Caddy's console has the time before the object.
                    if let Some((time, _)) = split(&line[..start.unwrap_or(0)], b'\t') {
                        let last =
                            Meaning { role: Role::Time, rank: u8::MAX - 1, form: Form::Usual };
                        self.record.set(last, time);
                    }
                }
                Some(Err(stop)) => return self.fail(line, Some(stop)),
                None if may_be_header && !self.is_users_own && self.begin_table(line) => {
                    return Parsed::Blank;
                }
                None => return self.fail(line, None),
            }
        }
        match self.record.cell(Role::Line) {
            Some(inner) if may_wrap && self.record.request().is_none() => {
                let inner = inner.trim_ascii().to_vec();
                self.parse(&inner, false, false)
            }
            _ => Parsed::Fields,
        }
    }

    fn read_by_template(&mut self, line: &[u8]) -> bool {
        let fits = |one: &&mut Template| one.read(line, &mut self.record, &mut self.attempt);
        let Some(template) = self.templates.iter_mut().find(fits) else { return false };
        template.columns.lines += 1;
        self.record.is_haproxys = template.name == HAPROXY;
        true
    }

    /// Returns true if the line is a header.
    fn begin_table(&mut self, line: &[u8]) -> bool {
        let known = self.tables.iter().position(|table| table.header == line);
        let place = known.or_else(|| {
            let table = Table::after(line, &self.chosen)?;
            self.tables.truncate(MOST_TABLES - 1);
            self.tables.push(table);
            Some(self.tables.len() - 1)
        });
        self.table = place.or(self.table);
        place.is_some()
    }

    /// Without a `stop`, it is that of the template that got furthest, or else of one in use.
    fn fail(&mut self, line: &[u8], stop: Option<Stop>) -> Parsed {
        if self.unread.is_none() {
            let stops = self.templates.iter().map(|template| {
                template.read(line, &mut self.record, &mut self.attempt);
                let stop = template.stop(&self.attempt);
                ((template.columns.lines > 0, stop.offset, template.name == COMBINED), stop)
            });
            let nearest = stops.max_by_key(|(nearness, _)| *nearness);
            self.unread = stop.or(nearest.map(|(_, stop)| stop)).map(|stop| (line.into(), stop));
        }
        Parsed::Unread
    }

    pub(super) fn understood(&self) -> Understood {
        let json = self.json.leaves();
        let templates = self.templates.iter().map(|one| (one.name, &one.columns));
        let tables = self.tables.iter().map(|one| (one.name, &one.columns));
        let all = [("JSON", &json)].into_iter().chain(templates).chain(tables);
        let met: Vec<(&str, &Columns)> = all.filter(|(_, columns)| columns.lines > 0).collect();
        let mut notes = Vec::new();
        for caveat in met.iter().flat_map(|(_, columns)| columns.caveats()) {
            if !notes.contains(&caveat) {
                notes.push(caveat);
            }
        }
        for (role, name) in &self.chosen.0 {
            if !name.is_empty() && !met.iter().any(|(_, columns)| columns.has(*role)) {
                notes.push(format!(
                    "no line has `{name}`, which the log format names as the {role}"
                ));
            }
        }
        Understood::new(met.iter().map(|(name, columns)| columns.layout(name)).collect(), notes)
    }
}

/// Whether the line is like `#Version: 1.0`.
fn is_directive(line: &[u8]) -> bool {
    let Some(rest) = line.strip_prefix(b"#") else { return false };
    let is_in_name = |byte: &&u8| byte.is_ascii_alphabetic() || **byte == b'-';
    rest.get(rest.iter().take_while(is_in_name).count()) == Some(&b':')
}

/// Few formats name the client's field, so its first two addresses stand for it. One may be the server's.
fn client(line: &[u8]) -> u64 {
    let words =
        line.split(|byte| b" \t,;|\"".contains(byte)).filter_map(|word| str::from_utf8(word).ok());
    let address = |word: &str| {
        word.parse::<IpAddr>().ok().or_else(|| Some(word.parse::<SocketAddr>().ok()?.ip()))
    };
    xxh3_64(format!("{:?}", Vec::from_iter(words.filter_map(address).take(2))).as_bytes())
}
