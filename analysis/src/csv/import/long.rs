//! A table with a row for each sample, as `export` writes it.

use trial::sheet::{Decimal, Sheet};
use trial::{Result, Status, Understood};

use super::row::{self, Cells, OF_TRIAL};
use super::samples::{Description, Samples};
use super::{DECIMAL_REMEDY, ImportOptions, direction};
use crate::csv::unguard;

pub(super) const REQUIRED: [&str; 4] = ["label", "benchmark", "metric", "value"];

pub(super) fn read(
    sheet: &Sheet,
    text: &str,
    options: &ImportOptions,
    samples: &mut Samples,
) -> Result<Understood> {
    let (mut marks, mut rows) = (sheet.marks(), 0);
    // The word may as well be about traffic, as in `rx` and `tx`.
    let mut direction_is_better = true;
    for row in sheet.rows_in(text) {
        let row = row?;
        rows += 1;
        let cell = sheet.cell(&row, "direction");
        direction_is_better &= cell.is_empty() || direction::parse(cell).is_some();
        Samples::check_count(rows)?;
        if options.decimal.is_none() {
            marks.see(&row, sheet.cell(&row, "value"))?;
        }
    }
    let decimal = options.decimal.map_or_else(|| marks.decimal(DECIMAL_REMEDY), Ok)?;
    let (better, unit) = (
        sheet
            .first_of(&["better", "direction"])
            .filter(|&name| name == "better" || direction_is_better),
        sheet.first_of(&["unit", "units"]),
    );
    for row in sheet.rows_in(text) {
        let columns = [better.unwrap_or("better"), unit.unwrap_or("unit")];
        add(&Cells { sheet, row: &row? }, columns, decimal, samples)?;
    }
    let by_own_name = REQUIRED.iter().chain(&OF_TRIAL).chain(&["headline"]);
    let used = by_own_name.map(|&name| (name, sheet.first_of(&[name])));
    let used = Vec::from_iter(used.chain([("better", better), ("unit", unit)]));
    Ok(Understood::new(vec![sheet.layout("a row for each sample", rows, &used)], vec![]))
}

fn add(
    cells: &Cells,
    [better, unit]: [&str; 2],
    decimal: Decimal,
    samples: &mut Samples,
) -> Result<()> {
    let Cells { sheet, row } = *cells;
    let place = cells.place("label")?;
    let expected = format_args!("a number with a decimal {decimal}");
    let value = cells.optional("value", expected, |cell| row::value(cell, decimal))?;
    let unit = cells.optional(unit, "text", |cell| Some(unguard(cell)))?;
    let description = Description {
        unit: unit.or(value.and_then(|(_, unit)| unit)).map(Into::into),
        better: cells.optional(better, "higher, lower or none", direction::parse)?,
        headline: cells.optional("headline", "yes or no", yes_or_no)?,
    };
    let named = unguard(sheet.cell(row, "metric"));
    // A row may stand for a trial that has no figures.
    let is_bare =
        place.status != Status::Ok || named.is_empty() && !sheet.cell(row, "status").is_empty();
    let metric = match value {
        Some(_) => cells.text("metric")?,
        None if is_bare => named,
        None => return Err(row.error("the value is empty; fill it in, or remove the row")),
    };
    let trial = samples.trial(row, &place, metric)?;
    samples.add(row, trial, metric, description, value.map(|(value, _)| value))
}

fn yes_or_no(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "yes" | "y" | "true" | "1" => Some(true),
        "no" | "n" | "false" | "0" => Some(false),
        _ => None,
    }
}
