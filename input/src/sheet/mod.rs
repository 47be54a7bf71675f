//! Finds the table in a file as a spreadsheet saved it: any delimiter, titles above, gaps between.

mod marks;
mod number;

use std::cmp::Reverse;

pub use marks::{Marks, without_unit};
pub use number::Decimal;

use trial::{Error, Layout, Result};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// Catches `counts` and `wieght`, and spares `comment`.
const LOOKALIKE: f64 = 0.88;
const MOST_LINES_ABOVE_HEADER: usize = 100;

pub struct Sheet {
    columns: Vec<String>,
    header_line: u64,
    delimiter: u8,
    /// How many columns were required.
    required: usize,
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

    /// Empty if the row is too short.
    pub fn cell(&self, place: usize) -> &str {
        self.cells.get(place).map_or("", trimmed)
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
    row.cells.iter().map(name).collect()
}

fn name(cell: &str) -> String {
    trimmed(cell).trim_matches('"').to_lowercase()
}

impl Sheet {
    /// The header is the first row that names all the `required` columns, in any letter case.
    pub fn parse(text: &str, required: &[&str]) -> Result<Self> {
        let sheet = Self::header(text, required)?;
        Ok(Self { rows: sheet.rows_in(text).collect::<Result<_>>()?, ..sheet })
    }

    /// The sheet without its rows, which [`Self::rows_in`] gives one at a time.
    pub fn header(text: &str, required: &[&str]) -> Result<Self> {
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
        let required = required.len();
        Ok(Self { columns, header_line: header.line, delimiter, required, rows: Vec::new() })
    }

    /// `text` is the one that the header was found in.
    pub fn rows_in(&self, text: &str) -> impl Iterator<Item = Result<Row>> {
        let is_header = |row: &Row| {
            row.cells.len() == self.columns.len()
                && row.cells.iter().map(name).zip(&self.columns).all(|(a, b)| a == *b)
        };
        let is_data = move |row: &Row| {
            row.line > self.header_line
                && row.cells.iter().any(|cell| !trimmed(cell).is_empty())
                && !is_header(row)
        };
        rows(text, self.delimiter).filter(is_data).map(|row| self.check(&row).map(|()| row))
    }

    fn check(&self, row: &Row) -> Result<()> {
        let delimiter = char::from(self.delimiter);
        let is_a_row = |line: &str| line.matches(delimiter).count() + 1 >= self.required.max(2);
        let runs_on = |cell: &str| cell.lines().skip(1).any(is_a_row);
        if row.cells.as_slice().contains('\n') && row.cells.iter().any(runs_on) {
            return Err(row.error("a quoted cell runs on into the rows below; close its quote"));
        }
        if row.cells.iter().skip(self.columns().len()).any(|cell| !trimmed(cell).is_empty()) {
            return Err(row.error(format_args!(
                "it has more cells than the header; put a cell that holds {delimiter:?} in quotes"
            )));
        }
        Ok(())
    }

    pub fn header_line(&self) -> u64 {
        self.header_line
    }

    /// The columns' names in lower case, up to the last that has one.
    pub fn columns(&self) -> &[String] {
        let last = self.columns.iter().rposition(|name| !name.is_empty());
        &self.columns[..last.map_or(0, |last| last + 1)]
    }

    pub fn first_of<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        names.iter().copied().find(|name| self.has(name))
    }

    /// Names every column as used or ignored. `used` has each thing's column, if there is one.
    pub fn layout(&self, format: &str, rows: usize, used: &[(&str, Option<&str>)]) -> Layout {
        let is_ignored = |(_, name): &(u32, &String)| used.iter().all(|(_, c)| *c != Some(name));
        let shown = |(number, name): (u32, &String)| match name.is_empty() {
            true => format!("column {number} (no name)"),
            false => name.clone(),
        };
        let ignored = (1..).zip(self.columns()).filter(is_ignored).map(shown).collect();
        let used = used.iter().filter_map(|&(thing, column)| Some((thing.into(), column?.into())));
        Layout::new(format, rows as u64, used.collect(), ignored)
    }

    /// A misspelt optional column would otherwise be ignored.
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
        self.columns.iter().position(|name| name == column).map_or("", |place| row.cell(place))
    }

    /// The decimal mark of a column. `1,234` alone could be either, so its other values decide.
    pub fn decimal(&self, column: &str, remedy: &str) -> Result<Decimal> {
        let mut marks = self.marks();
        self.rows.iter().try_for_each(|row| marks.see(row, self.cell(row, column)))?;
        marks.decimal(remedy)
    }

    pub fn marks(&self) -> Marks {
        Marks::new(self.delimiter)
    }
}
