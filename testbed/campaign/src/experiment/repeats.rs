use agent::spec::shorthand::Shorthand;
use serde::{Deserialize, Serialize};
use trial::units::Share;
use trial::{Error, Result};

const MOST: u32 = 1000;
/// Two repeats that happen to agree would stop a benchmark far too early.
const FEWEST_TO_STOP_EARLY: u32 = 3;

/// A benchmark gets `min` rounds, and then more until its intervals are within `precision`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Repeats {
    pub(crate) min: u32,
    pub(crate) max: u32,
    pub(crate) precision: Share,
}

impl Default for Repeats {
    fn default() -> Self {
        Self { min: FEWEST_TO_STOP_EARLY, max: 15, precision: Share(0.02) }
    }
}

impl Repeats {
    pub(super) fn exactly(count: u32) -> Self {
        Self { min: count, max: count, ..Self::default() }
    }

    pub(super) fn check(&self) -> Result<()> {
        match (self.min, self.max) {
            (_, max) if !(1..=MOST).contains(&max) => {
                Err(Error::input(format!("repeats must be from 1 to {MOST}")))
            }
            (min, max) if min > max => {
                Err(Error::input(format!("min must be at most max, which is {max}")))
            }
            (min, max) if min < max.min(FEWEST_TO_STOP_EARLY) => {
                Err(Error::input(format!("min must be at least {FEWEST_TO_STOP_EARLY}")))
            }
            _ => Ok(()),
        }
    }
}

impl Shorthand for Repeats {
    type Full = Self;
    const EXPECTED: &str = "a count, or a table such as { min = 3, max = 15, precision = \"2%\" }";

    fn from_full(repeats: Self) -> Self {
        repeats
    }

    fn from_number(count: i64) -> Option<Self> {
        count.try_into().ok().map(Self::exactly)
    }
}
