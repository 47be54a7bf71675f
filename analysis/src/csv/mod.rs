//! Trials as CSV, one row a sample.

mod export;

use std::borrow::Cow;

pub(crate) use export::HEADER;
pub use export::{Sample, export};

/// A spreadsheet runs a cell that starts with one of these, after any spaces.
const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];

/// Whether the text needs an apostrophe in front to stay text. One that has apostrophes there
/// already gets another, so that reading can always take exactly one away.
fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(FORMULA_STARTS) || text.starts_with(char::is_whitespace)
}

fn guard(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

pub(crate) fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_guard(text)).unwrap_or(cell)
}
