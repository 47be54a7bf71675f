//! The cells that say which trial a row is of, in a table of either shape.

use std::str::FromStr;

use trial::sheet::{Decimal, Row, Sheet};
use trial::{Facts, Result, Status};

use super::samples::Place;
use crate::Label;
use crate::csv::unguard;

/// These mean the same in both shapes, and may be missing.
pub(super) const OF_TRIAL: [&str; 5] = ["benchmark", "run", "repeat", "status", "parameters"];
/// The benchmark of a table that names none. It is the same for all, so that two can be compared.
const UNNAMED_BENCHMARK: &str = "imported";

pub(super) struct Cells<'a> {
    pub(super) sheet: &'a Sheet,
    pub(super) row: &'a Row,
}

pub(super) fn parsed<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

/// A spreadsheet may show a count as `3.0` or `3,00`.
fn whole_number(text: &str) -> Option<u32> {
    let shown_whole = text.split_once(['.', ',']).filter(|(_, zeros)| matches!(*zeros, "0" | "00"));
    parsed(shown_whole.map_or(text, |(whole, _)| whole))
}

/// The number, and `%` as its unit if it has that sign.
pub(super) fn value(cell: &str, decimal: Decimal) -> Option<(f64, Option<&'static str>)> {
    let percent = cell.strip_suffix('%');
    Some((decimal.read(percent.unwrap_or(cell).trim_end())?, percent.map(|_| "%")))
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

    pub(super) fn place(&self, label_column: &str) -> Result<Place<'a>> {
        let label = self.text(label_column)?;
        Label::check_name(label).map_err(|error| self.row.error(error))?;
        let canonical =
            |cell| serde_json::to_string(&serde_json::from_str::<Facts>(cell).ok()?).ok();
        let is_named = self.sheet.has("benchmark");
        Ok(Place {
            label,
            parameters: (self.optional("parameters", "a JSON object of strings", canonical)?)
                .unwrap_or_else(|| "{}".into()),
            benchmark: if is_named { self.text("benchmark")? } else { UNNAMED_BENCHMARK },
            run: self.optional("run", "a whole number", whole_number)?.unwrap_or(0),
            repeat: self.optional("repeat", "a whole number", whole_number)?,
            status: self.optional("status", "ok, invalid or failed", parsed)?.unwrap_or(Status::Ok),
        })
    }
}
