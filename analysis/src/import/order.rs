//! The order of a file's labels, which a history follows.

use std::collections::HashMap;
use std::sync::LazyLock;

use indexmap::IndexSet;
use jiff::Timestamp;
use regex_lite::Regex;
use trial::{Error, Result, version_order};

use super::ImportOptions;
use super::dates::DateFormat;

pub(super) const ROWS: &str = "rows";
pub(super) const ROWS_REVERSED: &str = "rows-reversed";
/// Fewer labels make no history.
const FEWEST_TO_ORDER: usize = 3;

static VERSION: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^([A-Za-z_ /-]*)\d+(\.\d+)+([-+~._]?[A-Za-z0-9]+)*\+?$").ok());

/// What some cells say of the order.
pub(super) enum Reading {
    /// Each label's earliest date in a column, in one format.
    Dates { column: String, format: DateFormat, earliest: HashMap<String, Timestamp> },
    /// Each label's first cell in the column that the user named.
    Cells { column: String, first: HashMap<String, String> },
    /// A column of dates that no format fits.
    Unreadable { column: String, cell: String },
    /// The file is coldserve's own, which is in order.
    Rows,
}

impl Reading {
    pub(super) fn column(&self) -> &str {
        match self {
            Self::Dates { column, .. }
            | Self::Cells { column, .. }
            | Self::Unreadable { column, .. } => column,
            Self::Rows => "",
        }
    }

    pub(super) fn see(&mut self, label: &str, cell: &str) {
        match self {
            Self::Dates { column, format, earliest } => match format.read(cell) {
                Some(date) => match earliest.get_mut(label) {
                    Some(earlier) => *earlier = date.min(*earlier),
                    None => drop(earliest.insert(label.into(), date)),
                },
                None => *self = Self::Unreadable { column: column.clone(), cell: cell.into() },
            },
            Self::Cells { first, .. } if !first.contains_key(label) => {
                first.insert(label.into(), cell.into());
            }
            _ => {}
        }
    }
}

pub(super) struct Order {
    /// From the oldest on: each label's place in the file, and the version or date that places it
    /// among those of other imports.
    pub(super) labels: Vec<(usize, Option<Box<str>>)>,
    by: String,
}

/// As the file first has them.
type Labels<'a> = IndexSet<&'a str>;

impl Order {
    pub(super) fn of(
        labels: &Labels,
        readings: Vec<Reading>,
        options: &ImportOptions,
    ) -> Result<Self> {
        let told = options.order_by.as_deref();
        let unplaced = |_: &str| None;
        if told == Some(ROWS_REVERSED) {
            return Ok(Self::new(
                labels,
                labels.iter().rev().copied(),
                "the rows, from the last",
                unplaced,
            ));
        }
        let in_rows =
            || Self::new(labels, labels.iter().copied(), "the rows, from the first", unplaced);
        let by_version = |key: &dyn Fn(&str) -> Option<String>| {
            let mut sorted = Vec::from_iter(labels.iter().copied());
            sorted.sort_by(|a, b| version_order(a, b));
            Self::new(labels, sorted, "the numbers in them", key)
        };
        match &readings[..] {
            _ if told == Some(ROWS) => return Ok(in_rows()),
            [Reading::Rows] => return Ok(in_rows()),
            [Reading::Cells { column, first }] => return Ok(Self::by_cells(labels, column, first)),
            [] if told.is_some() => {
                return Err(Error::input("it has no columns; order it by rows or rows-reversed"));
            }
            _ => {}
        }
        let are_dates = |label: &&str| !DateFormat::all_of(label, None).is_empty();
        if told.is_none() && are_versions(labels) && !labels.iter().all(are_dates) {
            return Ok(by_version(&|label| Some(label.into())));
        }
        match Self::by_dates(labels, &readings) {
            Ok(Some(order)) => Ok(order),
            Err(question) if labels.len() >= FEWEST_TO_ORDER => Err(question),
            _ if labels.len() >= FEWEST_TO_ORDER && labels.iter().all(|label| is_hash(label)) => {
                Err(Error::input(format!(
                    "its labels are commits, and no date tells their order. Is the first row the oldest? If so, pass --order-by {ROWS}, and otherwise --order-by {ROWS_REVERSED}"
                )))
            }
            _ if are_numbered(labels) => Ok(by_version(&unplaced)),
            _ => Ok(in_rows()),
        }
    }

    fn new<'a>(
        labels: &Labels,
        in_order: impl IntoIterator<Item = &'a str>,
        by: &str,
        key: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let place = |label| Some((labels.get_index_of(label)?, key(label).map(Into::into)));
        Self { labels: in_order.into_iter().filter_map(place).collect(), by: by.into() }
    }

    fn by_cells(labels: &Labels, column: &str, first: &HashMap<String, String>) -> Self {
        let number = |label: &str| first[label].parse::<f64>().ok();
        let mut sorted = Vec::from_iter(labels.iter().copied());
        match labels.iter().all(|label| number(label).is_some()) {
            true => {
                sorted.sort_by(|a, b| number(a).unwrap_or(0.0).total_cmp(&number(b).unwrap_or(0.0)))
            }
            false => sorted.sort_by(|a, b| version_order(&first[*a], &first[*b])),
        }
        Self::new(labels, sorted, &format!("`{column}`"), |_| None)
    }

    /// Every way to read the dates must give the same order.
    fn by_dates(labels: &Labels, readings: &[Reading]) -> Result<Option<Self>> {
        let sorted = |earliest: &HashMap<String, Timestamp>| {
            let mut sorted = Vec::from_iter(labels.iter().copied());
            // In a file that starts with its newest day, so do the rows of one day.
            if !sorted.is_sorted_by_key(|label| earliest[*label])
                && sorted.iter().rev().is_sorted_by_key(|label| earliest[*label])
            {
                sorted.reverse();
            }
            sorted.sort_by_key(|label| earliest[*label]);
            sorted
        };
        let read = Vec::from_iter(readings.iter().filter_map(|reading| match reading {
            Reading::Dates { column, earliest, .. } => Some((column, earliest, sorted(earliest))),
            _ => None,
        }));
        let Some((column, earliest, order)) = read.first() else {
            return match readings.first() {
                Some(Reading::Unreadable { column, cell }) => Err(Error::input(format!(
                    "the {column} {cell:.60?} is no date that fits the others. How are they written? Pass --date-format, like '%d/%m/%y'; or, if the first row is the oldest, --order-by {ROWS}"
                ))),
                _ => Ok(None),
            };
        };
        match read.iter().find(|(.., other)| other != order) {
            Some((other, ..)) if other == column => Err(Error::input(format!(
                "does the day or the month come first in `{column}`? Pass --date-format, like '%d/%m/%Y' or '%m/%d/%Y'"
            ))),
            Some((other, ..)) => Err(Error::input(format!(
                "`{column}` and `{other}` put the labels in different orders. Which is right? Pass --order-by with its name"
            ))),
            None => {
                let is_sure =
                    read.iter().all(|(other, dates, _)| other != column || dates == earliest);
                let key = |label: &str| is_sure.then(|| format!("{:.0}", earliest[label]));
                Ok(Some(Self::new(labels, order.clone(), &format!("the dates in `{column}`"), key)))
            }
        }
    }

    pub(super) fn note(&self) -> Option<String> {
        (self.labels.len() >= FEWEST_TO_ORDER)
            .then(|| format!("the labels are ordered by {}", self.by))
    }
}

/// Such as `v1.10` and `6.1.0-50-amd64`, with the same words in front.
fn are_versions(labels: &Labels) -> bool {
    start_alike(labels, |label| Some(VERSION.as_ref()?.captures(label)?.get(1)?.as_str()))
}

/// Such as `r9` and `r10`.
fn are_numbered(labels: &Labels) -> bool {
    start_alike(labels, |label| {
        Some(label.trim_end_matches(|c: char| c.is_ascii_digit())).filter(|&start| start != label)
    })
}

fn start_alike(labels: &Labels, start: fn(&str) -> Option<&str>) -> bool {
    let first = labels.first().and_then(|label| start(label));
    first.is_some() && labels.iter().all(|label| start(label) == first)
}

fn is_hash(label: &str) -> bool {
    label.len() >= 7 && label.bytes().all(|byte| byte.is_ascii_hexdigit())
}
