//! What a web server's access log says about its files, and about the order of requests.

mod line;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use trial::{Error, Result};

use crate::recipe::{self, MOST_FILES, Row, Shape};
use crate::{Random, Recipe};

/// Eight times what Apache and nginx allow a request line.
const LONGEST_LINE: u64 = 64 << 10;
/// A replay holds 24 bytes for each while it is read, and 4 afterwards.
const MOST_VISITS: usize = 30_000_000;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// How the lines of a log or a table fared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lines {
    /// Those skipped are among them, and empty ones are not.
    pub read: u64,
    /// By reason: how many, and the number of the first.
    pub skipped: BTreeMap<String, (u64, u64)>,
}

/// A log's requests in the order of their times, as files of a set that was made from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Visits {
    pub files: Vec<u32>,
    /// The bytes of those that got only part of their file, by place in `files`.
    pub partial: BTreeMap<usize, u64>,
    /// Each second that has requests, counted from the first, and the place of its first request.
    pub seconds: Vec<(u64, usize)>,
}

impl Visits {
    fn add(&mut self, second: u64, file: u32) {
        if self.seconds.last().is_none_or(|&(last, _)| last < second) {
            self.seconds.push((second, self.files.len()));
        }
        self.files.push(file);
    }
}

#[derive(Clone, Copy, Debug)]
struct Visit {
    second: i64,
    row: u32,
    partial_bytes: Option<std::num::NonZeroU64>,
}

#[derive(Debug, Default)]
pub struct AccessLog {
    /// One for each path, in the order of first appearance.
    pub(crate) rows: Vec<Row>,
    pub(crate) lines: Lines,
    visits: Vec<Visit>,
}

impl AccessLog {
    /// The file may be gzipped. `keeps_visits` is for [`Self::visits`].
    pub fn read(path: &Path, keeps_visits: bool) -> Result<Self> {
        let mut log = Self::default();
        let (mut rows_by_path, mut partial_bytes) = (HashMap::new(), HashMap::<u32, f64>::new());
        log.lines = read_lines(path, "a file that was sent", |line| {
            let entry = line::parse(line)?;
            let index = *rows_by_path.entry(entry.file).or_insert_with(|| {
                log.rows.push(Row { size: 0, count: 1, weight: 0.0 });
                log.rows.len() as u32 - 1
            });
            // Transfers that were cut short log less, so the largest is the file's size.
            let row = &mut log.rows[index as usize];
            row.size = row.size.max(entry.bytes);
            let partial = std::num::NonZeroU64::new(entry.bytes).filter(|_| entry.is_partial);
            match partial {
                Some(bytes) => *partial_bytes.entry(index).or_default() += bytes.get() as f64,
                None => row.weight += 1.0,
            }
            log.visits.extend(keeps_visits.then_some(Visit {
                second: entry.second,
                row: index,
                partial_bytes: partial,
            }));
            Ok(is_within_limits(index, log.visits.len()))
        })?;
        for (index, bytes) in partial_bytes {
            let row = &mut log.rows[index as usize];
            row.weight += bytes / row.size as f64;
        }
        Ok(log)
    }

    /// A log's own GETs and HEADs, whatever their status. `number` counts up from 0 for each new
    /// method and URI, and refuses one that cannot be sent. The visits' files are those numbers.
    pub fn requests(
        path: &Path,
        mut number: impl FnMut(&str, &[u8]) -> Option<u32>,
    ) -> Result<(Visits, Lines)> {
        let mut all = Vec::new();
        let lines = read_lines(path, "a GET or a HEAD", |line| {
            let request = line::request(line)?;
            let method = ["GET", "HEAD"].into_iter().find(|one| one.as_bytes() == request.method);
            let number = number(method.ok_or("neither a GET nor a HEAD")?, &request.uri());
            let number = number.ok_or("not for a path")?;
            all.push((request.second, number));
            Ok(is_within_limits(number, all.len()))
        })?;
        all.sort_by_key(|&(second, _)| second);
        let mut visits = Visits::default();
        all.iter().for_each(|&(second, number)| visits.add(second.abs_diff(all[0].0), number));
        Ok((visits, lines))
    }

    /// Fails unless `recipe` was made from this log.
    pub fn visits(mut self, recipe: &Recipe) -> Result<Visits> {
        let foreign = || {
            Error::input(
                "the file set was not made from this log; make one with `fileset create --from-log`",
            )
        };
        let Shape::Listed { rows, scaled_to, .. } = &recipe.shape else { return Err(foreign()) };
        let heirs = scaled_to.map(|total| recipe::scale(&mut self.rows, total)).transpose()?;
        if self.rows != **rows {
            return Err(foreign());
        }
        let first_files =
            rows.iter().scan(0, |next, row| Some(std::mem::replace(next, *next + row.count)));
        let first_files: Vec<u64> = first_files.collect();
        // A server logs a request when it ends, with the time when it began.
        self.visits.sort_by_key(|visit| visit.second);
        let mut visits = Visits::default();
        for (place, visit) in self.visits.iter().enumerate() {
            let index =
                heirs.as_ref().map_or(visit.row as usize, |heirs| heirs[visit.row as usize]);
            let copy = Random::new(recipe.seed).bits(place as u64) % rows[index].count;
            visits.add(
                visit.second.abs_diff(self.visits[0].second),
                (first_files[index] + copy) as u32,
            );
            let partial = visit.partial_bytes.filter(|bytes| bytes.get() < rows[index].size);
            visits.partial.extend(partial.map(|bytes| (place, bytes.get())));
        }
        Ok(visits)
    }
}

fn is_within_limits(file: u32, visits: usize) -> bool {
    u64::from(file) < MOST_FILES && visits <= MOST_VISITS
}

/// Gives each line to `take`, which tells why it skips one, or else whether it has room for it. It
/// fails if no line tells of what is `sought`.
fn read_lines(
    path: &Path,
    sought: &str,
    mut take: impl FnMut(&[u8]) -> Result<bool, &'static str>,
) -> Result<Lines> {
    let refuse =
        |why: &dyn std::fmt::Display| Error::input(format!("cannot use {}: {why}", path.display()));
    let mut text = open(path).map_err(|error| refuse(&error))?;
    let (mut read, mut line, mut skipped) = (0, Vec::new(), BTreeMap::new());
    for number in 1.. {
        line.clear();
        let length = (&mut text).take(LONGEST_LINE).read_until(b'\n', &mut line);
        let taken = match length.map_err(|error| refuse(&error))? {
            0 => break,
            length if length as u64 == LONGEST_LINE && !line.ends_with(b"\n") => {
                text.skip_until(b'\n').map_err(|error| refuse(&error))?;
                Err("longer than 64 KiB")
            }
            _ if line.trim_ascii().is_empty() => continue,
            _ => take(&line),
        };
        read += 1;
        match taken {
            Ok(true) => {}
            Ok(false) => {
                return Err(refuse(&format_args!(
                    "line {number} is past the limit of {MOST_FILES} files, or of {MOST_VISITS} requests to replay; use part of the log"
                )));
            }
            Err(reason) => skipped.entry(reason).or_insert((0, number)).0 += 1,
        }
    }
    if skipped.values().map(|(count, _)| count).sum::<u64>() == read {
        let why = skipped.iter().max_by_key(|(_, (count, _))| *count);
        let why =
            why.map_or("it is empty".into(), |(why, (_, line))| format!("line {line} is {why}"));
        return Err(refuse(&format_args!(
            "no line tells of {sought} ({why}); give a log in the Common or Combined format"
        )));
    }
    Ok(Lines {
        read,
        skipped: skipped.into_iter().map(|(why, count)| (why.into(), count)).collect(),
    })
}

/// Undoes gzip, and the UTF-16 that Windows' shell writes. Other bytes pass as they are.
fn open(path: &Path) -> io::Result<impl BufRead> {
    let mut file = BufReader::new(std::fs::File::open(path)?);
    let bytes: Box<dyn Read> = match file.fill_buf()?.starts_with(&GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(BufReader::with_capacity(1 << 20, text))
}
