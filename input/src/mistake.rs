//! Errors about a user's file that show the place and suggest the fix.

use std::path::Path;

use trial::Error;

const WIDEST_SHOWN: usize = 120;

/// An error with the line and column of the byte at `offset`, and that line beneath it.
pub fn point_at(path: &Path, text: &str, offset: usize, message: &str) -> Error {
    let before = text.get(..offset).unwrap_or(text);
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let line = before.matches('\n').count() + 1;
    let shown = text[line_start..].lines().next().unwrap_or_default();
    let place = point_in_line(shown.as_bytes(), before.len() - line_start, message);
    Error::input(format!("{}, line {line}, {place}", path.display()))
}

/// The column of the byte at `offset`, the message, and as much of the line around it as fits.
pub fn point_in_line(line: &[u8], offset: usize, message: &str) -> String {
    let column = String::from_utf8_lossy(&line[..offset.min(line.len())]).chars().count() + 1;
    let hidden = if column > WIDEST_SHOWN { column - WIDEST_SHOWN / 2 } else { 0 };
    let shown: String =
        String::from_utf8_lossy(line).chars().skip(hidden).take(WIDEST_SHOWN).collect();
    let (shown, indent) = (shown.replace(char::is_control, " "), " ".repeat(column - hidden - 1));
    format!("column {column}: {message}\n  {shown}\n  {indent}^")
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
