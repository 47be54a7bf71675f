use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use fileset::SIZE_CLASSES;
use hdrhistogram::serialization::{Serializer, V2DeflateSerializer};
use serde::{Deserialize, Serialize};
use trial::{Series, Warning, codes, metrics};

use crate::tally::{MOST_SERVED, Second, Slice, Tally};
use crate::times::{Percentiles, Times};
use crate::{Failure, Load, Outcomes, Playlist, SECOND, doubts};

/// The requests for files of one size or for one URL, or those due in one step. Latency has two figures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub requests: Outcomes,
    /// The rate at which they really fell due.
    pub scheduled_rps: f64,
    pub latency_us: Percentiles,
}

impl Part {
    /// `spans` has each part's name, and its length in seconds.
    fn all(spans: impl Iterator<Item = (String, f64)>, slices: &[Slice]) -> Vec<Self> {
        let asked = spans.zip(slices).filter(|(_, slice)| slice.outcomes.scheduled > 0);
        let part = |((name, seconds), slice): ((String, f64), &Slice)| Self {
            name,
            requests: slice.outcomes,
            scheduled_rps: slice.outcomes.scheduled as f64 / seconds.max(1e-9),
            latency_us: Percentiles::of(&slice.latency),
        };
        asked.map(part).collect()
    }
}

/// What became of a load.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// False if the generator, not the server, spoiled the figures.
    pub valid: bool,
    pub interrupted: bool,
    pub warnings: Vec<Warning>,
    /// The rate asked for; `None` in a closed loop.
    pub offered_rps: Option<f64>,
    /// The rate at which requests really fell due. Slow replies stretch sessions, which lowers it.
    pub scheduled_rps: f64,
    /// What that would have been if every reply had been instant; `None` in a closed loop.
    pub planned_rps: Option<f64>,
    /// The window over which rates are taken.
    pub duration_s: f64,
    /// When the last `ok` reply in the window ended.
    pub last_ok_s: f64,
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
    /// Of a list: its 100 most frequent URLs, the most frequent first, and all others together.
    pub by_url: Vec<Part>,
    pub failures: Vec<Failure>,
    /// How many whole replies had each status.
    pub statuses: BTreeMap<u16, u64>,
    /// How many failed requests count in the latencies at the timeout.
    pub counted_at_timeout: u64,
    /// From due time to last byte. A request that the server failed counts at the timeout.
    pub latency_us: Percentiles,
    /// From sending to last byte, of whole replies.
    pub service_us: Percentiles,
    /// From due time to first byte, of `ok` replies.
    pub first_byte_us: Percentiles,
    /// Of a TLS handshake that succeeded, from the client's hello to the server's last word.
    pub handshake_us: Percentiles,
    pub handshakes: u64,
    pub handshakes_resumed: u64,
    /// The version and cipher of the first handshake.
    pub tls: Option<String>,
    /// From due time until the generator came to it.
    pub send_lag_us: Percentiles,
    pub bodies_verified: u64,
    pub connections: u64,
    /// Connections opened in place of one that the server closed.
    pub reconnects: u64,
    /// Bursts sent again because a reused connection closed without a byte of reply; in HTTP/2,
    /// requests, and also because the server refused their streams.
    pub retries: u64,
    pub generator_cpu_s: f64,
    /// The longest that any one thread waited for a CPU, where the system tells.
    pub generator_cpu_wait_s: Option<f64>,
    pub series: BTreeMap<String, Series>,
    /// Nanoseconds, in HdrHistogram's compressed V2 encoding and base64.
    pub histograms: BTreeMap<String, String>,
    /// HdrHistogram's interval log of latency, if the load asked for one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval_log: Option<String>,
    /// The files served in the window, in order, if the load asked and there were not too many.
    #[serde(skip)]
    pub served: Option<Vec<u32>>,
    /// The times to the first byte and to the last of each `ok` reply, in order, if the load asked.
    #[serde(skip)]
    pub times: Vec<[Duration; 2]>,
}

impl Report {
    /// The codes of the warnings that hold whatever the clock counts.
    pub const ABOUT_REPLIES: [&str; 2] = [codes::MOSTLY_REDIRECTS, codes::CONTENT_ENCODING];

    pub(crate) fn new(load: &Load, mut tally: Tally) -> Self {
        tally.end = tally.end.max(1);
        tally.served.sort();
        let has_all_served = load.lists_served && tally.served.len() < MOST_SERVED;
        let duration_s = tally.end as f64 / 1e9;
        let total = |field: fn(&Second) -> u64| tally.seconds.iter().map(field).sum::<u64>();
        let warnings = doubts::about(load, &tally);
        let sizes = SIZE_CLASSES.iter().map(|name| (name.to_string(), duration_s));
        let steps = load.steps.iter().flat_map(|steps| steps.all());
        let steps = steps.map(|step| (step.to_string(), step.seconds_before(tally.end)));
        let urls = load.playlist.iter().flat_map(Playlist::row_names).map(|url| (url, duration_s));
        let handshakes = tally.handshakes.as_ref();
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
            scheduled_rps: tally.outcomes.scheduled as f64 / duration_s,
            planned_rps: load.rate.map(|_| tally.planned as f64 / duration_s),
            duration_s,
            last_ok_s: tally.last_ok as f64 / 1e9,
            goodput_rps: total(|second| second.ok) as f64 / duration_s,
            throughput_mbps: megabits(total(|second| second.ok_body_bytes)) / duration_s,
            body_bytes: tally.ok_body_bytes,
            window_body_bytes: total(|second| second.body_bytes),
            requests: tally.outcomes,
            by_size: Part::all(sizes, &tally.by_size),
            by_step: Part::all(steps, &tally.by_step),
            by_url: Part::all(urls, &tally.by_url),
            statuses: tally.statuses.clone(),
            counted_at_timeout: tally.counted_at_timeout,
            failures: tally.failures(),
            interval_log: None,
            latency_us: Percentiles::of(&tally.latency),
            service_us: Percentiles::of(&tally.service),
            first_byte_us: Percentiles::of(&tally.first_byte),
            handshake_us: handshakes.map(|all| Percentiles::of(&all.times)).unwrap_or_default(),
            handshakes: handshakes.map_or(0, |all| all.times.0.len()),
            handshakes_resumed: handshakes.map_or(0, |all| all.resumed),
            tls: handshakes.and_then(|all| all.terms.clone()),
            send_lag_us: Percentiles::of(&tally.send_lag),
            bodies_verified: tally.verified,
            connections: tally.connections,
            reconnects: tally.reconnects,
            retries: tally.retries,
            generator_cpu_s: tally.cpu.as_secs_f64(),
            generator_cpu_wait_s: tally.cpu_wait.map(|wait| wait.as_secs_f64()),
            served: has_all_served.then(|| tally.served.iter().map(|&(_, file)| file).collect()),
            times: tally.times.iter().map(|times| times.map(Duration::from_nanos)).collect(),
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
        of(metrics::SCHEDULED.name(), "1/s", |second| Some(second.scheduled as f64)),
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
