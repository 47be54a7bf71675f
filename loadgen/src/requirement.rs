use std::fmt::{self, Display};
use std::str::FromStr;

use trial::metrics::Description;
use trial::units::{Rate, Share, Span, figure};
use trial::{Error, Measurement, Result, Warning, codes, metrics};

use crate::Report;

/// A bound on a result: like `p99<10ms`, `failed<=0.1%` or `goodput>20k`.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    text: String,
    metric: &'static str,
    bound: f64,
    is_upper: bool,
    allows_equal: bool,
}

trial::serde_as_text!(Requirement);

impl Requirement {
    /// The code of the warning about one that was missed.
    pub const MISSED: &str = codes::REQUIREMENT_MISSED;

    /// A figure that was not measured meets nothing, and nor does a percentile that is only the timeout.
    pub fn check(&self, measurement: &Measurement) -> Option<Warning> {
        let value = measurement.value(self.metric);
        let meets = |value: f64| match value == self.bound {
            true => self.allows_equal,
            false => (value < self.bound) == self.is_upper,
        };
        let found = value.map_or("not measured".into(), figure);
        let is_at_timeout = Description::of(self.metric)
            .zip(measurement.get(&metrics::FAILED_SHARE))
            .is_some_and(|(metric, failed)| metric.is_at_timeout(failed));
        let aside = if is_at_timeout { ", the timeout at which failed requests count" } else { "" };
        let message = format!("{self} was missed: {} is {found}{aside}", self.metric);
        (is_at_timeout || !value.is_some_and(meets))
            .then(|| Warning::new(Self::MISSED, message, "lower the rate, or mend the server"))
    }

    /// Why a bound on latency that was met may yet not hold.
    pub fn doubt(&self, report: &Report) -> Option<Warning> {
        let metric = Description::of(self.metric).filter(|_| metrics::is_latency(self.metric))?;
        let samples = report.requests.scheduled;
        let (why, remedy) = match report.warnings.iter().any(|one| one.code == codes::CLOSED_LOOP) {
            true => ("a closed loop hides the time that requests would wait".into(), "give a rate"),
            // One slow request would then be all of the tail, and more.
            false if metric.is_at_timeout(1.0 / samples as f64) => {
                (format!("{samples} requests are too few for that percentile"), "send more")
            }
            false => return None,
        };
        Some(Warning::new(
            codes::REQUIREMENT_UNPROVEN,
            format!("{self} is not proven: {why}"),
            remedy,
        ))
    }

    pub(crate) fn caps(&self, metric_prefix: &str) -> bool {
        self.is_upper && self.metric.starts_with(metric_prefix)
    }
}

impl FromStr for Requirement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = || {
            Error::input(format!(
                "{text:?} is not a requirement; write it like p99<10ms (or p50, p90, p999, p9999), failed<=1% or goodput>20k"
            ))
        };
        let text = text.replace(' ', "").to_lowercase();
        let (name, rest) = text.split_at(text.find(['<', '>']).ok_or_else(wrong)?);
        let (is_upper, allows_equal) = (rest.starts_with('<'), rest[1..].starts_with('='));
        let (name, bound) = (name.replace('.', ""), &rest[1 + usize::from(allows_equal)..]);
        let time = bound.parse().map(|Span(time)| time.as_nanos() as f64 / 1e3);
        let (metric, bound) = match (name.as_str(), bound.ends_with('s')) {
            ("p50", true) => (metrics::LATENCY_P50, time),
            ("p90", true) => (metrics::LATENCY_P90, time),
            ("p99", true) => (metrics::LATENCY_P99, time),
            ("p999", true) => (metrics::LATENCY_P999, time),
            ("p9999", true) => (metrics::LATENCY_P9999, time),
            ("failed", _) if ["0", "0%"].contains(&bound) => (metrics::FAILED_SHARE, Ok(0.0)),
            ("failed", _) => (metrics::FAILED_SHARE, bound.parse().map(|Share(share)| share)),
            ("goodput", _) => (metrics::GOODPUT, bound.parse().map(|Rate(rate)| rate)),
            _ => return Err(wrong()),
        };
        Ok(Self {
            metric: metric.name(),
            bound: bound.map_err(|_| wrong())?,
            is_upper,
            allows_equal,
            text,
        })
    }
}

impl Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
