//! A table in either shape: a row for each sample, as `export` writes it, or a column for each metric.

use std::collections::HashMap;

use input::sheet::{Decimal, Sheet};
use trial::{Error, Result, Status, Understood};

use super::columns::{Columns, LABELS, Role, SERIES};
use super::dates::DateFormat;
use super::order::{ROWS, ROWS_REVERSED, Reading};
use super::row::{self, Cells, OF_TRIAL};
use super::samples::{Description, Place, Samples};
use super::{ImportOptions, direction};
use crate::csv::{HEADER, unguard};

const OF_SAMPLE: [&str; 4] = ["label", "benchmark", "metric", "value"];
const DECIMAL_REMEDY: &str = "pass --decimal point or --decimal comma";

/// Also gives what its columns say of the order.
pub(super) fn read(
    text: &str,
    options: &ImportOptions,
    samples: &mut Samples,
) -> Result<(Understood, Vec<Reading>)> {
    let (sheet, label) = header(text, options)?;
    let (names, is_wide) = (sheet.columns(), !sheet.has("metric"));
    // The word may as well be about traffic, as in `rx` and `tx`.
    let is_better = |cell: &str| cell.is_empty() || direction::parse(cell).is_some();
    let better = sheet.first_of(&["better", "direction"]).filter(|&name| {
        name == "better"
            || sheet.rows_in(text).flatten().all(|row| is_better(sheet.cell(&row, name)))
    });
    let [better, unit] = [better.unwrap_or("better"), sheet.first_of(&["units"]).unwrap_or("unit")];
    let own = match is_wide {
        true => OF_TRIAL.to_vec(),
        false => [&OF_TRIAL[..], &["metric", "value", "headline", better, unit]].concat(),
    };
    let (roles, rows) =
        Columns { sheet: &sheet, text, label: &label, own: &own, is_wide, options }.roles()?;
    let places_of = |role| Vec::from_iter((0..names.len()).filter(|&at| roles[at].0 == role));
    let (mut series, metrics) = (places_of(Role::Series), places_of(Role::Metric));
    // A benchmark's name must not depend on the order of the columns.
    series.sort_by_key(|&place| {
        (
            SERIES.split(' ').position(|known| known == names[place]).unwrap_or(usize::MAX),
            &names[place],
        )
    });
    if is_wide && metrics.is_empty() && rows > 0 {
        return Err(Error::input(
            "no column has numbers; it needs a column for each metric, or else the columns label,benchmark,metric,value",
        ));
    }
    let of_values = names.iter().position(|name| name == "value").filter(|_| !is_wide);
    let decimal = decimal(&sheet, text, options, &[&metrics, of_values.as_slice()].concat())?;
    let mut readings = readings(&sheet, &label, &roles, options)?;
    for row in sheet.rows_in(text) {
        let cells = Cells { sheet: &sheet, row: &row?, decimal };
        let place = cells.place(&label, &series)?;
        for reading in &mut readings {
            reading.see(place.label, sheet.cell(cells.row, reading.column()));
        }
        match is_wide {
            true => add_trial(&cells, &place, &metrics, samples)?,
            false => add_sample(&cells, &place, [better, unit], samples)?,
        }
    }
    samples.has_columns_of_metrics = is_wide;
    let series = Vec::from_iter(series.iter().map(|&place| &*names[place]));
    if let Some(column) =
        series.last().filter(|_| options.series.is_empty() && samples.shares_no_series())
    {
        return Err(Error::input(format!(
            "no two labels have the same {}, so none could be compared. If they are to be, pass --ignore-column for what differs with the label; if not, --series {column}",
            series.join(" and ")
        )));
    }
    let dates =
        readings.iter().find(|one| !matches!(one, Reading::Unreadable { .. })).map(Reading::column);
    let thing = |(name, (role, _)): (&String, &(Role, String))| match role {
        _ if *name == label => Some("label".into()),
        Role::Own if name == better => Some("better".into()),
        Role::Own if name == unit => Some("unit".into()),
        Role::Own | Role::Metric => Some(name.clone()),
        Role::Series => Some(match series.iter().position(|other| other == name) {
            Some(place @ 1..) => format!("series, part {}", place + 1),
            _ => "series".into(),
        }),
        Role::Date if Some(&**name) == dates => Some("date".into()),
        Role::Date | Role::Ignored => None,
    };
    let things = Vec::from_iter(names.iter().zip(&roles).map(thing));
    let used = things
        .iter()
        .zip(names)
        .filter_map(|(thing, name)| Some((thing.as_deref()?, Some(&**name))));
    let shape = if is_wide { "a column for each metric" } else { "a row for each sample" };
    let layout = sheet.layout(shape, rows, &Vec::from_iter(used));
    Ok((Understood::new(vec![layout], Vec::new()), readings))
}

/// The table's header, and the name of its column of labels.
fn header(text: &str, options: &ImportOptions) -> Result<(Sheet, String)> {
    let told = options.label_column.as_ref().map(|label| label.to_lowercase());
    let label = told.as_deref().unwrap_or(OF_SAMPLE[0]);
    let error = match Sheet::header(text, &[&[label], &OF_SAMPLE[1..]].concat()) {
        Ok(sheet) => return Ok((sheet, label.into())),
        Err(error) => error,
    };
    let labels = told.as_deref().map_or(Vec::from_iter(LABELS.split(' ')), |label| vec![label]);
    let with = |label: &str| Some((Sheet::header(text, &[label]).ok()?, label.to_owned()));
    // A row further down may hold such a name too, as a label.
    let found = (labels.into_iter().filter_map(with))
        .filter(|(sheet, _)| sheet.columns().len() > 1)
        .min_by_key(|(sheet, _)| sheet.header_line());
    found.filter(|(sheet, _)| sheet.has("value") || !sheet.has("metric")).ok_or_else(|| {
        Error::input(format!(
            "{error}. A table with a column for each metric needs instead a column of labels, called label, commit or version, or named with --label-column"
        ))
    })
}

fn decimal(
    sheet: &Sheet,
    text: &str,
    options: &ImportOptions,
    places: &[usize],
) -> Result<Decimal> {
    if let Some(decimal) = options.decimal {
        return Ok(decimal);
    }
    let mut marks = sheet.marks();
    for row in sheet.rows_in(text) {
        let row = row?;
        places.iter().try_for_each(|&place| marks.see(&row, row::split_unit(row.cell(place)).0))?;
    }
    marks.decimal(DECIMAL_REMEDY)
}

fn readings(
    sheet: &Sheet,
    label: &str,
    roles: &[(Role, String)],
    options: &ImportOptions,
) -> Result<Vec<Reading>> {
    let told = options.order_by.as_ref().map(|column| column.to_lowercase());
    match told.as_deref() {
        Some(ROWS | ROWS_REVERSED) => return Ok(Vec::new()),
        Some(column) if !sheet.has(column) => {
            return Err(Error::input(format!(
                "it has no column {column:?}; order it by one that it has, by {ROWS} or by {ROWS_REVERSED}"
            )));
        }
        None if sheet.columns() == HEADER => return Ok(vec![Reading::Rows]),
        _ => {}
    }
    let mut readings = Vec::new();
    for (name, (role, first)) in sheet.columns().iter().zip(roles) {
        let (column, formats) =
            (name.clone(), DateFormat::all_of(first, options.date_format.as_deref()));
        let is_date = *role == Role::Date || name == label && !formats.is_empty();
        if !told.as_ref().map_or(is_date, |told| told == name) {
            continue;
        }
        if formats.is_empty() {
            let is_number = first.parse::<f64>().is_ok();
            readings.push(match told.is_some() && (is_number || !first.contains(['/', ':'])) {
                true => Reading::Cells { column, first: HashMap::new() },
                false => Reading::Unreadable { column, cell: first.clone() },
            });
        }
        let dates =
            |format| Reading::Dates { column: name.clone(), format, earliest: HashMap::new() };
        readings.extend(formats.into_iter().map(dates));
    }
    Ok(readings)
}

fn add_trial(cells: &Cells, place: &Place, metrics: &[usize], samples: &mut Samples) -> Result<()> {
    let Cells { sheet, row, decimal } = *cells;
    let trial = samples.trial(place, "").map_err(|error| row.error(error))?;
    for &column in metrics {
        let (metric, cell) = (unguard(&sheet.columns()[column]), row.cell(column));
        let value = row::value(cell, decimal);
        if value.is_none() && !row::is_missing(cell) {
            return Err(row.error(format_args!(
                "the {metric} {cell:.60?} is not a number with a decimal {decimal}; mend it, or pass --ignore-column {metric}"
            )));
        }
        let description =
            Description { unit: value.and_then(|(_, unit)| unit), ..Description::default() };
        let value = value.map(|(value, _)| value);
        samples
            .add(row.line, trial, metric, description, value)
            .map_err(|error| row.error(error))?;
    }
    Ok(())
}

fn add_sample(
    cells: &Cells,
    place: &Place,
    [better, unit]: [&str; 2],
    samples: &mut Samples,
) -> Result<()> {
    let Cells { sheet, row, decimal } = *cells;
    let expected = format_args!("a number with a decimal {decimal}");
    let value = match row::is_missing(sheet.cell(row, "value")) {
        true => None,
        false => cells.optional("value", expected, |cell| row::value(cell, decimal))?,
    };
    let unit = cells.optional(unit, "text", |cell| Some(unguard(cell)))?;
    let description = Description {
        unit: value.and_then(|(_, unit)| unit).or(unit),
        better: cells.optional(better, "higher, lower or none", direction::parse)?,
        headline: cells.optional("headline", "yes or no", yes_or_no)?,
    };
    // A row may stand for a trial that has no figures.
    let is_bare = place.status != Status::Ok || !sheet.cell(row, "status").is_empty();
    let metric = match value {
        None if is_bare => unguard(sheet.cell(row, "metric")),
        _ => cells.text("metric")?,
    };
    let value = value.map(|(value, _)| value);
    let added = samples
        .trial(place, metric)
        .and_then(|trial| samples.add(row.line, trial, metric, description, value));
    added.map_err(|error| row.error(error))
}

fn yes_or_no(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "yes" | "y" | "true" | "1" => Some(true),
        "no" | "n" | "false" | "0" => Some(false),
        _ => None,
    }
}
