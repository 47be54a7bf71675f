//! What a web server's access log says about its files, and about the order of requests.
//!
//! A format is a description: a `template`, a `table`'s header, or the keys of `json`. Each fills
//! the same `record`, by what `columns` says that its fields' names mean.

mod columns;
mod formats;
mod intake;
mod json;
mod naming;
mod notation;
mod oracle_general;
mod plausibility;
mod reader;
mod record;
mod source;
mod table;
mod tally;
mod template;
mod time;
mod viewers;

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use trial::{Error, Result, Understood};

pub use source::Logs;

use crate::recipe::{self, Lines, MOST_FILES, Row, Selection, Shape};
use crate::{Fetch, Random, Recipe, Url};
use intake::Intake;
use naming::Namer;
use plausibility::Signs;
use source::{Event, Time};

/// A replay holds 32 bytes for each while it is read, and 4 afterwards.
const MOST_VISITS: usize = 30_000_000;

/// A log's requests in the order of their times, as files of a set that was made from it.
///
/// Its JSON is part of an experiment's identity, so the keys may not change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Visits {
    pub files: Vec<u32>,
    /// The start and the length of each range, by place in `files`.
    pub partial: BTreeMap<usize, (u64, u64)>,
    /// Each tick that has requests, counted from the first, and the place of its first request.
    #[serde(rename = "seconds")]
    pub ticks: Vec<(u64, usize)>,
    /// Whether a tick is a millisecond, and not a second.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_fine: bool,
}

impl Visits {
    /// The requests in a second, on average.
    pub fn rate(&self) -> Option<f64> {
        let per_tick = self.files.len() as f64 / (self.ticks.last()?.0 + 1) as f64;
        Some(if self.is_fine { 1000.0 * per_tick } else { per_tick })
    }

    fn tick(&self, millisecond: i64, first: i64) -> u64 {
        millisecond.abs_diff(first) / if self.is_fine { 1 } else { 1000 }
    }

    /// Those of the files that [`Recipe::keeping`] keeps, under the numbers that it gives them.
    pub fn keeping(&self, is_kept: &[bool]) -> Self {
        let numbers = recipe::new_numbers(is_kept);
        let mut kept = Self { is_fine: self.is_fine, ..Self::default() };
        for (place, &file) in self.files.iter().enumerate() {
            let Some(file) = numbers[file as usize] else { continue };
            kept.partial.extend(self.partial.get(&place).map(|&range| (kept.files.len(), range)));
            let tick = self.ticks.partition_point(|&(_, first)| first <= place) - 1;
            kept.add(self.ticks[tick].0, file);
        }
        let start = kept.ticks.first().map_or(0, |&(tick, _)| tick);
        kept.ticks.iter_mut().for_each(|(tick, _)| *tick -= start);
        kept
    }

    fn add(&mut self, tick: u64, file: u32) {
        if self.ticks.last().is_none_or(|&(last, _)| last < tick) {
            self.ticks.push((tick, self.files.len()));
        }
        self.files.push(file);
    }
}

#[derive(Clone, Copy, Debug)]
struct Visit {
    millisecond: i64,
    row: u32,
    range: Option<(u64, NonZeroU64)>,
}

impl Visit {
    /// Its start and its length in a file of that size, unless it is for all of it.
    fn range_in(&self, size: u64) -> Option<(u64, u64)> {
        let (start, bytes) = self.range.filter(|(_, bytes)| bytes.get() < size)?;
        Some((start.min(size - bytes.get()), bytes.get()))
    }
}

/// What is kept of a log besides its files' sizes and popularity. Each takes much more memory.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Keep {
    pub(crate) visits: bool,
    /// Whether a visit without a time stays where its line is. Otherwise it is skipped.
    pub(crate) timeless: bool,
    pub(crate) urls: bool,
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
    has_whole_seconds: bool,
}

impl AccessLog {
    pub(crate) fn select(paths: &[PathBuf], selection: &Selection, keep: Keep) -> Result<Self> {
        let (mut log, mut namer) = (Self::default(), Namer::new(selection));
        let (mut intake, mut signs, mut urls) = (Intake::default(), Signs::default(), Vec::new());
        let logs = Logs::new(paths.into(), selection.format.clone());
        let is_told = selection.format.as_ref().is_some_and(|format| format.contains(['$', '%']));
        let mut last = Time { millisecond: 0, is_fine: false };
        (log.lines, log.understood) = logs.walk("a file that was sent", |event: Event| {
            let transfer = namer.transfer(&event)?;
            let in_its_place = keep.timeless.then_some(Time { is_fine: false, ..last });
            let time = keep.visits.then(|| event.time().or_else(|why| in_its_place.ok_or(why)));
            let sent_bytes = transfer.sent_bytes;
            intake.add(transfer, time.map(|time| time.ok().map(|time| time.millisecond)));
            if let Event::Request(request) = &event {
                if !is_told && !selection.takes_lines_as_they_are {
                    signs.see(request, sent_bytes);
                }
                if keep.urls && urls.len() < intake.settle().entries() {
                    let url = Url::of_request(request.host(), &request.uri());
                    urls.resize(intake.tally.entries(), url);
                }
            }
            // A line without a time counts in the set, and only cannot be replayed.
            if let Some(time) = time {
                last = time?;
                log.has_whole_seconds |= !last.is_fine;
            }
            Ok(is_within_limits(intake.tally.entries(), intake.visits.len()))
        })?;
        let tally;
        (tally, log.visits) = intake.finish();
        signs.question().map_or(Ok(()), |question| Err(source::refuse(paths, question)))?;
        let files = tally.into_files(!selection.takes_lines_as_they_are);
        if let (split @ 1.., into) = files.split {
            if selection.sample.is_some() {
                let question = "replies differ in size by query, so a sample must know what a file is; pass --keep-query or --drop-query";
                return Err(source::refuse(paths, question));
            }
            log.understood.notes.push(format!(
                "paths whose replies differ in size by query: {split}, which make {into} files; --drop-query would make one of each"
            ));
        }
        if files.estimated > 0 {
            log.understood.notes.push(format!(
                "files that were sent only in ranges, which the log does not place: {}. Each size is an estimate: the most bytes of it \
                 that one client got. Log Content-Range for the real ones",
                files.estimated
            ));
        }
        log.urls =
            files.entry_of.iter().filter_map(|&entry| urls.get(entry as usize).cloned()).collect();
        for Visit { row, range, .. } in &mut log.visits {
            *row = files.row_of[*row as usize];
            // A viewer who has had the whole file begins it again.
            range.iter_mut().for_each(|(start, _)| *start %= files.rows[*row as usize].size.max(1));
        }
        log.rows = files.rows;
        if log.rows.iter().all(|row| row.size == 0) {
            let why = "every size is zero; if another field has it, give the log's format";
            return Err(source::refuse(paths, why));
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
            let mut log =
                Self::select(&logs.paths, selection, Keep { visits: true, ..Keep::default() })?;
            let mut understood = std::mem::take(&mut log.understood);
            understood.notes.extend(log.lines.notes());
            Ok((log.visits(recipe)?, understood))
        };
        let remembered = recipe.selection().cloned().unwrap_or_default();
        let selection =
            Selection { format: logs.format.clone().or(remembered.format.clone()), ..remembered };
        let plainer = Selection { takes_lines_as_they_are: true, ..selection.clone() };
        let first = (selection == Selection::default()).then(|| Selection {
            format: Some(formats::OF_FORMAT_1.into()),
            is_of_format_1: true,
            ..plainer.clone()
        });
        read(&selection).or_else(|error: Error| {
            let older = [plainer].into_iter().chain(first).filter(|_| logs.can_be_read_again());
            older.into_iter().find_map(|selection| read(&selection).ok()).ok_or(error)
        })
    }

    /// A log's own GETs and HEADs, whatever their status. `number` counts up from 0 for each new
    /// method and URI, and refuses one that cannot be sent. The visits' files are those numbers.
    pub fn requests(
        logs: &Logs,
        mut number: impl FnMut(&str, &[u8]) -> Option<u32>,
    ) -> Result<(Visits, Understood)> {
        let (mut all, mut visits) = (Vec::new(), Visits { is_fine: true, ..Visits::default() });
        let (lines, mut understood) = logs.walk("a GET or a HEAD", |event: Event| {
            let Event::Request(request) = &event else {
                return Err("without a path, so a trace needs the file set that was made from it");
            };
            let method = ["GET", "HEAD"].into_iter().find(|one| one.as_bytes() == request.method);
            let (method, time) = (method.ok_or("neither a GET nor a HEAD")?, event.time()?);
            let number = number(method, &request.uri()).ok_or("not for a path")?;
            all.push((time.millisecond, number));
            visits.is_fine &= time.is_fine;
            Ok(is_within_limits(number as usize + 1, all.len()))
        })?;
        all.sort_by_key(|&(time, _)| time);
        all.iter().for_each(|&(time, number)| visits.add(visits.tick(time, all[0].0), number));
        understood.notes.extend(lines.notes());
        Ok((visits, understood))
    }

    /// Fails unless `recipe` was made from this log.
    fn visits(mut self, recipe: &Recipe) -> Result<Visits> {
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
        self.sort_visits()?;
        let mut visits = Visits { is_fine: !self.has_whole_seconds, ..Visits::default() };
        for (place, visit) in self.visits.iter().enumerate() {
            let index =
                heirs.as_ref().map_or(visit.row as usize, |heirs| heirs[visit.row as usize]);
            let copy = Random::new(recipe.seed).bits(place as u64) % rows[index].count;
            visits.add(
                visits.tick(visit.millisecond, self.visits[0].millisecond),
                (first_files[index] + copy) as u32,
            );
            // Scaling may have given it a smaller file.
            visits.partial.extend(visit.range_in(rows[index].size).map(|range| (place, range)));
        }
        Ok(visits)
    }

    /// The requests in a second, if it has times.
    pub(crate) fn rate(&self) -> Option<f64> {
        let times = || self.visits.iter().map(|visit| visit.millisecond).filter(|&time| time != 0);
        let span_ms = times().max()? - times().min()?;
        (span_ms > 0).then(|| 1000.0 * self.visits.len() as f64 / span_ms as f64)
    }

    /// Takes its requests out, in the order of their times.
    pub(crate) fn take_fetches(&mut self) -> Result<Vec<Fetch>> {
        self.sort_visits()?;
        let fetch = |visit: Visit| {
            let size = self.rows[visit.row as usize].size;
            let (offset, length) = visit.range_in(size).unwrap_or((0, size));
            Fetch { file: visit.row, offset, length }
        };
        Ok(std::mem::take(&mut self.visits).into_iter().map(fetch).collect())
    }

    /// A server logs a request when it ends, with the time when it began.
    fn sort_visits(&mut self) -> Result<()> {
        if self.visits.is_empty() {
            return Err(Error::input("no request in the log has a time that can be read"));
        }
        self.visits.sort_by_key(|visit| visit.millisecond);
        Ok(())
    }
}

fn is_within_limits(files: usize, visits: usize) -> bool {
    files as u64 <= MOST_FILES && visits <= MOST_VISITS
}
