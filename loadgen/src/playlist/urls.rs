//! Lists of URLs with weights: plain lines, or a spreadsheet's table.

use trial::sheet::{Decimal, Sheet};
use trial::{Error, Result};

use super::{Call, List, target};

pub(super) fn parse(text: &str) -> Result<List> {
    let rows = match Sheet::parse(text, &["url"]) {
        Ok(sheet) => table(&sheet)?,
        Err(error) if names_a_url_column(text) => return Err(error),
        Err(_) => lines(text)?,
    };
    let call = |&(line, ref url, _): &Row| {
        let uri =
            target(url.as_bytes()).map_err(|why| Error::input(format!("line {line}: {why}")))?;
        Ok(Call { uri, ..Call::default() })
    };
    let weights: Vec<f64> = rows.iter().map(|&(.., weight)| weight).collect();
    if !weights.iter().sum::<f64>().is_normal() {
        return Err(Error::input("which has no URL with a weight above zero"));
    }
    Ok(List::Weighted { calls: rows.iter().map(call).collect::<Result<_>>()?, weights })
}

/// A line's number, URL and weight.
type Row = (u64, String, f64);

fn names_a_url_column(text: &str) -> bool {
    text.trim_start()
        .trim_start_matches('"')
        .get(..3)
        .is_some_and(|word| word.eq_ignore_ascii_case("url"))
}

fn table(sheet: &Sheet) -> Result<Vec<Row>> {
    sheet.refuse_lookalikes(&["weight"])?;
    let rows = sheet.rows.iter().zip(sheet.amounts("weight", 1.0)?);
    Ok(rows.map(|(row, weight)| (row.line, sheet.cell(row, "url").to_owned(), weight)).collect())
}

/// Both a comma and a semicolon may be part of a URL, so one parts it from a weight only if it
/// does so on every line.
fn lines(text: &str) -> Result<Vec<Row>> {
    let is_blank = |c: char| c.is_whitespace() || matches!(c, ',' | ';' | '\u{1a}');
    let lines = (1..).zip(text.lines().map(str::trim));
    let mut lines: Vec<(u64, &str)> =
        lines.filter(|(_, line)| !line.chars().all(is_blank) && !line.starts_with('#')).collect();
    // Spreadsheets add empty columns to every row alike.
    while lines.iter().all(|(_, line)| line.ends_with([',', ';'])) && !lines.is_empty() {
        lines.iter_mut().for_each(|(_, line)| *line = &line[..line.len() - 1]);
    }
    let parts_all = |&mark: &char| {
        lines.iter().all(|(_, line)| {
            line.rsplit_once(mark).is_some_and(|(url, rest)| {
                !url.trim().contains([' ', '\t']) && weight(rest).is_some()
            })
        })
    };
    let mark = [';', ','].into_iter().find(parts_all);
    let row = |&(number, line): &(u64, &str)| {
        let parts = mark
            .map_or_else(|| line.split_once(char::is_whitespace), |mark| line.rsplit_once(mark));
        let (url, rest) = parts.unwrap_or((line, "1"));
        let weight = weight(rest).ok_or_else(|| {
            Error::input(format!(
                "line {number}: {:.60?} is not a weight, 0 or more; write a space in a URL as %20",
                rest.trim()
            ))
        })?;
        Ok((number, url.trim().trim_matches('"').to_owned(), weight))
    };
    lines.iter().map(row).collect()
}

fn weight(text: &str) -> Option<f64> {
    let text = text.trim().trim_matches('"');
    Decimal::Point
        .read(if text.is_empty() { "1" } else { text })
        .or(Decimal::Comma.read(text))
        .filter(|&weight| weight >= 0.0)
}
