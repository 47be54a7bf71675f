//! Sizes that may depend on the cache, which is measured only where a scenario runs.

use std::str::FromStr;

use trial::units::Size;
use trial::{Error, Result};

/// A measured cache is rounded down to this, so that each hundredth of it is whole pages.
pub(super) const CACHE_GRAIN: u64 = 100 * 4096;
const MOST_BYTES: u64 = 1 << 40;
const MOST_TIMES_THE_CACHE: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Amount {
    Bytes(u64),
    HundredthsOfCache(u64),
}

impl Amount {
    pub(super) fn bytes(self, cache: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::HundredthsOfCache(hundredths) => cache / 100 * hundredths,
        }
    }

    pub(super) fn is_zero(self) -> bool {
        self.bytes(CACHE_GRAIN) == 0
    }
}

impl FromStr for Amount {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let amount = match text.strip_suffix("*cache") {
            Some(factor) => (factor.parse().ok())
                .filter(|factor| (0.01..=MOST_TIMES_THE_CACHE).contains(factor))
                .map(|factor: f64| Self::HundredthsOfCache((100.0 * factor).round() as u64)),
            None => (text.parse().ok())
                .filter(|&Size(bytes)| bytes <= MOST_BYTES)
                .map(|Size(bytes)| Self::Bytes(bytes)),
        };
        amount.ok_or_else(|| {
            Error::input(format!(
                "{text:?} is not a size; write it like 16KiB, or like 0.4*cache (from 0.01 to 100)"
            ))
        })
    }
}

/// A number of files, given as such or as the bytes that they add up to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FileCount {
    Files(u64),
    Filling(Amount),
}

impl FileCount {
    pub(super) fn files(self, file_bytes: u64, cache: u64) -> u64 {
        match self {
            Self::Files(files) => files,
            Self::Filling(total) => (total.bytes(cache) / file_bytes).max(1),
        }
    }
}

impl FromStr for FileCount {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse::<u32>() {
            Ok(0) => Err(Error::input("that is no file at all; give 1 or more")),
            Ok(files) => Ok(Self::Files(files.into())),
            Err(_) if text.ends_with(['B', 'b']) || text.ends_with("*cache") => {
                text.parse().map(Self::Filling)
            }
            Err(_) => Err(Error::input(format!(
                "is {text:?} a number of files, or their total size? Write it like 10000, or like 10KiB"
            ))),
        }
    }
}
