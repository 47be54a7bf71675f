//! Walks a user's logs from end to end, and accounts for every line.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use trial::{Error, Layout, Result, Understood};

use super::MOST_VISITS;
use super::formats::{Format, ORACLE_GENERAL};
use super::oracle_general::{self, Access};
use super::reader::{Line, Reader};
use super::record::Request;
use crate::recipe::{Lines, MOST_FILES};

/// Eight times what Apache and nginx allow a request line.
const LONGEST_LINE: usize = 64 << 10;
const STANDARD_INPUT: &str = "-";
const UNREAD: &str = "not a log line";
const NO_REQUEST: &str = "not about a request";
const TOO_LONG: &str = "longer than 64 KiB";
const NO_TIME: &str = "without a time that can be read";
pub(super) const NO_SIZE: &str = "without the reply's size, which the server must be told to log (in IIS, as sc-bytes; in HAProxy, without logasap)";
pub(super) const OUTSIDE_SAMPLE: &str = "for a file outside the sample";
/// The share of the lines that may be lost. One may be in any case, as the last is while it is written.
const MOST_LOST: f64 = 0.03;
const GIVE_THE_FORMAT: &str =
    "If its format is not a usual one, give it with --log-format (`log_format` in an experiment).";

/// One server's logs, such as a rotated set.
#[derive(Clone, Debug, Default)]
pub struct Logs {
    /// `-` is standard input.
    pub paths: Vec<PathBuf>,
    /// nginx's `log_format`, Apache's `LogFormat`, names of fields, or `oracleGeneral`.
    pub format: Option<String>,
}

/// What one line, or one record of a trace, tells of.
pub(super) enum Event<'a> {
    Request(Request<'a>),
    Access(Access),
}

impl Event<'_> {
    /// Fails with the reason why the event is skipped.
    pub(super) fn time(&self) -> Result<Time, &'static str> {
        let whole = |second: i64| Time { millisecond: second.saturating_mul(1000), is_fine: false };
        match self {
            Self::Request(request) => {
                let fine =
                    request.millisecond().map(|millisecond| Time { millisecond, is_fine: true });
                fine.or_else(|| request.second().map(whole)).ok_or(NO_TIME)
            }
            Self::Access(access) => Ok(whole(access.second)),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Time {
    pub(super) millisecond: i64,
    /// Whether it tells more than the second.
    pub(super) is_fine: bool,
}

/// Tells why it skips an event, or else whether it has room for it.
pub(super) trait Take: FnMut(Event) -> Result<bool, &'static str> {}
impl<T: FnMut(Event) -> Result<bool, &'static str>> Take for T {}

struct Walk<T> {
    take: T,
    reader: Reader,
    read: u64,
    skipped: BTreeMap<&'static str, (u64, u64)>,
    trace_records: u64,
    /// The lines above the headers of tables.
    titles: u64,
    /// The first line that could not be read, as it is shown.
    unread: Option<String>,
}

impl Logs {
    pub fn new(paths: Vec<PathBuf>, format: Option<String>) -> Self {
        Self { paths, format }
    }

    pub(super) fn can_be_read_again(&self) -> bool {
        self.paths.iter().all(|path| path.is_file())
    }

    /// Gives each event to `take`. It fails if none tells of what is `sought`.
    pub(super) fn walk(&self, sought: &str, take: impl Take) -> Result<(Lines, Understood)> {
        let format = self.format.as_deref().map(Format::parse).transpose()?;
        let is_trace = |path: &Path| match self.format {
            Some(_) => false,
            None => path.file_name().is_some_and(oracle_general::is_name_of_trace),
        };
        let are_traces = matches!(format, Some(Format::OracleGeneral));
        let reader = match format {
            Some(Format::Own(template)) => Reader::new(Some(template), Default::default()),
            Some(Format::Known(chosen)) => Reader::new(None, chosen),
            _ => Reader::new(None, Default::default()),
        };
        let skipped = BTreeMap::new();
        let mut walk =
            Walk { take, reader, read: 0, skipped, trace_records: 0, titles: 0, unread: None };
        // Files are numbered as they first appear, so the order of the arguments must not count.
        let mut paths = self.paths.clone();
        paths.sort_by(|a, b| (a.file_name(), a).cmp(&(b.file_name(), b)));
        paths.dedup();
        for path in &paths {
            let walked = open(path).and_then(|bytes| match are_traces || is_trace(path) {
                true => walk.trace(bytes),
                false => walk.lines(path, bytes),
            });
            walked.map_err(|error| refuse(std::slice::from_ref(path), error))?;
        }
        walk.finish(&paths, sought)
    }
}

fn name(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

pub(super) fn refuse(paths: &[PathBuf], why: impl Display) -> Error {
    let first = paths.first().map_or("no log".into(), |path| name(path));
    let others = if paths.len() > 1 { " and the other logs" } else { "" };
    Error::input(format!("cannot use {first}{others}: {why}"))
}

fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    match path == Path::new(STANDARD_INPUT) {
        true => input::decompressed(io::stdin()),
        false => input::decompressed(std::fs::File::open(path)?),
    }
}

impl<T: Take> Walk<T> {
    fn lines(&mut self, path: &Path, bytes: impl Read) -> io::Result<()> {
        // Windows' shell writes UTF-16.
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let (mut text, mut line) = (BufReader::with_capacity(1 << 18, text), Vec::new());
        self.reader.begin_file();
        let (mut number, mut unread_at_start, mut is_at_start) = (0, 0, true);
        while next_line(&mut text, &mut line).map_err(|error| cut_short(number, &error))? {
            number += 1;
            if line.trim_ascii().is_empty() {
                continue;
            }
            let taken = match line.len() >= LONGEST_LINE {
                true => Err(TOO_LONG),
                false => match self.reader.read(line.trim_ascii_end(), number) {
                    Line::Blank => {
                        if self.reader.is_in_a_table() {
                            self.titles += std::mem::take(&mut unread_at_start);
                        }
                        continue;
                    }
                    Line::Request(request) => (self.take)(Event::Request(request)),
                    Line::NoRequest => Err(NO_REQUEST),
                    Line::Unread => Err(UNREAD),
                },
            };
            if let (None, Some((line, stop))) = (&self.unread, &self.reader.unread) {
                let place =
                    input::point_in_line(&trial::redact::log_line(line), stop.offset, &stop.why);
                self.unread = Some(format!("{}, line {number}, {place}", name(path)));
            }
            is_at_start &= taken == Err(UNREAD) && !self.reader.is_in_a_table();
            unread_at_start += u64::from(is_at_start);
            self.count(taken, number)?;
        }
        Ok(())
    }

    fn trace(&mut self, bytes: impl Read) -> io::Result<()> {
        let mut records = BufReader::with_capacity(1 << 18, bytes);
        for number in 1.. {
            let Some(access) = oracle_general::next(&mut records, number)? else { break };
            let taken = access.and_then(|access| (self.take)(Event::Access(access)));
            self.trace_records += 1;
            self.count(taken, number)?;
        }
        Ok(())
    }

    fn count(&mut self, taken: Result<bool, &'static str>, number: u64) -> io::Result<()> {
        self.read += 1;
        match taken {
            Ok(true) => {}
            Ok(false) => {
                return Err(io::Error::other(format!(
                    "line {number} is past the limit of {MOST_FILES} files, or of {MOST_VISITS} requests to replay; use a `sample` of the files, or part of the log"
                )));
            }
            Err(reason) => self.skipped.entry(reason).or_insert((0, number)).0 += 1,
        }
        Ok(())
    }

    fn finish(self, paths: &[PathBuf], sought: &str) -> Result<(Lines, Understood)> {
        let mut understood = self.reader.understood();
        if self.trace_records > 0 {
            let columns = [("file", "id"), ("size", "size"), ("time", "time")];
            let columns = columns.map(|(thing, column)| (thing.into(), column.into())).into();
            let ignored = vec!["next access".into()];
            understood.formats.push(Layout::new(
                ORACLE_GENERAL,
                self.trace_records,
                columns,
                ignored,
            ));
        }
        understood.notes.extend(self.unread.map(|place| format!("could not read {place}")));
        if self.skipped.values().map(|(count, _)| count).sum::<u64>() == self.read {
            let why = self.skipped.iter().max_by_key(|(_, (count, _))| *count);
            let Some((why, (_, line))) = why else { return Err(refuse(paths, "it is empty")) };
            let remedy = if [UNREAD, NO_REQUEST].contains(why) { GIVE_THE_FORMAT } else { "" };
            let message =
                format!("no line tells of {sought} (line {line} is {why})\n{understood}{remedy}");
            return Err(refuse(paths, message.trim_end()));
        }
        let count = |reasons: &[&str]| -> u64 {
            reasons
                .iter()
                .filter_map(|reason| self.skipped.get(reason))
                .map(|(count, _)| count)
                .sum()
        };
        let lost = count(&[UNREAD, TOO_LONG, NO_TIME, NO_SIZE]) - self.titles;
        let of_no_account = count(&[NO_REQUEST, OUTSIDE_SAMPLE]) + self.titles;
        let skipped = self.skipped.values().map(|(count, _)| count).sum::<u64>() - of_no_account;
        understood.left_out.lines = skipped as f64 / (self.read - count(&[NO_REQUEST])) as f64;
        let skipped = self.skipped.iter().map(|(&why, &count)| (why.into(), count)).collect();
        let lines = Lines { read: self.read, skipped };
        if lost > 1 && lost as f64 > MOST_LOST * self.read as f64 {
            let notes = String::from_iter(lines.notes().map(|note| format!("  {note}\n")));
            return Err(refuse(
                paths,
                format!(
                    "{lost} of its {} lines cannot be read, so the rest may not stand for it\n{notes}{understood}{GIVE_THE_FORMAT} If those lines are of something else, remove them.",
                    self.read
                ),
            ));
        }
        Ok((lines, understood))
    }
}

fn cut_short(lines: u64, error: &io::Error) -> io::Error {
    match (lines, error.raw_os_error()) {
        (0, Some(_)) => io::Error::other(error.to_string()),
        _ => io::Error::other(format!("it is damaged or cut short after line {lines} ({error})")),
    }
}

/// Reads up to a line's end of any kind, and keeps no more than the limit. Returns false at the end
/// of the text.
fn next_line(text: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    loop {
        let buffer = text.fill_buf()?;
        let end = memchr::memchr2(b'\n', b'\r', buffer);
        let length = end.unwrap_or(buffer.len());
        line.extend_from_slice(&buffer[..length.min(LONGEST_LINE - line.len())]);
        let Some(ending) = end.map(|end| buffer[end]) else {
            if length == 0 {
                return Ok(!line.is_empty());
            }
            text.consume(length);
            continue;
        };
        text.consume(length + 1);
        if ending == b'\r' && text.fill_buf()?.starts_with(b"\n") {
            text.consume(1);
        }
        return Ok(true);
    }
}
