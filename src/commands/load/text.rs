use analysis::{Table, row};
use loadgen::{Interval, Outcome, Outcomes, Part, Percentiles, Report, Requirement, Search};
use trial::units::{Rate, figure, rounded_size};

use crate::output::{table, warnings};

/// A schedule within this share of the rate asked for is told as that rate alone.
const AS_ASKED: f64 = 0.005;
/// The JSON has the rest.
const URLS_SHOWN: usize = 20;
const BAR_WIDTH: u64 = 40;

pub(super) fn report(report: &Report, with_spectrum: bool) -> String {
    let ending = if report.interrupted { ", interrupted" } else { "" };
    let failed = report.counted_at_timeout as f64 / report.requests.scheduled as f64;
    let times = [
        percentile_row("latency", report.latency_us, failed),
        percentile_row("first byte", report.first_byte_us, 0.0),
        percentile_row("service", report.service_us, 0.0),
        percentile_row("send lag", report.send_lag_us, 0.0),
    ];
    let handshakes =
        report.tls.as_ref().map(|_| percentile_row("handshake", report.handshake_us, 0.0));
    let tls = report.tls.as_ref().map_or(String::new(), |terms| {
        format!(
            "tls       {terms}; {} handshakes, {} of them resumed\n",
            report.handshakes, report.handshakes_resumed
        )
    });
    let header = row!["µs", "p50", "p90", "p99", "p99.9", "p99.99", "max", "mean", "stdev"];
    let statuses: Vec<_> =
        report.statuses.iter().map(|(status, count)| format!("{count} of {status}")).collect();
    let mut text = format!(
        "{} s {}{ending}\n\
         goodput   {} requests a second, {} Mbit/s\n\
         requests  {}\n\
         statuses  {}\n\
         bodies    {}, {} checked byte for byte\n\
         opened    {} connections, {} of them after the server closed one\n{tls}\n{}",
        figure(report.duration_s),
        pace(report),
        figure(report.goodput_rps),
        figure(report.throughput_mbps),
        outcomes(&report.requests),
        if statuses.is_empty() { "no whole reply".into() } else { statuses.join(", ") },
        rounded_size(report.body_bytes),
        report.bodies_verified,
        report.connections,
        report.reconnects,
        table(&Table::new(header, 1, times.into_iter().chain(handshakes))),
    );
    if report.counted_at_timeout > 0 {
        text += &format!(
            "* the timeout, at which the {} failed requests count\n",
            report.counted_at_timeout
        );
    }
    let failures =
        report.failures.iter().map(|failure| format!("{} {}\n", failure.count, failure.cause));
    let sections = [
        histogram(report),
        if with_spectrum { spectrum(report) } else { String::new() },
        parts("step", &report.by_step),
        parts("file size", &report.by_size),
        urls(&report.by_url),
        failures.collect(),
    ];
    sections
        .iter()
        .filter(|section| !section.is_empty())
        .for_each(|section| text += &format!("\n{section}"));
    format!("{text}\n{}", warnings(&report.warnings))
}

/// Sessions and random arrivals may offer much less than was asked for.
fn pace(report: &Report) -> String {
    let Some(asked) = report.offered_rps else { return "closed-loop, flat out".into() };
    let mean = if report.by_step.is_empty() { "" } else { "a mean of " };
    match (report.scheduled_rps / asked - 1.0).abs() <= AS_ASKED {
        true => format!("open-loop at {mean}{} requests a second", figure(asked)),
        false => format!(
            "open-loop at {mean}{} requests a second, where {} were asked for",
            figure(report.scheduled_rps),
            figure(asked)
        ),
    }
}

fn outcomes(requests: &Outcomes) -> String {
    let shown = requests.iter().filter(|&(outcome, count)| count > 0 || outcome == Outcome::Ok);
    let parts: Vec<_> = shown.map(|(outcome, count)| format!("{count} {outcome}")).collect();
    format!("{} scheduled: {}", requests.scheduled, parts.join(", "))
}

/// `failed` is the share of the requests that count at the timeout.
fn percentile_row(name: &str, times: Percentiles, failed: f64) -> Vec<String> {
    let Percentiles { p50, p90, p99, p999, p9999, max, mean, stdev, .. } = times;
    let tails = [(p50, 0.5), (p90, 0.1), (p99, 0.01), (p999, 0.001), (p9999, 0.0001), (max, 0.0)];
    let cells = tails.map(|(microseconds, tail)| marked(microseconds, failed > tail));
    [name.to_owned()].into_iter().chain(cells).chain([mean, stdev].map(time)).collect()
}

fn histogram(report: &Report) -> String {
    let bins = report.latency_histogram();
    let most = bins.iter().map(|&(_, count)| count).max().unwrap_or(1);
    let line = |&(bound, count): &(u64, u64)| {
        let bar = "#".repeat((count * BAR_WIDTH).div_ceil(most) as usize);
        format!("{:>13} µs {:>11}  {bar}", figure(bound as f64), count).trim_end().to_owned() + "\n"
    };
    let title = (!bins.is_empty()).then(|| format!("{:>16} {:>11}\n", "latency up to", "requests"));
    title.into_iter().chain(bins.iter().map(line)).collect()
}

fn spectrum(report: &Report) -> String {
    let row = |(quantile, microseconds): (f64, f64)| {
        row![format!("{:.5}%", 100.0 * quantile), figure(microseconds)]
    };
    table(&Table::new(
        row!["percentile", "latency µs"],
        0,
        report.latency_spectrum().into_iter().map(row),
    ))
}

fn urls(all: &[Part]) -> String {
    let shown = parts("URL", &all[..all.len().min(URLS_SHOWN)]);
    if all.len() > URLS_SHOWN { shown + "--json has more URLs\n" } else { shown }
}

fn marked(microseconds: Option<f64>, is_timeout: bool) -> String {
    format!("{}{}", if is_timeout && microseconds.is_some() { "*" } else { "" }, time(microseconds))
}

fn time(microseconds: Option<f64>) -> String {
    microseconds.map_or("–".into(), figure)
}

fn parts(title: &str, parts: &[Part]) -> String {
    let row = |Part { name, requests, scheduled_rps, latency_us, .. }: &Part| {
        let failed = failed_by_server(requests);
        let [p50, p99] = [(latency_us.p50, 0.5), (latency_us.p99, 0.01)]
            .map(|(microseconds, tail)| marked(microseconds, failed > tail));
        row![name, outcomes(requests), figure(*scheduled_rps), p50, p99]
    };
    let header = row![title, "requests", "a second", "p50 µs", "p99 µs"];
    table(&Table::new(header, 2, parts.iter().map(row)))
}

/// Their share of the requests that have a latency.
fn failed_by_server(requests: &Outcomes) -> f64 {
    let unsent = requests[Outcome::ClientLimit];
    (requests.failed() - unsent) as f64 / (requests.scheduled - unsent) as f64
}

pub(super) fn second(interval: &Interval) -> String {
    let latency = interval.latency_us();
    format!(
        "{:>4} s {:>9} ok {:>7} failed {:>8} Mbit/s   p50 {:>9}  p99 {:>9}  max {:>9} µs",
        interval.second + 1,
        figure(interval.ok as f64),
        figure(interval.failed as f64),
        figure(interval.body_bytes as f64 * 8.0 / 1e6),
        time(latency.p50),
        time(latency.p99),
        time(latency.max)
    )
}

pub(super) fn attempt(rate: Rate, report: &Report) -> String {
    let doubt = if report.valid { "" } else { "; the generator gave out" };
    format!(
        "at {rate} a second: p99 {} µs{}, {}{doubt}",
        time(report.latency_us.p99),
        if failed_by_server(&report.requests) > 0.01 { " (the timeout)" } else { "" },
        outcomes(&report.requests)
    )
}

pub(super) fn search(found: &Search, target: &[Requirement], telling: Option<&Report>) -> String {
    let target = target.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
    let answer = match &found.highest {
        None => format!("No rate meets {target}."),
        Some((rate, _)) if found.is_lower_bound => format!(
            "{rate} requests a second meets {target}. The generator could do no more, and the server may."
        ),
        Some((rate, _)) => {
            format!("{rate} requests a second is the highest rate that meets {target}.")
        }
    };
    format!("{answer}\n\n{}", telling.map_or(String::new(), |telling| report(telling, false)))
}
