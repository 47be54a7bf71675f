//! Logs whose header names their columns: W3C's, and tables.

use input::sheet::Decimal;

use super::columns::{Chosen, Columns, Meaning, Role};
use super::record::{self, Record, Stop};

const DELIMITERS: [u8; 4] = *b"\t,;|";

pub(super) struct Table {
    pub(super) name: &'static str,
    pub(super) columns: Columns,
    pub(super) header: Vec<u8>,
    /// W3C's header leaves it open: IIS parts its cells by spaces, and CloudFront by tabs.
    delimiter: Option<u8>,
}

impl Table {
    /// The table that `line` begins, if it is a header.
    pub(super) fn after(line: &[u8], chosen: &Chosen) -> Option<Self> {
        let table = |name, names, delimiter| Self {
            name,
            columns: Columns::of_table(names, chosen),
            header: line.into(),
            delimiter,
        };
        if let Some(fields) = line.strip_prefix(b"#Fields:") {
            let names =
                String::from_utf8_lossy(fields).split_whitespace().map(Into::into).collect();
            return Some(table("W3C", names, None));
        }
        DELIMITERS.into_iter().find_map(|delimiter| {
            let name = |(_, cell)| String::from_utf8_lossy(cell).into_owned();
            let names = cells(line.strip_prefix(b"#").unwrap_or(line), delimiter).map(name);
            let table = table("a table", names.collect(), Some(delimiter));
            let has_any = |roles: &[Role]| roles.iter().any(|&role| table.columns.has(role));
            (has_any(&[Role::Request, Role::Path])
                && has_any(&[Role::Size, Role::Length, Role::Time, Role::Date]))
            .then_some(table)
        })
    }

    /// Returns false for a row whose cells are all empty, as spreadsheets leave them.
    pub(super) fn read(&self, line: &[u8], record: &mut Record) -> Result<bool, Stop> {
        let Columns { names, meanings, .. } = &self.columns;
        let in_w3c = || if memchr::memchr(b'\t', line).is_some() { b'\t' } else { b' ' };
        let (mut count, mut is_filled) = (0, false);
        for (offset, cell) in cells(line, self.delimiter.unwrap_or_else(in_w3c)) {
            let stop = |why| Err(Stop { offset, why });
            let ungrouped;
            let cell = match meanings.get(count) {
                Some(Some(Meaning {
                    role:
                        Role::Status | Role::Size | Role::Length | Role::Total | Role::Start | Role::End,
                    ..
                })) if !cell.iter().all(u8::is_ascii_digit) => {
                    ungrouped = whole_number(cell);
                    ungrouped.as_ref().map_or(cell, String::as_bytes)
                }
                _ => cell,
            };
            match meanings.get(count) {
                None if cell.is_empty() => {}
                None => return stop(format!("the header has only {} columns", names.len())),
                Some(Some(meaning)) if !record::suits(meaning.role, cell) => {
                    return stop(format!("expected the {} in `{}`", meaning.role, names[count]));
                }
                Some(Some(meaning)) => record.set(*meaning, cell),
                Some(None) => {}
            }
            is_filled |= !cell.is_empty();
            count += 1;
        }
        // A table's row may leave out its last cells, if they are empty.
        let is_needed = |&place: &usize| self.delimiter.is_none() || meanings[place].is_some();
        match (count..names.len()).find(is_needed).filter(|_| is_filled) {
            Some(place) => {
                Err(Stop { offset: line.len(), why: format!("expected `{}`", names[place]) })
            }
            None => Ok(is_filled),
        }
    }
}

/// A spreadsheet groups thousands, and a data frame writes `200.0` once the column has a gap.
/// `1.000` may be either, and is neither here.
fn whole_number(cell: &[u8]) -> Option<String> {
    let text = str::from_utf8(cell.strip_suffix(b".0").unwrap_or(cell)).ok()?;
    let is_plain = text.matches('.').count() != 1 && !text.starts_with(['+', '-']);
    let number = Decimal::Point.read(text).or(Decimal::Comma.read(text));
    number
        .filter(|number| is_plain && number.fract() == 0.0 && !text.contains(['e', 'E']))
        .map(|number| number.to_string())
}

/// Each cell, without its quotes, after its offset. Doubled quotes inside it stay doubled, since a
/// cell only names a file.
fn cells(line: &[u8], delimiter: u8) -> impl Iterator<Item = (usize, &[u8])> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let (offset, rest) = (start, line.get(start..)?);
        let mut quoted = 0;
        while let Some([b'"', inside @ ..]) = rest.get(quoted..) {
            let Some(length) = memchr::memchr(b'"', inside) else { break };
            quoted += length + 2;
        }
        let length =
            quoted + memchr::memchr(delimiter, &rest[quoted..]).unwrap_or(rest.len() - quoted);
        start += length + 1;
        Some(match rest[..length].trim_ascii() {
            [b'"', inside @ .., b'"'] => (offset, inside),
            cell => (offset, cell),
        })
    })
}
