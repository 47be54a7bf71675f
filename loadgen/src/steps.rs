//! A rate that changes during a load, in steps and ramps.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use trial::units::{Rate, Span};
use trial::{Error, Result};

use crate::{Nanos, nanos};

/// Each has a histogram of its own on every thread.
const MOST_STEPS: usize = 200;

/// Written like `1k:10s, 1k..5k:30s`: a rate, or a ramp between two, and how long it lasts.
#[derive(Clone, Debug, PartialEq)]
pub struct Steps(Vec<Step>);

trial::serde_as_text!(Steps);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Step {
    from: f64,
    to: f64,
    length: Span,
    start: Nanos,
    requests_before: f64,
}

impl Step {
    /// How much of it falls inside a window that closes at `end`.
    pub(crate) fn seconds_before(&self, end: Nanos) -> f64 {
        self.end().min(end).saturating_sub(self.start) as f64 / 1e9
    }

    fn end(&self) -> Nanos {
        self.start + nanos(self.length)
    }

    fn requests_by_end(&self) -> f64 {
        self.requests_before + self.from.midpoint(self.to) * self.length.0.as_secs_f64()
    }
}

impl Steps {
    fn last(&self) -> &Step {
        &self.0[self.0.len() - 1]
    }

    pub(crate) fn duration(&self) -> Span {
        Span(Duration::from_nanos(self.last().end()))
    }

    pub fn mean_rate(&self) -> Rate {
        Rate(self.last().requests_by_end() / self.duration().0.as_secs_f64())
    }

    pub(crate) fn all(&self) -> &[Step] {
        &self.0
    }

    /// The first rate over the mean.
    pub(crate) fn opening_share(&self) -> f64 {
        self.0[0].from / self.mean_rate().0
    }

    pub(crate) fn index_at(&self, time: Nanos) -> usize {
        self.0.partition_point(|step| step.end() <= time).min(self.0.len() - 1)
    }

    /// How many requests fall due before `time`.
    pub(crate) fn requests_by(&self, time: Nanos) -> f64 {
        let step = &self.0[self.index_at(time)];
        let seconds = step.seconds_before(time);
        let rate_then = step.from + (step.to - step.from) * seconds / step.length.0.as_secs_f64();
        step.requests_before + seconds * step.from.midpoint(rate_then)
    }

    /// When the request falls due that would be due at `steady` if the rate were always the mean.
    pub(crate) fn warp(&self, steady: f64) -> f64 {
        // The nudge puts a request on a boundary in the later step, whatever the rounding.
        let requests = steady / 1e9 * self.mean_rate().0;
        let index =
            self.0.partition_point(|step| step.requests_by_end() <= requests * (1.0 + 1e-12));
        let Some(step) = self.0.get(index) else { return steady.max(self.last().end() as f64) };
        let into = (requests - step.requests_before).max(0.0);
        let slope = (step.to - step.from) / step.length.0.as_secs_f64();
        // The root of from·t + slope·t²/2 = into, in the form that holds without a slope too.
        let rate_then = (step.from.powi(2) + 2.0 * slope * into).max(0.0).sqrt();
        step.start as f64
            + if into > 0.0 { 1e9 * into / step.from.midpoint(rate_then) } else { 0.0 }
    }
}

impl FromStr for Steps {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = |why: &dyn Display| {
            Error::input(format!(
                "cannot use the steps {text:.80?}: {why}; write them like 1k:10s,1k..5k:30s"
            ))
        };
        let rate = |text: &str| match text.trim() {
            "0" => Ok(0.0),
            text => text.parse().map(|Rate(rate)| rate).map_err(|error| wrong(&error)),
        };
        let mut steps: Vec<Step> = Vec::new();
        for part in text.split(',') {
            let (rates, length) =
                part.split_once(':').ok_or_else(|| wrong(&"one has no length"))?;
            let (from, to) = rates.split_once("..").unwrap_or((rates, rates));
            let length: Span = length.parse().map_err(|error| wrong(&error))?;
            if length.0.is_zero() || steps.len() == MOST_STEPS {
                return Err(wrong(&format_args!(
                    "there may be {MOST_STEPS}, each longer than zero"
                )));
            }
            let (start, requests_before) =
                steps.last().map_or((0, 0.0), |last| (last.end(), last.requests_by_end()));
            steps.push(Step { from: rate(from)?, to: rate(to)?, length, start, requests_before });
        }
        Ok(Self(steps))
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to, length, .. } = self;
        if from == to { write!(f, "{from}:{length}") } else { write!(f, "{from}..{to}:{length}") }
    }
}

impl Display for Steps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Step::to_string).collect::<Vec<_>>().join(","))
    }
}
