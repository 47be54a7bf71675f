//! Lists of URLs: plain lines with weights or methods, or a spreadsheet's table.

use input::sheet::{Decimal, Sheet};
use trial::{Error, Facts, Layout, Result, Understood};

use super::{Call, List, check_method, target};

/// What a table may call its weights, best first.
const WEIGHTS: [&str; 9] = [
    "weight",
    "popularity",
    "hits",
    "requests",
    "count",
    "frequency",
    "views",
    "pageviews",
    "share",
];
/// Beside lines that weigh 1, a number this large is more likely a name's end, such as a year.
const DOUBTFUL_WEIGHT: f64 = 100.0;
const SETTLE: &str = "--url-weights (`url_weights` in an experiment)";

input::choices! {
    /// What parts a URL from its weight, in a list of plain lines.
    pub enum UrlWeights {
        /// Each line is one whole URL.
        #[default]
        None,
        /// A tab does too.
        Space,
        Comma,
        Semicolon,
    }
}

struct Row {
    line: u64,
    method: Option<String>,
    url: String,
    weight: Option<f64>,
}

/// A line's number and its text.
type Line<'a> = (u64, &'a str);

pub(super) fn parse(text: &str, parting: Option<UrlWeights>) -> Result<(List, Understood)> {
    let (rows, mut understood) = match Sheet::parse(text, &["url"]) {
        Ok(sheet) => table(&sheet, parting)?,
        Err(error) if names_a_url_column(text) => return Err(error),
        Err(_) => lines(text, parting)?,
    };
    let weighed = rows.iter().filter(|row| row.weight.is_some()).count();
    understood.notes.push(match weighed {
        0 => "no weights were read, so all lines are equally frequent".into(),
        _ if weighed == rows.len() => "each line's weight was read".into(),
        _ => format!(
            "weights were read on {weighed} of {} lines, and the others weigh 1; if those numbers are ends of URLs, set {SETTLE} to none",
            rows.len()
        ),
    });
    let weights: Vec<f64> = rows.iter().map(|row| row.weight.unwrap_or(1.0)).collect();
    if !weights.iter().sum::<f64>().is_normal() {
        return Err(Error::input("which has no URL with a weight above zero"));
    }
    // A list of GETs alone leaves the method to the command line.
    let is_mixed = rows.iter().any(|row| row.method.as_ref().is_some_and(|one| one != "GET"));
    let call = |Row { line, method, url, .. }: Row| {
        let method = method.filter(|_| is_mixed);
        let checked = method.as_deref().map_or(Ok(()), check_method).map_err(|e| e.to_string());
        let uri = checked.and_then(|()| target(url.as_bytes())).map_err(|why| at(line, why))?;
        Ok(Call { uri, method, body: None })
    };
    let calls = rows.into_iter().map(call).collect::<Result<_>>()?;
    Ok((List::Weighted { calls, weights }, understood))
}

fn at(line: u64, why: impl std::fmt::Display) -> Error {
    Error::input(format!("line {line}: {why}"))
}

fn names_a_url_column(text: &str) -> bool {
    text.trim_start()
        .trim_start_matches('"')
        .get(..3)
        .is_some_and(|word| word.eq_ignore_ascii_case("url"))
}

fn table(sheet: &Sheet, parting: Option<UrlWeights>) -> Result<(Vec<Row>, Understood)> {
    let weights = sheet.first_of(&WEIGHTS).filter(|_| parting != Some(UrlWeights::None));
    if weights.is_none() && parting.is_none() {
        sheet.refuse_lookalikes(&["weight"])?;
    }
    let amounts = weights.map(|column| sheet.amounts(column, 1.0)).transpose()?;
    let row = |(index, row): (usize, &input::sheet::Row)| Row {
        line: row.line,
        method: Some(sheet.cell(row, "method").to_uppercase()).filter(|one| !one.is_empty()),
        url: sheet.cell(row, "url").to_owned(),
        weight: amounts.as_ref().map(|amounts| amounts[index]),
    };
    let used = [("url", Some("url")), ("weight", weights), ("method", sheet.first_of(&["method"]))];
    let layout = sheet.layout("a table", sheet.rows.len(), &used);
    Ok((sheet.rows.iter().enumerate().map(row).collect(), Understood::new(vec![layout], vec![])))
}

fn lines(text: &str, parting: Option<UrlWeights>) -> Result<(Vec<Row>, Understood)> {
    let is_blank = |c: char| c.is_whitespace() || matches!(c, ',' | ';' | '\u{1a}');
    let lines = (1..).zip(text.lines().map(str::trim));
    let mut lines: Vec<Line> =
        lines.filter(|(_, line)| !line.chars().all(is_blank) && !line.starts_with('#')).collect();
    // Spreadsheets add empty columns to every row alike.
    while lines.iter().all(|(_, line)| line.ends_with([',', ';'])) && !lines.is_empty() {
        lines.iter_mut().for_each(|(_, line)| *line = &line[..line.len() - 1]);
    }
    let methods: Vec<Option<&str>> = lines.iter_mut().map(|(_, line)| take_method(line)).collect();
    let has_methods = methods.iter().any(Option::is_some);
    if let Some(&(line, text)) = lines.iter().find(|(_, text)| has_methods && is_head_or_body(text))
    {
        return Err(at(
            line,
            format_args!(
                "{text:.60?} gives one request a header or a body, which a list cannot; give headers with -H, and bodies in a wsesslog"
            ),
        ));
    }
    let parting = parting.map_or_else(|| guess_parting(&lines), Ok)?;
    let row = |(&(line, text), method): (&Line, Option<&str>)| {
        let (url, rest) = part(text, parting);
        let weight = rest.map(|rest| weight(rest).ok_or(rest)).transpose().map_err(|rest| {
            at(line, format_args!(
                "{:.60?} is not a weight, 0 or more; write a space in a URL as %20, or set {SETTLE} to none",
                rest.trim()
            ))
        })?;
        let url = url.trim().trim_matches('"').replace(' ', "%20");
        Ok(Row { line, method: method.map(Into::into), url, weight })
    };
    let rows: Vec<Row> = lines.iter().zip(methods).map(row).collect::<Result<_>>()?;
    let name = if has_methods { "a list of methods and URLs" } else { "a list of URLs" };
    let layout = Layout::new(name, rows.len() as u64, Facts::new(), Vec::new());
    Ok((rows, Understood::new(vec![layout], vec![])))
}

/// vegeta's lists have the method first.
fn take_method<'a>(line: &mut &'a str) -> Option<&'a str> {
    let (method, rest) = line.split_once([' ', '\t'])?;
    if !method.bytes().all(|byte| byte.is_ascii_uppercase()) {
        return None;
    }
    *line = rest.trim_start();
    Some(method)
}

fn is_head_or_body(line: &str) -> bool {
    line.starts_with('@')
        || line
            .split_once(':')
            .is_some_and(|(name, rest)| !name.contains('/') && !rest.starts_with("//"))
}

fn part(line: &str, parting: UrlWeights) -> (&str, Option<&str>) {
    let parts = match parting {
        UrlWeights::None => None,
        UrlWeights::Space => line.split_once(char::is_whitespace),
        UrlWeights::Comma => line.rsplit_once(','),
        UrlWeights::Semicolon => line.rsplit_once(';'),
    };
    parts.map_or((line, None), |(url, rest)| (url, Some(rest)))
}

/// A comma, a semicolon and a space may each be part of a URL. It refuses a list that reads as well
/// either way.
fn guess_parting(lines: &[Line]) -> Result<UrlWeights> {
    let ambiguous = |&(number, line): &Line, parting: UrlWeights| {
        let end = part(line, parting).1.unwrap_or_default().trim();
        Err(at(
            number,
            format_args!(
                "{line:.80?} is ambiguous: {end:.20} may be its weight, or the end of its URL; set {SETTLE} to {parting} for a weight, or to none for whole URLs"
            ),
        ))
    };
    for parting in [UrlWeights::Semicolon, UrlWeights::Comma] {
        let parts = || lines.iter().map(|(_, line)| part(line, parting));
        let is_weighed = |(url, rest): (&str, Option<&str>)| {
            !url.trim().contains([' ', '\t']) && rest.and_then(weight).is_some()
        };
        let goes_on = |(url, rest): (&str, Option<&str>)| {
            ends_in_a_number(url) && rest.is_some_and(|rest| !rest.starts_with([' ', '\t', '"']))
        };
        match lines.first() {
            _ if !parts().all(is_weighed) => {}
            Some(first) if parts().all(goes_on) => return ambiguous(first, parting),
            _ => return Ok(parting),
        }
    }
    let is_doubtful = |(_, line): &&Line| {
        line.split_once(' ').is_some_and(|(url, rest)| {
            let has_extension = url.rsplit('/').next().is_some_and(|name| name.contains('.'));
            !has_extension && rest.parse::<u64>().is_ok_and(|n| n as f64 >= DOUBTFUL_WEIGHT)
        })
    };
    let some_have_none = lines.iter().any(|(_, line)| part(line, UrlWeights::Space).1.is_none());
    match lines.iter().find(is_doubtful).filter(|_| some_have_none) {
        Some(line) => ambiguous(line, UrlWeights::Space),
        None => Ok(UrlWeights::Space),
    }
}

/// Whether its last part is a number, as in `/items?ids=1` but not in `/file1`.
fn ends_in_a_number(url: &str) -> bool {
    let last = url.rsplit(['/', '=', ',', ';', '@', ':']).next().unwrap_or_default();
    Decimal::Point.read(last).is_some()
}

fn weight(text: &str) -> Option<f64> {
    let text = text.trim().trim_matches('"');
    Decimal::Point
        .read(if text.is_empty() { "1" } else { text })
        .or(Decimal::Comma.read(text))
        .filter(|&weight| weight >= 0.0)
}
