//! A table with a row for each trial, and a column for each metric.

use trial::sheet::{Decimal, Sheet};
use trial::{Error, Result, Understood};

use super::row::{self, Cells, OF_TRIAL};
use super::samples::{Description, Samples};
use super::{DECIMAL_REMEDY, ImportOptions};
use crate::csv::unguard;

/// What the column of labels may be called, best first.
pub(super) const LABELS: [&str; 14] = [
    "label",
    "commit",
    "version",
    "kernel",
    "release",
    "revision",
    "rev",
    "sha",
    "tag",
    "build",
    "name",
    "date",
    "timestamp",
    "time",
];
const DATES: [&str; 3] = ["date", "timestamp", "time"];
/// These number the rows, and measure nothing.
const COUNTERS: [&str; 4] = ["id", "index", "iteration", "pid"];
/// What tools write where they have no figure.
const MISSING: [&str; 6] = ["", "-", "na", "n/a", "nan", "null"];

pub(super) struct Header {
    sheet: Sheet,
    label: String,
}

/// `None` if the table is not of this shape.
pub(super) fn header(text: &str, options: &ImportOptions) -> Option<Header> {
    let header = |label: &str| {
        let sheet = Sheet::header(text, &[label]).ok()?;
        Some(Header { sheet, label: label.into() })
    };
    let header = match &options.label_column {
        Some(label) => header(&label.to_lowercase())?,
        // A row further down may hold such a name too, as a label.
        None => (LABELS.into_iter().filter_map(header))
            .filter(|header| header.sheet.columns().len() > 1)
            .min_by_key(|header| header.sheet.header_line())?,
    };
    // With this column it was meant to have a row for each sample.
    Some(header).filter(|header| !header.sheet.has("metric"))
}

fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing))
}

/// Whether a `time` is a date of these decades, in seconds or their thousandths, and not a duration.
fn is_from_epoch(number: f64) -> bool {
    [1.0, 1e3, 1e6, 1e9].iter().any(|unit| (1e9..2e9).contains(&(number / unit)))
}

/// The numbers in a date, which put dates in order if the year comes first.
fn parts_of(date: &str) -> Option<Vec<u64>> {
    let parts = date.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok());
    Some(Vec::from_iter(parts)).filter(|parts| parts.first().is_some_and(|&year| year >= 1000))
}

/// The first pass over the rows.
struct Survey {
    /// The places of the columns that have numbers.
    metrics: Vec<usize>,
    decimal: Decimal,
    rows: usize,
    /// `None` where there are no dates that tell.
    is_newest_first: Option<bool>,
}

fn survey(
    Header { sheet, label }: &Header,
    text: &str,
    decimal: Option<Decimal>,
) -> Result<Survey> {
    let names = sheet.columns();
    let may_measure = |&place: &usize| {
        let name = names[place].as_str();
        let is_reserved = [&LABELS[..], &COUNTERS, &OF_TRIAL, &[""]].concat().contains(&name);
        name != label && (name == "time" || !is_reserved)
    };
    let candidates: Vec<usize> = (0..names.len()).filter(may_measure).collect();
    let (mut has_numbers, mut marks) = (vec![false; names.len()], sheet.marks());
    let (mut rows, mut numbers, mut dates) = (0, 0, None);
    let date_column = sheet.first_of(&DATES).unwrap_or_default();
    for row in sheet.rows_in(text) {
        let row = row?;
        for &place in &candidates {
            let cell = row.cell(place);
            let number =
                row::value(cell, Decimal::Point).or_else(|| row::value(cell, Decimal::Comma));
            if number.is_some_and(|(number, _)| names[place] != "time" || !is_from_epoch(number)) {
                has_numbers[place] = true;
                numbers += 1;
                if decimal.is_none() {
                    marks.see(&row, cell)?;
                }
            }
        }
        rows += 1;
        Samples::check_count(numbers.max(rows))?;
        let date = sheet.cell(&row, date_column).to_owned();
        dates = Some(dates.map_or((date.clone(), date.clone()), |(first, _)| (first, date)));
    }
    let are_dates = !names.iter().zip(&has_numbers).any(|(name, &has)| has && name == date_column);
    Ok(Survey {
        metrics: candidates.into_iter().filter(|&place| has_numbers[place]).collect(),
        decimal: decimal.map_or_else(|| marks.decimal(DECIMAL_REMEDY), Ok)?,
        rows,
        is_newest_first: (dates.filter(|_| are_dates))
            .and_then(|(first, last)| Some(parts_of(&first)? > parts_of(&last)?)),
    })
}

pub(super) fn read(
    header: &Header,
    text: &str,
    options: &ImportOptions,
    samples: &mut Samples,
) -> Result<Understood> {
    let Survey { metrics, decimal, rows, is_newest_first } = survey(header, text, options.decimal)?;
    let (Header { sheet, label }, names) = (header, header.sheet.columns());
    if metrics.is_empty() && rows > 0 {
        return Err(Error::input(
            "no column has numbers; it needs a column for each metric, or else the columns label,benchmark,metric,value",
        ));
    }
    for row in sheet.rows_in(text) {
        let row = row?;
        let trial = samples.trial(&row, &Cells { sheet, row: &row }.place(label)?, "")?;
        for &place in metrics.iter().filter(|&&place| !is_missing(row.cell(place))) {
            let (metric, cell) = (unguard(&names[place]), row.cell(place));
            let (value, unit) = row::value(cell, decimal).ok_or_else(|| {
                row.error(format_args!(
                    "the {metric} {cell:.60?} is not a number with a decimal {decimal}; mend it, or remove the column"
                ))
            })?;
            let description = Description { unit: unit.map(Into::into), ..Description::default() };
            samples.add(&row, trial, metric, description, Some(value))?;
        }
    }
    samples.is_newest_first = is_newest_first == Some(true);
    let used = metrics.iter().map(|&place| names[place].as_str()).chain(OF_TRIAL);
    let used = used.map(|name| (name, sheet.first_of(&[name])));
    let used = Vec::from_iter(used.chain([("label", Some(label.as_str()))]));
    let order = match is_newest_first {
        Some(true) => Some("the newest row is the first, so the order is reversed".into()),
        Some(false) => None,
        None => Some(
            "no dates with the year first tell the order, so the first row counts as the oldest"
                .into(),
        ),
    };
    Ok(Understood::new(
        vec![sheet.layout("a column for each metric", rows, &used)],
        Vec::from_iter(order),
    ))
}
