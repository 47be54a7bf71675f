use analysis::{Table, row};
use loadgen::{Interval, Outcome, Outcomes, Part, Percentiles, Report, Requirement, Search};
use trial::units::{Rate, figure, rounded_size};

use crate::output::{table, warnings};

pub(super) fn report(report: &Report) -> String {
    let pace = report.offered_rps.map_or("closed-loop, flat out".into(), |rate| {
        let mean = if report.by_step.is_empty() { "" } else { "a mean of " };
        format!("open-loop at {mean}{} requests a second", figure(rate))
    });
    let ending = if report.interrupted { ", interrupted" } else { "" };
    let times = [
        ("latency", report.latency_us),
        ("service", report.service_us),
        ("send lag", report.send_lag_us),
    ];
    let mut text = format!(
        "{} s {pace}{ending}\n\
         goodput   {} requests a second, {} Mbit/s\n\
         requests  {}\n\
         bodies    {}, {} checked byte for byte\n\
         opened    {} connections, {} of them after the server closed one\n\n{}",
        figure(report.duration_s),
        figure(report.goodput_rps),
        figure(report.throughput_mbps),
        outcomes(&report.requests),
        rounded_size(report.body_bytes),
        report.bodies_verified,
        report.connections,
        report.reconnects,
        table(&Table::new(
            row!["µs", "p50", "p90", "p99", "p99.9", "max"],
            1,
            times.map(percentile_row)
        )),
    );
    let failures =
        report.failures.iter().map(|failure| format!("{} {}\n", failure.count, failure.cause));
    let sections =
        [parts("step", &report.by_step), parts("file size", &report.by_size), failures.collect()];
    sections
        .iter()
        .filter(|section| !section.is_empty())
        .for_each(|section| text += &format!("\n{section}"));
    format!("{text}\n{}", warnings(&report.warnings))
}

fn outcomes(requests: &Outcomes) -> String {
    let shown = requests.iter().filter(|&(outcome, count)| count > 0 || outcome == Outcome::Ok);
    let parts: Vec<_> = shown.map(|(outcome, count)| format!("{count} {outcome}")).collect();
    format!("{} scheduled: {}", requests.scheduled, parts.join(", "))
}

fn percentile_row((name, times): (&str, Percentiles)) -> Vec<String> {
    let cells = [times.p50, times.p90, times.p99, times.p999, times.max].map(time);
    [name.to_owned()].into_iter().chain(cells).collect()
}

fn time(microseconds: Option<f64>) -> String {
    microseconds.map_or("–".into(), figure)
}

fn parts(title: &str, parts: &[Part]) -> String {
    let row = |Part { name, requests, latency_us, .. }: &Part| {
        row![name, outcomes(requests), time(latency_us.p50), time(latency_us.p99)]
    };
    table(&Table::new(row![title, "requests", "p50 µs", "p99 µs"], 2, parts.iter().map(row)))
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
        "at {rate} a second: p99 {} µs, {}{doubt}",
        time(report.latency_us.p99),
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
    format!("{answer}\n\n{}", telling.map_or(String::new(), report))
}
