use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// The direction in which a metric improves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Better {
    Higher,
    Lower,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    pub value: f64,
    pub unit: String,
    pub better: Better,
    /// Headline metrics decide verdicts. The others only explain.
    pub headline: bool,
}

impl Metric {
    pub fn new(value: f64, unit: &str, better: Better, headline: bool) -> Self {
        Self { value, unit: unit.to_owned(), better, headline }
    }

    pub fn headline(value: f64, unit: &str, better: Better) -> Self {
        Self::new(value, unit, better, true)
    }

    pub fn explaining(value: f64, unit: &str, better: Better) -> Self {
        Self::new(value, unit, better, false)
    }

    /// Whether their values can be compared as they are.
    pub fn means_the_same_as(&self, other: &Self) -> bool {
        self.better == other.better && self.unit == other.unit
    }
}

/// One value for each second of the measured window, or each stretch of a count; `None` where there is none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub unit: String,
    pub values: Vec<Option<f64>>,
}

impl Series {
    pub fn new(unit: &str, values: impl IntoIterator<Item = Option<f64>>) -> Self {
        Self { unit: unit.to_owned(), values: values.into_iter().collect() }
    }
}
