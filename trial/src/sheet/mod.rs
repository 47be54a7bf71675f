//! Finds the table in a file as a spreadsheet saved it: any delimiter, titles above, gaps between.

mod number;

use std::cmp::Reverse;

pub use number::Decimal;

use crate::{Error, Result};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// Catches `counts` and `wieght`, and spares `comment`.
const LOOKALIKE: f64 = 0.88;
const MOST_LINES_ABOVE_HEADER: usize = 100;

pub struct Sheet {
    columns: Vec<String>,
    header_line: u64,
    delimiter: u8,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub line: u64,
    cells: csv::StringRecord,
}

impl Row {
    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::input(format!("line {}: {message}", self.line))
    }
}

fn trimmed(cell: &str) -> &str {
    cell.trim_matches(|c: char| {
        c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}')
    })
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    // Reading cannot fail: the text is in memory and valid, and rows may have any length.
    reader.into_records().flatten().map(move |cells| {
        let (line, byte) =
            cells.position().map_or((0, 0), |position| (position.line(), position.byte() as usize));
        // The reader puts a row's start before the empty lines that it skipped.
        let skipped = text.as_bytes()[byte..].iter().take_while(|&&byte| byte == b'\n').count();
        Row { line: line + skipped as u64, cells }
    })
}

fn names(row: &Row) -> Vec<String> {
    row.cells.iter().map(|cell| trimmed(cell).trim_matches('"').to_lowercase()).collect()
}

impl Sheet {
    /// The header is the first row that names all the `required` columns, in any letter case.
    pub fn parse(text: &str, required: &[&str]) -> Result<Self> {
        let missing = |row: &Row| {
            required
                .iter()
                .filter(|name| !names(row).iter().any(|found| found == *name))
                .copied()
                .collect::<Vec<_>>()
        };
        let candidates = DELIMITERS.into_iter().flat_map(|delimiter| {
            rows(text, delimiter).take(MOST_LINES_ABOVE_HEADER).map(move |row| (delimiter, row))
        });
        let Some((delimiter, header)) = candidates
            .min_by_key(|(_, row)| (missing(row).len(), row.line, Reverse(row.cells.len())))
        else {
            return Err(Error::input(format!(
                "it is empty; it needs a header of {}",
                required.join(",")
            )));
        };
        if let [name, ..] = missing(&header)[..] {
            return Err(header.error(format_args!(
                "the header has no column `{name}`; it needs {}",
                required.join(",")
            )));
        }
        let columns = names(&header);
        if let Some((_, name)) = columns
            .iter()
            .enumerate()
            .find(|(index, name)| !name.is_empty() && columns[..*index].contains(name))
        {
            return Err(header.error(format_args!("the column `{name}` is there twice; keep one")));
        }

        let is_data = |row: &Row| {
            let first = row.cells.iter().map(trimmed).find(|cell| !cell.is_empty());
            row.line > header.line
                && first.is_some()
                && (row.cells.len() != columns.len() || names(row) != columns)
        };
        let rows: Vec<Row> = rows(text, delimiter).filter(is_data).collect();
        let holds_rows = |cell: &str| {
            cell.lines().skip(1).any(|line| {
                line.matches(char::from(delimiter)).count() + 1 >= required.len().max(2)
            })
        };
        if let Some(row) = rows.iter().find(|row| row.cells.iter().any(holds_rows)) {
            return Err(row.error("a quoted cell runs on into the rows below; close its quote"));
        }
        let named = columns.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if let Some(row) = rows
            .iter()
            .find(|row| row.cells.iter().skip(named).any(|cell| !trimmed(cell).is_empty()))
        {
            let delimiter = char::from(delimiter);
            return Err(row.error(format_args!(
                "it has more cells than the header; put a cell that holds {delimiter:?} in quotes"
            )));
        }
        Ok(Self { columns, header_line: header.line, delimiter, rows })
    }

    /// Other columns are ignored, so a misspelt optional one would be too.
    pub fn refuse_lookalikes(&self, optional: &[&str]) -> Result<()> {
        for name in optional.iter().filter(|name| !self.has(name)) {
            let is_alike = |column: &&String| strsim::jaro_winkler(column, name) > LOOKALIKE;
            if let Some(column) = self.columns.iter().find(is_alike) {
                let line = self.header_line;
                return Err(Error::input(format!(
                    "line {line}: rename the column `{column}` to `{name}`"
                )));
            }
        }
        Ok(())
    }

    pub fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|name| name == column)
    }

    /// Reads a column of numbers that are not negative. An empty cell is `default`.
    pub fn amounts(&self, column: &str, default: f64) -> Result<Vec<f64>> {
        let decimal = self.decimal(column, "write it without a mark between thousands")?;
        let amount = |row| match self.cell(row, column) {
            "" => Ok(default),
            cell => {
                let (number, scale) = cell.strip_suffix('%').map_or((cell, 1.0), |n| (n, 0.01));
                let amount = decimal.read(number.trim()).filter(|&amount| amount >= 0.0);
                amount.map(|amount| amount * scale).ok_or_else(|| {
                    row.error(format_args!("the {column} {cell:.60?} is not a number, 0 or more"))
                })
            }
        };
        self.rows.iter().map(amount).collect()
    }

    /// Empty if the row or the sheet lacks the column.
    pub fn cell<'a>(&self, row: &'a Row, column: &str) -> &'a str {
        self.columns
            .iter()
            .position(|name| name == column)
            .and_then(|index| row.cells.get(index))
            .map_or("", trimmed)
    }

    /// The decimal mark of a column. `1,234` alone could be either, so its other values decide.
    pub fn decimal(&self, column: &str, remedy: &str) -> Result<Decimal> {
        let mut shown = self
            .rows
            .iter()
            .filter_map(|row| Some((row, Decimal::shown_by(self.cell(row, column))?)));
        if let Some((first, decimal)) = shown.next() {
            return shown.find(|(_, other)| *other != decimal).map_or(
                Ok(decimal),
                |(row, other)| {
                    let value = self.cell(row, column);
                    Err(row.error(format_args!(
                        "{value:?} has a decimal {other}, and line {} a decimal {decimal}; use one",
                        first.line
                    )))
                },
            );
        }
        // Spreadsheets that write decimal commas separate cells with semicolons.
        let (usual, other_mark) =
            if self.delimiter == b';' { (Decimal::Comma, '.') } else { (Decimal::Point, ',') };
        let is_ambiguous = |row: &&Row| {
            self.cell(row, column).contains(other_mark)
                && usual.read(self.cell(row, column)).is_some()
        };
        self.rows.iter().find(is_ambiguous).map_or(Ok(usual), |row| {
            Err(row.error(format_args!(
                "{:?} is ambiguous: {other_mark:?} may group thousands or start a fraction; {remedy}",
                self.cell(row, column)
            )))
        })
    }
}
