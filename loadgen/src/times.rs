//! Histograms of durations, and their percentiles.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::Nanos;

/// Durations, by default to three significant figures.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Bins", from = "Bins")]
pub(crate) struct Times(pub(crate) Histogram<u64>);

/// The significant figures, and each time that occurred with its count.
type Bins = (u8, Vec<(Nanos, u64)>);

impl From<Times> for Bins {
    fn from(times: Times) -> Self {
        (times.0.sigfig(), times.bins())
    }
}

impl From<Bins> for Times {
    fn from((figures, bins): Bins) -> Self {
        Self::with_figures(figures.min(3)).and(&bins)
    }
}

impl Default for Times {
    fn default() -> Self {
        Self::with_figures(3)
    }
}

impl Times {
    pub(crate) fn with_figures(figures: u8) -> Self {
        // Sized for all of u64 and written once, so that recording never allocates or takes a
        // page fault, which in a virtual machine can cost a millisecond.
        let mut times =
            Histogram::new_with_bounds(1, u64::MAX, figures).expect("the bounds are valid");
        std::hint::black_box(&mut times).clear();
        Self(times)
    }

    pub(crate) fn bins(&self) -> Vec<(Nanos, u64)> {
        self.0.iter_recorded().map(|bin| (bin.value_iterated_to(), bin.count_at_value())).collect()
    }

    pub(crate) fn and(mut self, bins: &[(Nanos, u64)]) -> Self {
        // Every time fits.
        bins.iter().for_each(|&(time, count)| _ = self.0.record_n(time, count));
        self
    }

    /// For what is written out: other HdrHistogram libraries refuse a range beyond i64.
    pub(crate) fn growing() -> Self {
        Self(Histogram::new(3).expect("three figures are allowed"))
    }

    #[inline]
    pub(crate) fn record(&mut self, time: Nanos) {
        self.0.saturating_record(time);
    }
}

/// In microseconds; `None` without a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub p999: Option<f64>,
    pub p9999: Option<f64>,
    pub max: Option<f64>,
    pub mean: Option<f64>,
    pub stdev: Option<f64>,
}

impl Percentiles {
    pub(crate) fn of(Times(times): &Times) -> Self {
        let micros = |nanos: f64| (!times.is_empty()).then_some(nanos / 1e3);
        let [p50, p90, p99, p999, p9999, max] = [0.5, 0.9, 0.99, 0.999, 0.9999, 1.0]
            .map(|quantile| micros(times.value_at_quantile(quantile) as f64));
        Self {
            p50,
            p90,
            p99,
            p999,
            p9999,
            max,
            mean: micros(times.mean()),
            stdev: micros(times.stdev()),
        }
    }
}
