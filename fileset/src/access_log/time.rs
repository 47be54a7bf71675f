//! Times, as logs write them.

use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::Offset;

/// The forms besides ISO 8601 and a count from the epoch: Common Log Format's, HAProxy's, Go's,
/// Python's and RFC 2822's.
const FORMS: [&str; 7] = [
    "%d/%b/%Y:%H:%M:%S%.f %z",
    "%d/%b/%Y:%H:%M:%S%.f",
    "%Y/%m/%d %H:%M:%S%.f",
    "%d/%b/%Y %H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f %z",
    "%Y-%m-%d %H:%M:%S%.f %z UTC",
    "%a, %d %b %Y %H:%M:%S GMT",
];

/// Seconds from the epoch. A time without a zone is taken as UTC, which keeps order and gaps.
pub(super) fn second(text: &[u8]) -> Option<i64> {
    if text.iter().all(|&byte| byte.is_ascii_digit() || byte == b'.') {
        return from_epoch(text);
    }
    // A date alone would put a whole day's requests into one second.
    if !text.contains(&b':') {
        return None;
    }
    let iso = || {
        let pieces = DateTimeParser::new().parse_pieces(text).ok()?;
        let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
        Some(offset.to_timestamp(pieces.date().to_datetime(pieces.time()?)).ok()?.as_second())
    };
    let iso = if text.get(4) == Some(&b'-') { iso() } else { None };
    iso.or_else(|| {
        // HAProxy's has no zone, and a failed try costs as much as the rest of its line.
        let skipped = usize::from(!text.contains(&b' '));
        FORMS[skipped..].iter().find_map(|form| in_form(text, form))
    })
}

/// `form` is as for `strftime`.
pub(super) fn in_form(text: &[u8], form: &str) -> Option<i64> {
    let time = BrokenDownTime::parse(form, text).ok()?;
    let offset = time.offset().unwrap_or(Offset::UTC);
    Some(offset.to_timestamp(time.to_datetime().ok()?).ok()?.as_second())
}

/// The number of digits tells seconds from milliseconds, microseconds and nanoseconds.
fn from_epoch(text: &[u8]) -> Option<i64> {
    let mut parts = text.split(|&byte| byte == b'.');
    let (whole, _fraction, None) = (parts.next()?, parts.next(), parts.next()) else { return None };
    let mut count: i64 = str::from_utf8(whole).ok()?.parse().ok()?;
    while count >= 100_000_000_000 {
        count /= 1000;
    }
    Some(count)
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
