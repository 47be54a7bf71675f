//! The cells that say which trial a row is of, in a table of either shape.

use std::str::FromStr;

use input::sheet::{Decimal, Row, Sheet};
use trial::{Facts, Result, Status};

use super::samples::Place;
use crate::Label;
use crate::csv::unguard;

/// These mean the same in both shapes, and may be missing.
pub(super) const OF_TRIAL: [&str; 5] = ["benchmark", "run", "repeat", "status", "parameters"];
/// The benchmark of a table that names none. It is the same for all, so that two can be compared.
pub(super) const UNNAMED_BENCHMARK: &str = "imported";
/// What tools write where they have no figure.
const MISSING: [&str; 9] = ["", "-", "na", "n/a", "#n/a", "nan", "-nan", "null", "none"];

pub(super) struct Cells<'a> {
    pub(super) sheet: &'a Sheet,
    pub(super) row: &'a Row,
    pub(super) decimal: Decimal,
}

fn parsed<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

/// A spreadsheet may show a count as `3.0` or `3,00`.
fn whole_number(text: &str) -> Option<u32> {
    let shown_whole = text.split_once(['.', ',']).filter(|(_, zeros)| matches!(*zeros, "0" | "00"));
    parsed(shown_whole.map_or(text, |(whole, _)| whole))
}

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing))
}

/// What comes before a cell's unit, and the unit.
pub(super) fn split_unit(cell: &str) -> (&str, &str) {
    let number = cell.trim_end_matches(|c: char| c.is_alphabetic() || "%/ \u{a0}".contains(c));
    (number, cell[number.len()..].trim_start())
}

/// The number, and its unit if it has one.
pub(super) fn value(cell: &str, decimal: Decimal) -> Option<(f64, Option<&str>)> {
    let (number, unit) = split_unit(cell);
    Some((decimal.read(number)?, Some(unit).filter(|unit| !unit.is_empty())))
}

impl<'a> Cells<'a> {
    /// `None` for an empty cell.
    pub(super) fn optional<T>(
        &self,
        column: &str,
        expected: impl std::fmt::Display,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> Result<Option<T>> {
        match self.sheet.cell(self.row, column) {
            "" => Ok(None),
            cell => parse(cell).map(Some).ok_or_else(|| {
                self.row.error(format_args!("the {column} {cell:.60?} is not {expected}"))
            }),
        }
    }

    pub(super) fn text(&self, column: &str) -> Result<&'a str> {
        let one_line = |cell: &'a str| (!cell.contains('\n')).then(|| unguard(cell));
        let text = self.optional(column, "on one line; is a closing quote missing?", one_line)?;
        text.ok_or_else(|| {
            self.row.error(format_args!("the {column} is empty; fill it in, or remove the row"))
        })
    }

    /// Such as `small/branch=main/threads=8`, from the `series` columns.
    fn benchmark(&self, series: &[usize]) -> Result<String> {
        let mut parts = Vec::new();
        if self.sheet.has("benchmark") {
            parts.push(self.text("benchmark")?.to_owned());
        }
        for &place in series {
            let (name, cell) = (&self.sheet.columns()[place], unguard(self.row.cell(place)));
            let is_name = parts.is_empty() && cell.contains(char::is_alphabetic);
            parts.push(if is_name { self.text(name)?.into() } else { format!("{name}={cell}") });
        }
        Ok(if parts.is_empty() { UNNAMED_BENCHMARK.into() } else { parts.join("/") })
    }

    pub(super) fn place(&self, label_column: &str, series: &[usize]) -> Result<Place<'a>> {
        let label = self.text(label_column)?;
        Label::check_name(label).map_err(|error| self.row.error(error))?;
        let canonical =
            |cell| serde_json::to_string(&serde_json::from_str::<Facts>(cell).ok()?).ok();
        Ok(Place {
            label,
            parameters: (self.optional("parameters", "a JSON object of strings", canonical)?)
                .unwrap_or_else(|| "{}".into()),
            benchmark: self.benchmark(series)?,
            run: self.optional("run", "a whole number", whole_number)?.unwrap_or(0),
            repeat: self.optional("repeat", "a whole number", whole_number)?,
            status: self.optional("status", "ok, invalid or failed", parsed)?.unwrap_or(Status::Ok),
        })
    }
}
