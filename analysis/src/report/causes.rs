//! What single trials kept as evidence: miss curves, tables, and the output of users' commands.

use maud::{Markup, html};
use trial::metrics::{
    CACHE_MIB, MISS_CURVE, OUTCOMES_BY_FILE_SIZE, SERVER_BLOCKS_IN, cache_model_holds,
};
use trial::{Breakdown, Measurement, Result};

use super::chart::{Axis, Chart, Line, Point};
use super::sections::table;
use crate::labels::short_names;
use crate::results::Repeats;
use crate::{Results, Store, Table};

const MOST_CURVES: usize = 12;
const MOST_TRIALS: usize = 60;
const LONGEST_TEXT: usize = 20_000;

/// The first valid trial of each benchmark stands for it, or else its first.
pub(super) fn causes(store: &Store, all: &[Results]) -> Result<Markup> {
    let (mut curves, mut evidence) = (Vec::new(), Vec::new());
    let share = (MOST_TRIALS / all.len().max(1)).max(1);
    for results in all {
        let mut own_curves = Vec::new();
        for repeats in results.benchmarks.iter().take(share) {
            let Some(trial) = repeats.valid().next().or(repeats.trials.first()) else { continue };
            let mut details = store.details(trial)?;
            let title = format!(
                "{}, {}",
                short_names([&*results.label])[0],
                trial::Benchmark::shown(&repeats.benchmark.name)
            );
            let curve = details
                .breakdowns
                .remove(MISS_CURVE)
                .filter(|_| cache_model_holds(&trial.measurement));
            own_curves.extend(curve.map(|curve| miss_curve(title.clone(), &curve, repeats)));
            details.breakdowns.remove(OUTCOMES_BY_FILE_SIZE);
            if !details.breakdowns.is_empty() || !details.attachments.is_empty() {
                evidence.push(html! { details { summary { (title) ", repeat " (trial.number) } (kept(&details)) } });
            }
        }
        curves.extend(own_curves.into_iter().take((MOST_CURVES / all.len()).max(1)));
    }
    Ok(html! {
        @if !curves.is_empty() {
            p { "What ideal caches of each size would have read for the requests that were served, and what the kernel did read." }
            (super::grid(curves))
        }
        @if !evidence.is_empty() { details { summary { "What stayed cached, traces, reproducers, and commands' output" } @for trial in evidence { (trial) } } }
    })
}

fn miss_curve(title: String, curve: &Breakdown, repeats: &Repeats) -> Markup {
    let policy = |(style, name): (usize, &String)| {
        let point = |(mib, rates): &(String, Vec<u64>)| {
            Some(Point { x: mib.parse().ok()?, y: *rates.get(style)? as f64, interval: None })
        };
        Line {
            name: name.clone(),
            style,
            points: curve.rows.iter().filter_map(point).collect(),
            repeats: Vec::new(),
        }
    };
    let measured = repeats.valid().filter_map(|trial| {
        Some(Point {
            x: trial.measurement.get(&CACHE_MIB)?,
            y: trial.measurement.get(&SERVER_BLOCKS_IN)?,
            interval: None,
        })
    });
    let measured =
        Line { name: "measured".into(), style: 5, points: measured.collect(), repeats: Vec::new() };
    Chart {
        title,
        x_title: "cache (MiB)".into(),
        x_axis: Axis::FromZero,
        y_title: "blocks-in (KiB a second)".into(),
        y_axis: Axis::FromZero,
        lines: curve.columns.iter().enumerate().map(policy).chain([measured]).collect(),
        marks: Vec::new(),
    }
    .figure()
}

fn kept(details: &Measurement) -> Markup {
    let cells = |(name, counts): &(String, Vec<u64>)| {
        [name.clone()].into_iter().chain(counts.iter().map(ToString::to_string)).collect()
    };
    html! {
        .charts {
            @for (name, breakdown) in &details.breakdowns {
                (table(&Table::new([&[name.replace('_', " ")], &breakdown.columns[..]].concat(), 1, breakdown.rows.iter().map(cells))))
            }
        }
        @for (name, text) in &details.attachments {
            @let start = text.char_indices().rev().nth(LONGEST_TEXT).map_or(0, |(at, _)| at);
            p { (name) @if start > 0 { " (its end)" } ":" }
            pre { (text[start..]) }
        }
    }
}
