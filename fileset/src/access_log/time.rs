//! Times, as logs write them.

use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::Offset;

use super::record::whole_number;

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

/// Parses a log's times. Most share all but their seconds with the last one, and are not parsed whole.
#[derive(Default)]
pub(super) struct Clock {
    /// The text of that time before its seconds, and after them and their fraction.
    before: Vec<u8>,
    after: Vec<u8>,
    /// Its minute's first second, from the epoch.
    minute: i64,
}

impl Clock {
    pub(super) fn second(&mut self, text: &[u8]) -> Option<i64> {
        if !self.before.is_empty()
            && let Some((seconds, after)) = text.strip_prefix(&*self.before).and_then(split_seconds)
            && after.iter().eq(&self.after)
        {
            return Some(self.minute + seconds);
        }
        let second = second(text)?;
        // In `2024:10:00:05`, the first such text is followed by a colon.
        let is_time = |text: &[u8]| matches!(text, [b':', _, _, b':', _, _] | [b':', _, _, b':', _, _, ..=b'9' | b';'.., ..]);
        let place = (0..text.len()).find(|&place| is_time(&text[place..]));
        if let Some((before, rest)) = place.map(|place| text.split_at(place + 4))
            && let Some((seconds, after)) = split_seconds(rest)
        {
            before.clone_into(&mut self.before);
            after.clone_into(&mut self.after);
            self.minute = second - seconds;
        }
        Some(second)
    }
}

/// The seconds that `text` begins with, and what follows them and their fraction.
fn split_seconds(text: &[u8]) -> Option<(i64, &[u8])> {
    let [tens @ b'0'..=b'5', ones @ b'0'..=b'9', rest @ ..] = text else { return None };
    let digits = rest.strip_prefix(b".").unwrap_or_default().iter().take(9);
    let digits = digits.take_while(|byte| byte.is_ascii_digit()).count();
    Some((i64::from(10 * (tens - b'0') + (ones - b'0')), &rest[digits + usize::from(digits > 0)..]))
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
    let (whole, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let is_number = rest.is_empty() || rest[0] == b'.' && rest[1..].iter().all(u8::is_ascii_digit);
    is_number.then(|| whole_number(whole)?.try_into().ok())?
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
            // A clock that has just seen it reads each text that differs by one byte as a fresh one does.
            let mut clock = super::Clock::default();
            for (place, byte) in (0..text.len()).flat_map(|at| b"0169:. x".map(|byte| (at, byte))) {
                let mut other = text.as_bytes().to_vec();
                other[place] = byte;
                assert_eq!(clock.second(text.as_bytes()), Some(1_709_632_800), "{text}");
                assert_eq!(clock.second(&other), super::second(&other), "{}", other.escape_ascii());
            }
        }
        for text in ["", "192.0.2.1", "2024-03-05", "10:00:00", "PORT 80", "31/Feb/2024:10:00:00"] {
            assert_eq!(super::second(text.as_bytes()), None, "{text}");
        }
    }
}
