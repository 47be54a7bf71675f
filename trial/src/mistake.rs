//! Errors about a user's file that show the place and suggest the fix.

use std::path::Path;

use crate::Error;

const WIDEST_SHOWN: usize = 120;

/// An error with the line and column of the byte at `offset`, and that line beneath it.
pub fn point_at(path: &Path, text: &str, offset: usize, message: &str) -> Error {
    let before = text.get(..offset).unwrap_or(text);
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let line = before.matches('\n').count() + 1;
    let column = before[line_start..].chars().count() + 1;
    let shown =
        text[line_start..].lines().next().unwrap_or_default().replace(char::is_control, " ");
    let indent = " ".repeat(column.min(WIDEST_SHOWN) - 1);
    Error::input(format!(
        "{}, line {line}, column {column}: {message}\n  {shown:.WIDEST_SHOWN$}\n  {indent}^",
        path.display()
    ))
}

/// Says that `found` is no known `what`, and names the one most like it.
pub fn unknown_word(what: &str, found: &str, known: &[&str]) -> String {
    let likeness = |known: &str| strsim::jaro_winkler(&found.to_lowercase(), known);
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or(&"");
    format!(
        "unknown {what} `{found}`; the nearest is `{nearest}` (known here: {})",
        known.join(", ")
    )
}
