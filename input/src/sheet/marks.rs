//! Which decimal mark some cells have. `1,234` alone could have either, so the others decide.

use super::{Decimal, Row};
use trial::{Error, Result};

/// What the cells seen so far show.
pub struct Marks {
    usual: Decimal,
    /// The mark, and the first line that showed it.
    shown: Option<(Decimal, u64)>,
    /// About the first cell that reads both ways.
    doubt: Option<Error>,
}

/// The number in a cell, without its unit or its percent sign.
pub fn without_unit(cell: &str) -> &str {
    cell.trim_end_matches(|c: char| c.is_alphabetic() || c == '%').trim_end()
}

impl Marks {
    /// Spreadsheets that write decimal commas separate cells with semicolons.
    pub(super) fn new(delimiter: u8) -> Self {
        let usual = if delimiter == b';' { Decimal::Comma } else { Decimal::Point };
        Self { usual, shown: None, doubt: None }
    }

    pub fn see(&mut self, row: &Row, cell: &str) -> Result<()> {
        let number = without_unit(cell);
        if !number.contains(['.', ',']) {
            return Ok(());
        }
        let other_mark = if self.usual == Decimal::Comma { '.' } else { ',' };
        match (Decimal::shown_by(number), self.shown) {
            (Some(mark), None) => self.shown = Some((mark, row.line)),
            (Some(other), Some((mark, line))) if other != mark => {
                return Err(row.error(format_args!(
                    "{cell:?} has a decimal {other}, and line {line} a decimal {mark}; use one"
                )));
            }
            (None, _) if number.contains(other_mark) && self.usual.read(number).is_some() => {
                self.doubt.get_or_insert_with(|| {
                    row.error(format_args!(
                        "{cell:?} is ambiguous: {other_mark:?} may group thousands or start a fraction"
                    ))
                });
            }
            _ => {}
        }
        Ok(())
    }

    pub fn decimal(self, remedy: &str) -> Result<Decimal> {
        match (self.shown, self.doubt) {
            (Some((mark, _)), _) => Ok(mark),
            (None, Some(doubt)) => Err(Error::input(format!("{doubt}; {remedy}"))),
            (None, None) => Ok(self.usual),
        }
    }
}
