//! One HTML page that needs no network and runs no script.

mod chart;
mod scale;
mod sweeps;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use trial::Result;

use crate::{RunId, Store, Summary};
use chart::Axis;
use sweeps::Plot;

const THROUGHPUT_AND_DISK: [Plot; 2] = [
    Plot { metric: "throughput_mbps", title: "throughput (Mbit/s)", axis: Axis::FromZero },
    Plot { metric: "blocks_in_per_s", title: "blocks-in (KiB a second)", axis: Axis::FromZero },
];

pub struct Report;

impl Report {
    pub fn of_run(store: &Store, run: RunId) -> Result<String> {
        let (all, run) = (store.results_of_run(run)?, store.run(run)?);
        let summary = Summary::of(&all);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (run.about.name) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    @for notice in &run.about.notices { p.notice { (notice) } }
                    h1 { (run.about.name) }
                    p.quiet { "Run " (run.id) ": " (summary.trials) "." }
                    .charts { (sweeps::charts(&all, &THROUGHPUT_AND_DISK)) }
                    (table(&summary))
                    ul { @for note in &summary.notes { li { (note) } } }
                }
            }
        };
        Ok(page.into_string())
    }
}

fn table(summary: &Summary) -> Markup {
    html! {
        .scroll { table {
            tr {
                th { "label" } th { "benchmark" } th.number { "valid" }
                @for column in &summary.columns { th.number { (column) } th.number { "CV" } }
            }
            @for row in &summary.results { tr {
                td { (row.label) } td { (row.benchmark) } td.number { (row.trials.valid) "/" (row.trials.total()) }
                @for column in &summary.columns {
                    @let estimate = row.metrics.get(column);
                    td.number { @if let Some(estimate) = estimate { (estimate) } }
                    td.number { @if let Some(estimate) = estimate { (estimate.cv_percent()) } }
                }
            } }
        } }
    }
}
