//! What a web server's access log says about its files, and about the order of requests.
//!
//! A format is a description: a `template`, a `table`'s header, or the keys of `json`. Each fills
//! the same `record`, by what `columns` says that its fields' names mean.

mod columns;
mod formats;
mod json;
mod naming;
mod notation;
mod oracle_general;
mod reader;
mod record;
mod source;
mod table;
mod template;
mod time;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};
use trial::{Error, Result, Understood};

pub(crate) use naming::Selection;
pub use source::Logs;

use crate::recipe::{self, MOST_FILES, Row, Shape};
use crate::{Random, Recipe, Url};
use naming::Namer;
use source::Event;

/// A replay holds 24 bytes for each while it is read, and 4 afterwards.
const MOST_VISITS: usize = 30_000_000;

/// How the lines of a log or a table fared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lines {
    /// Those skipped are among them, and empty ones are not.
    pub read: u64,
    /// By reason: how many, and the number of the first.
    pub skipped: BTreeMap<String, (u64, u64)>,
}

impl Lines {
    /// A sentence for each reason for which lines were skipped.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.skipped.iter().map(|(reason, (count, first))| {
            format!("skipped {count}, from line {first} on: {reason}")
        })
    }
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
    /// Those of the files that [`Recipe::keeping`] keeps, under the numbers that it gives them.
    pub fn keeping(&self, is_kept: &[bool]) -> Self {
        let mut numbers = 0..;
        let numbers =
            Vec::from_iter(is_kept.iter().map(|is_kept| is_kept.then(|| numbers.next())?));
        let mut kept = Self::default();
        for (place, &file) in self.files.iter().enumerate() {
            let Some(file) = numbers[file as usize] else { continue };
            kept.partial.extend(self.partial.get(&place).map(|&bytes| (kept.files.len(), bytes)));
            let second = self.seconds.partition_point(|&(_, first)| first <= place) - 1;
            kept.add(self.seconds[second].0, file);
        }
        let start = kept.seconds.first().map_or(0, |&(second, _)| second);
        kept.seconds.iter_mut().for_each(|(second, _)| *second -= start);
        kept
    }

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

/// What is kept of a log besides its files' sizes and popularity. Each takes much more memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Keep {
    Nothing,
    Visits,
    Urls,
}

#[derive(Debug, Default)]
pub struct AccessLog {
    /// One for each file, in the order of first appearance.
    pub(crate) rows: Vec<Row>,
    /// One for each row, if they are kept.
    pub(crate) urls: Vec<Url>,
    pub(crate) lines: Lines,
    pub(crate) understood: Understood,
    visits: Vec<Visit>,
}

impl AccessLog {
    /// Reads one file in a known format. `keeps_visits` is for [`Self::visits`].
    pub fn read(path: &Path, keeps_visits: bool) -> Result<Self> {
        let keep = if keeps_visits { Keep::Visits } else { Keep::Nothing };
        Self::select(&[path.into()], &Selection::default(), keep)
    }

    pub(crate) fn select(
        paths: &[std::path::PathBuf],
        selection: &Selection,
        keep: Keep,
    ) -> Result<Self> {
        let (mut log, mut namer) = (Self::default(), Namer::new(selection));
        let (mut rows_by_name, mut partial_bytes) = (HashMap::new(), HashMap::<u32, f64>::new());
        let logs = Logs::new(paths.into(), selection.format.clone());
        (log.lines, log.understood) = logs.walk("a file that was sent", |event: Event| {
            let transfer = namer.transfer(&event)?;
            let second = (keep == Keep::Visits).then(|| event.second());
            let index = *rows_by_name.entry(transfer.file).or_insert_with(|| {
                log.rows.push(Row { size: 0, count: 1, weight: 0.0 });
                if let (Keep::Urls, Event::Request(request)) = (keep, &event) {
                    log.urls.push(Url::of_request(request.host(), &request.uri()));
                }
                log.rows.len() as u32 - 1
            });
            // Transfers that were cut short log less, so the largest is the file's size.
            let row = &mut log.rows[index as usize];
            row.size = row.size.max(transfer.file_bytes);
            let partial =
                std::num::NonZeroU64::new(transfer.sent_bytes).filter(|_| transfer.is_partial);
            match partial {
                Some(bytes) => *partial_bytes.entry(index).or_default() += bytes.get() as f64,
                None => row.weight += 1.0,
            }
            // A line without a time counts in the set, and only cannot be replayed.
            if let Some(second) = second.transpose()? {
                log.visits.push(Visit { second, row: index, partial_bytes: partial });
            }
            Ok(is_within_limits(index, log.visits.len()))
        })?;
        for (index, bytes) in partial_bytes {
            let row = &mut log.rows[index as usize];
            row.weight += bytes / row.size as f64;
        }
        if log.rows.iter().all(|row| row.size == 0) {
            let doubt = "every size is zero; if another field has it, give the log's format";
            log.understood.notes.push(doubt.into());
        }
        if let Some(largest) = selection.largest {
            let places = recipe::drop_larger(&mut log.rows, largest, &mut log.understood)?;
            let urls = log.urls.into_iter().zip(&places);
            log.urls = urls.filter_map(|(url, place)| place.map(|_| url)).collect();
            let moved = |visit: Visit| Some(Visit { row: places[visit.row as usize]?, ..visit });
            log.visits = log.visits.into_iter().filter_map(moved).collect();
        }
        Ok(log)
    }

    /// The order and timing of the logs that `recipe` was made from, on its files.
    pub fn replay(logs: &Logs, recipe: &Recipe) -> Result<(Visits, Understood)> {
        let read = |selection: &Selection| {
            let mut log = Self::select(&logs.paths, selection, Keep::Visits)?;
            let mut understood = std::mem::take(&mut log.understood);
            understood.notes.extend(log.lines.notes());
            Ok((log.visits(recipe), understood))
        };
        let remembered = recipe.selection().cloned().unwrap_or_default();
        let format = logs.format.clone().or(remembered.format.clone());
        let may_be_old =
            format.is_none() && recipe.selection().is_none() && logs.can_be_read_again();
        let (visits, understood) = match read(&Selection { format, ..remembered })? {
            (Err(error), _) if may_be_old => {
                let format = Some(formats::OF_FORMAT_1.into());
                let old = Selection { format, is_of_format_1: true, ..Selection::default() };
                read(&old).map_err(|_: Error| error)?
            }
            outcome => outcome,
        };
        Ok((visits?, understood))
    }

    /// A log's own GETs and HEADs, whatever their status. `number` counts up from 0 for each new
    /// method and URI, and refuses one that cannot be sent. The visits' files are those numbers.
    pub fn requests(
        logs: &Logs,
        mut number: impl FnMut(&str, &[u8]) -> Option<u32>,
    ) -> Result<(Visits, Understood)> {
        let mut all = Vec::new();
        let (lines, mut understood) = logs.walk("a GET or a HEAD", |event: Event| {
            let Event::Request(request) = &event else {
                return Err("without a path, so a trace needs the file set that was made from it");
            };
            let method = ["GET", "HEAD"].into_iter().find(|one| one.as_bytes() == request.method);
            let (method, second) = (method.ok_or("neither a GET nor a HEAD")?, event.second()?);
            let number = number(method, &request.uri()).ok_or("not for a path")?;
            all.push((second, number));
            Ok(is_within_limits(number, all.len()))
        })?;
        all.sort_by_key(|&(second, _)| second);
        let mut visits = Visits::default();
        all.iter().for_each(|&(second, number)| visits.add(second.abs_diff(all[0].0), number));
        understood.notes.extend(lines.notes());
        Ok((visits, understood))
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
        if self.visits.is_empty() {
            return Err(Error::input("no request in the log has a time that can be read"));
        }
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
