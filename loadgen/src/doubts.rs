//! The generator's checks on itself.

use std::collections::BTreeMap;

use fileset::SIZE_CLASSES;
use trial::units::{Share, figure};
use trial::{Warning, codes};

use crate::sys::{self, Limit};
use crate::tally::{Slice, Tally};
use crate::{Failure, Load, MILLISECOND, Nanos, Outcome};

/// A busy machine's scheduler delays a thread by a few milliseconds now and then. More than this
/// at the 99th percentile spoils a run, unless it is lost in latencies ten times as long.
const TOLERABLE_LAG: Nanos = 10 * MILLISECOND;
/// A gap this long bunches arrivals and ages unread replies, however slow the server is.
const TOLERABLE_STALL: Nanos = 500 * MILLISECOND;
const NOTICEABLE_LAG: Nanos = MILLISECOND;
/// With fewer, the 99th percentile is merely the maximum.
const FEW_SAMPLES: u64 = 100;
/// Files of one size fail this many times as often as the rest, and too often for chance.
const BIAS: f64 = 3.0;
const FEWEST_BIASED: f64 = 10.0;
const BUSY_SHARE: f64 = 0.95;
/// A shorter run is mostly its start, when connections are opened.
const SHORTEST_BUSY_RUN: Nanos = 200 * MILLISECOND;

const MORE_CPU: &str =
    "give the generator more threads and idle cores of its own, or lower the rate";

pub(crate) fn about(load: &Load, tally: &Tally) -> Vec<Warning> {
    let lag = lag(tally);
    // The first doubt that spoils a trial is told as its cause.
    let host = lag.as_ref().and_then(|lag| host_busy(tally, lag));
    let limits = tally.limits.iter().map(|(&limit, &count)| limit_reached(limit, count));
    let others = [
        lag,
        books(tally),
        no_goodput(tally),
        redirects(tally),
        encoded_bodies(tally),
        size_bias(tally),
        held_for_handshakes(tally),
        few_samples(tally),
        busy(load, tally),
        closed_loop(load),
        threads_capped(load, tally),
    ];
    host.into_iter().chain(limits).chain(others.into_iter().flatten()).collect()
}

fn milliseconds(time: Nanos) -> String {
    format!("{} ms", figure(time as f64 / 1e6))
}

fn lag(tally: &Tally) -> Option<Warning> {
    let lag = tally.send_lag.0.value_at_quantile(0.99);
    let latency = tally.latency.0.value_at_quantile(0.99);
    let worst = worst_lag(tally);
    let message = format!(
        "the generator fell behind by {} at the 99th percentile and {} at worst",
        milliseconds(lag),
        milliseconds(worst)
    );
    if worst > TOLERABLE_STALL || lag > TOLERABLE_LAG.max(latency / 10) {
        return Some(Warning::invalidating(codes::GENERATOR_LAG, message, MORE_CPU));
    }
    (lag > NOTICEABLE_LAG.max(latency / 2)).then(|| {
        Warning::new(
            codes::LAG_IN_LATENCY,
            format!("{message}, which is much of the tail latency"),
            MORE_CPU,
        )
    })
}

/// Lag is the host's doing if the generator spent longer waiting for a CPU than it fell behind.
fn host_busy(tally: &Tally, lag: &Warning) -> Option<Warning> {
    let waited = tally.cpu_wait?.as_nanos() as Nanos;
    let message = format!(
        "other work on the host kept the generator waiting for a CPU for {} of the time",
        Share(waited as f64 / tally.end.max(waited).max(1) as f64)
    );
    let mut warning = Warning::new(
        codes::HOST_BUSY,
        message,
        "stop that work, or keep it off the generator's cores",
    );
    warning.invalidates = lag.invalidates;
    // A generator that never sleeps is its own limit, whatever else runs.
    let is_saturated = tally.busiest_share > BUSY_SHARE;
    (waited >= worst_lag(tally) && !is_saturated).then_some(warning)
}

fn worst_lag(tally: &Tally) -> Nanos {
    tally.longest_stall.max(tally.send_lag.0.max())
}

fn limit_reached(limit: Limit, count: u64) -> Warning {
    let (what, remedy) = match limit {
        Limit::Descriptors => {
            let limit =
                sys::descriptor_limit().map_or(String::new(), |limit| format!(" is {limit}"));
            (
                format!("file descriptors (RLIMIT_NOFILE{limit})"),
                "raise `ulimit -Hn` or cap the connections",
            )
        }
        Limit::Ports => (
            format!("local ports ({})", sys::PORT_RANGE_SETTING),
            "widen that range, add source addresses, or cap the connections",
        ),
        Limit::Memory => ("memory for waiting requests".into(), "lower the rate or the timeout"),
        Limit::Time => ("time".into(), MORE_CPU),
    };
    let message = format!("the generator ran out of {what} for {count} requests");
    Warning::invalidating(codes::CLIENT_LIMIT, message, remedy)
}

fn books(tally: &Tally) -> Option<Warning> {
    let (scheduled, settled) = (tally.outcomes.scheduled, tally.outcomes.settled());
    (scheduled != settled).then(|| {
        let message = format!("{scheduled} requests were scheduled and {settled} have an outcome");
        Warning::invalidating(
            codes::UNACCOUNTED_REQUESTS,
            message,
            "report this as a bug in coldserve",
        )
    })
}

fn no_goodput(tally: &Tally) -> Option<Warning> {
    let mut failures = tally.failures().into_iter().filter(|_| tally.outcomes[Outcome::Ok] == 0);
    let Failure { count, cause, .. } =
        failures.find(|failure| failure.outcome != Outcome::Abandoned.to_string())?;
    let remedy = "check the URL, and that the server is up and has the files";
    Some(Warning::new(codes::NO_GOODPUT, format!("no request succeeded: {count} {cause}"), remedy))
}

/// With a file set these fail, and are told as failures.
fn redirects(tally: &Tally) -> Option<Warning> {
    let count = |statuses: &BTreeMap<u16, u64>| -> u64 {
        statuses.range(300..400).filter(|&(&status, _)| status != 304).map(|(_, count)| count).sum()
    };
    let passed = count(&tally.statuses) - count(&tally.bad_statuses);
    let replies: u64 = tally.statuses.values().sum();
    (2 * passed > replies).then(|| {
        let message =
            format!("{passed} of {replies} replies were redirects, which are not followed");
        Warning::new(codes::MOSTLY_REDIRECTS, message, "ask for the URL that they lead to")
    })
}

fn encoded_bodies(tally: &Tally) -> Option<Warning> {
    let (encoding, count) = tally.corrupt_encodings.iter().max_by_key(|&(_, count)| count)?;
    Some(Warning::new(
        codes::CONTENT_ENCODING,
        format!(
            "{count} bodies differ from their files because they came with Content-Encoding: {encoding}"
        ),
        "send no Accept-Encoding header, or turn the server's compression off",
    ))
}

fn threads_capped(load: &Load, tally: &Tally) -> Option<Warning> {
    (tally.threads_left_out > 0).then(|| {
        let ran = load.threads - tally.threads_left_out;
        let message = format!(
            "{ran} threads sent the same requests as {} would have, for lack of CPUs",
            load.threads
        );
        Warning::new(codes::THREADS_CAPPED, message, "ask for no more threads than there are CPUs")
    })
}

/// A server can win on requests a second by starving large files.
fn size_bias(tally: &Tally) -> Option<Warning> {
    // Without those that were merely in a failed session, or never reached the server.
    let counts = |slice: &Slice| {
        let own = slice.outcomes.failed()
            - slice.outcomes[Outcome::Abandoned]
            - slice.outcomes[Outcome::ClientLimit];
        (own as f64, (own + slice.outcomes[Outcome::Ok]) as f64)
    };
    let sum = |slices: &[Slice]| {
        slices.iter().map(counts).fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1))
    };
    let (failed, asked) = sum(&tally.by_size);
    let classes = SIZE_CLASSES.iter().zip(tally.by_size.iter().map(counts));
    let biased = classes.filter(|&(_, (own_failed, own_asked))| {
        // Against a handful of other requests, any share would pass for a bias.
        own_failed >= FEWEST_BIASED
            && (asked - own_asked) * own_failed / own_asked >= FEWEST_BIASED
            && own_failed / own_asked > BIAS * (failed - own_failed) / (asked - own_asked)
    });
    let shares =
        biased.map(|(name, (failed, asked))| format!("{} of files {name}", Share(failed / asked)));
    let shares = Some(shares.collect::<Vec<_>>()).filter(|shares| !shares.is_empty())?;
    let message = format!(
        "failures fall mostly on some sizes: {}, against {} overall",
        shares.join(" and "),
        Share(failed / asked)
    );
    Some(Warning::new(
        codes::SIZE_BIAS,
        message,
        "judge by throughput, and not by requests a second alone",
    ))
}

/// Once it is one in a hundred, the wait shows in the 99th percentile.
fn held_for_handshakes(tally: &Tally) -> Option<Warning> {
    let held = tally.held_for_handshakes;
    (100 * held > tally.outcomes.scheduled).then(|| {
        Warning::new(
            codes::HELD_FOR_HANDSHAKES,
            format!("{held} requests waited for a connection while handshakes were under way, which counts in latency"),
            "give a cap on connections, up to which they are opened without delay",
        )
    })
}

fn few_samples(tally: &Tally) -> Option<Warning> {
    let samples = tally.latency.0.len();
    (samples < FEW_SAMPLES).then(|| {
        let message = format!("the percentiles rest on only {samples} samples");
        Warning::new(codes::FEW_SAMPLES, message, "run longer or at a higher rate")
    })
}

/// A generator without CPU to spare may send on time and yet leave replies unread, which would
/// pass for the server's latency.
fn busy(load: &Load, tally: &Tally) -> Option<Warning> {
    let message = "a generator thread had no CPU to spare, so the figures may show its limit and not the server's";
    let mut warning = Warning::new(codes::GENERATOR_BUSY, message, MORE_CPU);
    warning.invalidates = load.rate.is_some();
    (tally.busiest_share > BUSY_SHARE && tally.end >= SHORTEST_BUSY_RUN).then_some(warning)
}

fn closed_loop(load: &Load) -> Option<Warning> {
    let message = "the load was closed-loop, so a slow reply held back the next request";
    load.rate
        .is_none()
        .then(|| Warning::new(codes::CLOSED_LOOP, message, "give a rate to measure latency"))
}
