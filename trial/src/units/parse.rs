use std::str::FromStr;
use std::time::Duration;

use super::{Bandwidth, Rate, Share, Size, Span};
use crate::Error;

/// A year in nanoseconds, and sums of a few, fit in 64 bits.
const LONGEST_SPAN: Duration = Duration::from_secs(365 * 24 * 3600);

/// Splits `1.5 GiB` into 1.5 and `gib`.
fn number_and_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let end = text.find(|c: char| !matches!(c, '0'..='9' | '.' | '_')).unwrap_or(text.len());
    let number = text[..end].replace('_', "").parse().ok()?;
    Some((number, text[end..].trim().to_ascii_lowercase()))
}

fn bytes(text: &str) -> Option<u64> {
    let (number, unit) = number_and_unit(text)?;
    let scale = match unit.as_bytes() {
        [] | b"b" => 1.0,
        [prefix, rest @ ..] => {
            let power = b"kmgt".iter().position(|known| known == prefix)? as i32 + 1;
            match rest {
                [] | b"i" | b"ib" => 1024_f64.powi(power),
                b"b" => 1000_f64.powi(power),
                _ => return None,
            }
        }
    };
    let bytes = (number * scale).round();
    // Beyond 2^53, a float no longer holds every whole number.
    (bytes <= (1_u64 << 53) as f64).then_some(bytes as u64)
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        bytes(text).map(Size).ok_or_else(|| {
            Error::input(format!("{text:?} is not a size; write it like 128MiB, 1.5G or 200MB"))
        })
    }
}

impl FromStr for Bandwidth {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_ascii_lowercase();
        let amount = lower.strip_suffix("/s").unwrap_or(&lower);
        let size = match amount.strip_suffix("bit") {
            Some(bits) => bytes(&format!("{bits}b")).map(|bits| bits / 8),
            None => bytes(amount),
        };
        size.filter(|&bytes| bytes > 0).map(Bandwidth).ok_or_else(|| {
            Error::input(format!(
                "{text:?} is not a bandwidth above zero; write it like 60MB/s or 100Mbit/s"
            ))
        })
    }
}

impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (count, period) = text.split_once('/').unwrap_or((text, "s"));
        let count = number_and_unit(count).and_then(|(number, unit)| {
            // Scaling the decimal text keeps `1.1k` exactly 1100.
            let exponent = match unit.as_str() {
                "" => 0,
                "k" => 3,
                "m" => 6,
                _ => return None,
            };
            format!("{number}e{exponent}").parse::<f64>().ok()
        });
        // As in vegeta, a unit alone is one of it.
        let one = if period.trim_start().starts_with(char::is_alphabetic) { "1" } else { "" };
        let period = format!("{one}{}", period.trim()).parse::<Span>().ok();
        let rate = count.zip(period).map(|(count, period)| count / period.0.as_secs_f64());
        rate.filter(|rate| rate.is_normal()).map(Rate).ok_or_else(|| {
            Error::input(format!(
                "{text:?} is not a rate above zero; write it like 0.5, 4000, 20k or 600/m"
            ))
        })
    }
}

impl FromStr for Share {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let share = number_and_unit(text).and_then(|(number, unit)| match unit.as_str() {
            "" => Some(number),
            "%" => Some(number / 100.0),
            _ => None,
        });
        share.filter(|&share| share > 0.0 && share < 1.0).map(Share).ok_or_else(|| {
            Error::input(format!("{text:?} is not a share between 0 and 100%; write it like 5%"))
        })
    }
}

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let span = match number_and_unit(text) {
            Some((seconds, unit)) if unit.is_empty() => Duration::try_from_secs_f64(seconds).ok(),
            _ => humantime::parse_duration(&text.trim().to_lowercase()).ok(),
        };
        span.filter(|&span| span <= LONGEST_SPAN).map(Span).ok_or_else(|| {
            Error::input(format!(
                "{text:?} is not a time of up to a year; write it like 10s, 343ms or 2m"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_unless_they_end_in_a_bare_b() {
        for text in ["128M", "128MiB", "128 MiB", "128mib", " 128m ", "134_217_728", "0.125G"] {
            assert_eq!(text.parse(), Ok(Size(128 << 20)), "{text}");
        }
        assert_eq!("128mb".parse(), Ok(Size(128_000_000)));
        assert_eq!("60MB/s".parse(), Ok(Bandwidth(60_000_000)));
        assert_eq!("100Mbit/s".parse(), Ok(Bandwidth(12_500_000)));
    }

    #[test]
    fn rates_and_times_may_be_fractional() {
        assert_eq!("1.1k".parse(), Ok(Rate(1100.0)));
        assert_eq!("0.5".parse(), Ok(Rate(0.5)));
        for text in ["10/s", "10/1s", "600/m", "1/100ms", "36k/h", "50 / 5S"] {
            assert_eq!(text.parse(), Ok(Rate(10.0)), "{text}");
        }
        assert!(["1/0s", "1/", "/s", "1/s/x"].iter().all(|text| text.parse::<Rate>().is_err()));
        for text in ["1.5s", "1.5", "1500ms", "1s 500ms", "1.5 S"] {
            assert_eq!(text.parse(), Ok(Span::from_millis(1500)), "{text}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "-1", "nan", "inf", "1,5G", "12 parsecs", "99999999999999999999999t", "é"]
        {
            assert!(text.parse::<Size>().is_err(), "{text}");
            assert!(text.parse::<Rate>().is_err(), "{text}");
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
        assert!("0".parse::<Rate>().is_err());
    }

    #[test]
    fn what_is_printed_reads_back_exactly() {
        for bytes in [0, 1023, 1 << 20, 60_000_000, (1 << 30) + 1] {
            assert_eq!(Size(bytes).to_string().parse(), Ok(Size(bytes)));
        }
        let span = Span(Duration::from_nanos(61_000_343_001));
        assert_eq!(span.to_string().parse(), Ok(span));
    }
}
