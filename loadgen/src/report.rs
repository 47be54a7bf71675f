use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use fileset::SIZE_CLASSES;
use hdrhistogram::serialization::{Serializer, V2DeflateSerializer};
use serde::{Deserialize, Serialize};
use trial::{Series, Warning, metrics};

use crate::tally::{MOST_SERVED, Second, Slice, Tally, Times};
use crate::{Load, Outcome, Outcomes, SECOND, doubts};

/// In microseconds; `None` without a sample.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Percentiles {
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub p999: Option<f64>,
    pub max: Option<f64>,
}

impl Percentiles {
    pub(crate) fn of(Times(times): &Times) -> Self {
        let at =
            |quantile| (!times.is_empty()).then(|| times.value_at_quantile(quantile) as f64 / 1e3);
        Self { p50: at(0.5), p90: at(0.9), p99: at(0.99), p999: at(0.999), max: at(1.0) }
    }
}

/// The requests for files of one size, or those due in one step. Latency has two figures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Part {
    pub name: String,
    pub requests: Outcomes,
    pub latency_us: Percentiles,
}

impl Part {
    fn all(names: impl IntoIterator<Item = impl ToString>, slices: &[Slice]) -> Vec<Self> {
        let asked = names.into_iter().zip(slices).filter(|(_, slice)| slice.outcomes.scheduled > 0);
        let part = |(name, slice): (_, &Slice)| Self {
            name: ToString::to_string(&name),
            requests: slice.outcomes,
            latency_us: Percentiles::of(&slice.latency),
        };
        asked.map(part).collect()
    }
}

/// The requests that failed for one cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    pub outcome: String,
    /// Completes "7 requests …".
    pub cause: String,
    pub count: u64,
}

impl Failure {
    /// The most frequent first.
    pub(crate) fn all(tally: &Tally) -> Vec<Self> {
        let statuses = tally
            .bad_statuses
            .iter()
            .map(|(status, &count)| (Outcome::BadStatus, format!("got status {status}"), count));
        let others = tally.outcomes.iter().filter(|&(outcome, count)| {
            count > 0 && !matches!(outcome, Outcome::Ok | Outcome::BadStatus)
        });
        let mut failures: Vec<_> = statuses
            .chain(others.map(|(outcome, count)| (outcome, outcome.in_words().into(), count)))
            .map(|(outcome, cause, count)| Self { outcome: outcome.to_string(), cause, count })
            .collect();
        failures.sort_by_key(|failure| std::cmp::Reverse(failure.count));
        failures
    }
}

/// What became of a load.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// False if the generator, not the server, spoiled the figures.
    pub valid: bool,
    pub interrupted: bool,
    pub warnings: Vec<Warning>,
    /// The rate asked for; `None` in a closed loop.
    pub offered_rps: Option<f64>,
    /// The window over which rates are taken.
    pub duration_s: f64,
    /// `ok` replies completed inside the window.
    pub goodput_rps: f64,
    pub throughput_mbps: f64,
    /// Of all `ok` replies.
    pub body_bytes: u64,
    /// Received inside the window, whatever the outcome.
    pub window_body_bytes: u64,
    pub requests: Outcomes,
    /// Empty without a file set.
    pub by_size: Vec<Part>,
    pub by_step: Vec<Part>,
    pub failures: Vec<Failure>,
    /// From due time to last byte. A request that the server failed counts at the timeout.
    pub latency_us: Percentiles,
    /// From sending to last byte, of whole replies.
    pub service_us: Percentiles,
    /// From due time until the generator came to it.
    pub send_lag_us: Percentiles,
    pub bodies_verified: u64,
    pub connections: u64,
    /// Connections opened in place of one that the server closed.
    pub reconnects: u64,
    /// Bursts sent again because a reused connection closed without a byte of reply.
    pub retries: u64,
    pub generator_cpu_s: f64,
    pub series: BTreeMap<String, Series>,
    /// Nanoseconds, in HdrHistogram's compressed V2 encoding and base64.
    pub histograms: BTreeMap<String, String>,
    /// HdrHistogram's interval log of latency, if the load asked for one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval_log: Option<String>,
    /// The files served in the window, in order, if the load asked and there were not too many.
    #[serde(skip)]
    pub served: Option<Vec<u32>>,
}

impl Report {
    pub(crate) fn new(load: &Load, mut tally: Tally) -> Self {
        tally.end = tally.end.max(1);
        tally.served.sort();
        let has_all_served = load.lists_served && tally.served.len() < MOST_SERVED;
        let duration_s = tally.end as f64 / 1e9;
        let total = |field: fn(&Second) -> u64| tally.seconds.iter().map(field).sum::<u64>();
        let warnings = doubts::about(load, &tally);
        let times = [
            ("latency", &tally.latency),
            ("service", &tally.service),
            ("send_lag", &tally.send_lag),
        ];
        Self {
            valid: !warnings.iter().any(|warning| warning.invalidates),
            interrupted: tally.interrupted,
            warnings,
            offered_rps: load.rate.map(|rate| rate.0),
            duration_s,
            goodput_rps: total(|second| second.ok) as f64 / duration_s,
            throughput_mbps: megabits(total(|second| second.ok_body_bytes)) / duration_s,
            body_bytes: tally.ok_body_bytes,
            window_body_bytes: total(|second| second.body_bytes),
            requests: tally.outcomes,
            by_size: Part::all(SIZE_CLASSES, &tally.by_size),
            by_step: Part::all(load.steps.iter().flat_map(|steps| steps.all()), &tally.by_step),
            failures: Failure::all(&tally),
            interval_log: None,
            latency_us: Percentiles::of(&tally.latency),
            service_us: Percentiles::of(&tally.service),
            send_lag_us: Percentiles::of(&tally.send_lag),
            bodies_verified: tally.verified,
            connections: tally.connections,
            reconnects: tally.reconnects,
            retries: tally.retries,
            generator_cpu_s: tally.cpu.as_secs_f64(),
            served: has_all_served.then(|| tally.served.iter().map(|&(_, file)| file).collect()),
            series: series(&tally),
            histograms: times
                .iter()
                .filter_map(|&(name, times)| Some((name.into(), encode(times)?)))
                .collect(),
        }
    }
}

fn megabits(bytes: u64) -> f64 {
    bytes as f64 * 8.0 / 1e6
}

/// Whole seconds only: a rate over the last few milliseconds would be noise.
fn series(tally: &Tally) -> BTreeMap<String, Series> {
    let of = |name: &str, unit, value: fn(Second) -> Option<f64>| {
        let second = |index| tally.seconds.get(index as usize).copied().unwrap_or_default();
        (name.to_owned(), Series::new(unit, (0..tally.end / SECOND).map(second).map(value)))
    };
    BTreeMap::from([
        of(metrics::GOODPUT.name(), "1/s", |second| Some(second.ok as f64)),
        of("failed_per_s", "1/s", |second| Some(second.failed as f64)),
        of(metrics::THROUGHPUT.name(), "Mbit/s", |second| Some(megabits(second.ok_body_bytes))),
        of("latency_max_us", "µs", |second| {
            (second.slowest > 0).then_some(second.slowest as f64 / 1e3)
        }),
    ])
}

fn encode(Times(times): &Times) -> Option<String> {
    let Times(mut fitted) = Times::growing();
    fitted.add(times).ok()?;
    let mut bytes = Vec::new();
    V2DeflateSerializer::new().serialize(&fitted, &mut bytes).ok()?;
    Some(BASE64_STANDARD.encode(bytes))
}
