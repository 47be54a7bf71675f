//! Times, as logs write them.

use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::Offset;

/// A shorter number is a process's or a duration, and no count of seconds from the epoch.
pub(super) const SHORTEST: usize = 9;

/// Seconds from the epoch. A time without a zone is taken as UTC, which keeps order and gaps.
pub(super) fn second(text: &[u8]) -> Option<i64> {
    let in_any = |forms: &[&str]| forms.iter().find_map(|form| in_form(text, form));
    // A parse that fails costs more than a whole line, so the first mark chooses the forms to try.
    match text {
        [_, _, b'/', _, _, _, b'/', _, _, _, _, b':', time @ ..] if time.contains(&b' ') => {
            in_form(text, "%d/%b/%Y:%H:%M:%S%.f %z")
        }
        [_, _, b'/', ..] => in_any(&["%d/%b/%Y:%H:%M:%S%.f", "%d/%b/%Y %H:%M:%S%.f"]),
        [_, _, _, _, b'/', ..] => in_form(text, "%Y/%m/%d %H:%M:%S%.f"),
        [_, _, _, _, b'-', ..] => in_iso_8601(text)
            .or_else(|| in_any(&["%Y-%m-%d %H:%M:%S%.f %z", "%Y-%m-%d %H:%M:%S%.f %z UTC"])),
        [_, _, _, b',', ..] => in_form(text, "%a, %d %b %Y %H:%M:%S GMT"),
        _ => from_epoch(text),
    }
}

/// A date alone is refused, since it would put a whole day's requests into one second.
fn in_iso_8601(text: &[u8]) -> Option<i64> {
    let pieces = DateTimeParser::new().parse_pieces(text).ok()?;
    let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
    Some(offset.to_timestamp(pieces.date().to_datetime(pieces.time()?)).ok()?.as_second())
}

/// `form` is as for `strftime`.
pub(super) fn in_form(text: &[u8], form: &str) -> Option<i64> {
    let time = BrokenDownTime::parse(form, text).ok()?;
    let offset = time.offset().unwrap_or(Offset::UTC);
    Some(offset.to_timestamp(time.to_datetime().ok()?).ok()?.as_second())
}

/// The number of digits tells seconds from milliseconds, microseconds and nanoseconds.
fn from_epoch(text: &[u8]) -> Option<i64> {
    let mut count = count(text)?;
    while count >= 100_000_000_000 {
        count /= 1000;
    }
    Some(count)
}

/// A number, without its fraction.
pub(super) fn count(text: &[u8]) -> Option<i64> {
    if !text.iter().all(|&byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    let mut parts = text.split(|&byte| byte == b'.');
    let (whole, _fraction, None) = (parts.next()?, parts.next(), parts.next()) else { return None };
    str::from_utf8(whole).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_form_gives_the_same_second() {
        for text in [
            "05/Mar/2024:11:00:00 +0100",
            "05/Mar/2024:10:00:00.584",
            "05/Mar/2024 10:00:00",
            "2024-03-05T10:00:00.000001Z",
            "2024-03-05T05:00:00-0500",
            "2024-03-05 10:00:00",
            "2024-03-05 12:00:00 +0200",
            "2024/03/05 10:00:00.123",
            "Tue, 05 Mar 2024 10:00:00 GMT",
            "1709632800.5",
            "1709632800500",
            "1709632800500000000",
        ] {
            assert_eq!(super::second(text.as_bytes()), Some(1_709_632_800), "{text}");
        }
        for text in ["", "192.0.2.1", "2024-03-05", "10:00:00", "PORT 80", "31/Feb/2024:10:00:00"] {
            assert_eq!(super::second(text.as_bytes()), None, "{text}");
        }
    }
}
