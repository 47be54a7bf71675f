//! The ways in which a cell may be a date.

use jiff::civil::DateTime;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

const DAYS: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%b %d %Y",
    "%b %d, %Y",
];
const TIMES: [&str; 6] =
    ["", " %H:%M", " %H:%M:%S%.f", " %H:%M:%S%.f %z", " %H:%M:%S%.f UTC", " %I:%M:%S %p"];
const GIT: &str = "%a %b %d %H:%M:%S %Y %z";
/// The years 1990 to 2100, in seconds.
const RECENT: std::ops::Range<f64> = 6.3e8..4.1e9;

#[derive(Clone, Debug)]
pub(super) enum DateFormat {
    Iso,
    Mail,
    /// Seconds, or their thousandths, millionths or billionths.
    Epoch,
    Pattern(String),
}

impl DateFormat {
    /// All that fit this cell. Only the user's, if there is one.
    pub(super) fn all_of(cell: &str, told: Option<&str>) -> Vec<Self> {
        let patterns = DAYS.iter().flat_map(|day| TIMES.map(|time| [day, time].concat()));
        let patterns = patterns.chain([GIT.into()]).map(Self::Pattern);
        let all: Vec<_> = match told {
            Some(pattern) => vec![Self::Pattern(pattern.into())],
            None if Self::Iso.read(cell).is_some() => vec![Self::Iso],
            None => [Self::Mail, Self::Epoch].into_iter().chain(patterns).collect(),
        };
        all.into_iter().filter(|format| format.read(cell).is_some()).collect()
    }

    /// A time without an offset is taken as UTC.
    pub(super) fn read(&self, cell: &str) -> Option<Timestamp> {
        match self {
            Self::Iso => cell.parse().ok().or_else(|| {
                let local = cell.parse::<DateTime>().ok().filter(|local| local.year() >= 1970)?;
                TimeZone::UTC.to_timestamp(local).ok()
            }),
            Self::Mail => rfc2822::DateTimeParser::new().parse_timestamp(cell).ok(),
            Self::Epoch => {
                let number = cell.parse::<f64>().ok()?;
                let mut seconds = [1.0, 1e3, 1e6, 1e9].into_iter().map(|unit| number / unit);
                let seconds = seconds.find(|seconds| RECENT.contains(seconds))?;
                Timestamp::from_duration(SignedDuration::from_secs_f64(seconds)).ok()
            }
            Self::Pattern(pattern) => {
                let parts = strtime::parse(pattern, cell).ok()?;
                let local = parts.to_datetime().ok().filter(|local| local.year() >= 1970)?;
                parts.offset().unwrap_or(Offset::UTC).to_timestamp(local).ok()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_has_as_many_readings_as_fit_it() {
        let readings = |cell| {
            let all = DateFormat::all_of(cell, None);
            Vec::from_iter(all.iter().map(|format| format.read(cell).unwrap().to_string()))
        };
        for cell in [
            "2024-03-20T09:00:00+02:00",
            "2024-03-20 07:00",
            "2024-03-20 09:00:00 +0200",
            "2024.03.20 8:00:00 +0100",
            "20/03/2024 07:00",
            "Wed Mar 20 02:00:00 2024 -0500",
            "Wed, 20 Mar 2024 07:00:00 GMT",
            "1710918000000",
        ] {
            assert_eq!(readings(cell), ["2024-03-20T07:00:00Z"], "{cell}");
        }
        assert_eq!(readings("03/04/2024").len(), 2);
        assert!(["6.1.12", "03/04/24", "12.5", ""].iter().all(|cell| readings(cell).is_empty()));
    }
}
