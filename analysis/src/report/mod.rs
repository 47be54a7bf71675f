//! One HTML page that needs no network and runs no script.

mod brief;
mod causes;
mod chart;
mod courses;
mod flame;
mod overload;
mod scale;
mod scorecard;
mod sections;
mod sweeps;
mod upgrade;

use std::collections::BTreeSet;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use trial::Result;
use trial::metrics::{Description, LATENCY_P99, Role, Topic};
use trial::units::Share;

use crate::summary::gives_way;
use crate::wording::{counted, listed};
use crate::{History, Rank, Results, Store, Summary, Sweep};
use brief::Brief;
pub use brief::failed_requests;
use chart::Axis;
use sections::table;
use sweeps::{Panels, Plot};
pub use upgrade::report_of_upgrade;

/// More could not be told apart on a chart. The history still has them all.
const MOST_LABELS: usize = 12;
const MOST_NOTES: usize = 50;

/// Nothing on the page can load or run, whatever a label holds.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// The plots of the metrics whose descriptions `chooses` takes, given the topic of their chart.
fn plots(all: &[Results], chooses: impl Fn(&Description, Topic) -> bool) -> Vec<Plot> {
    let plot = |metric: &Description| {
        metric.roles().iter().find_map(|role| match *role {
            Role::Chart(topic, title)
                if chooses(metric, topic) && !gives_way(metric.name(), all) =>
            {
                let axis = if topic == Topic::Latency { Axis::Logarithmic } else { Axis::FromZero };
                Some(Plot { metric: metric.name(), title, axis })
            }
            _ => None,
        })
    };
    Description::all().iter().filter_map(plot).collect()
}

fn plots_of(all: &[Results], topic: Topic) -> Vec<Plot> {
    plots(all, |_, own| own == topic)
}

/// The page for these labels, of which the first is the baseline.
pub fn report(store: &Store, mut all: Vec<Results>, threshold: Option<Share>) -> Result<String> {
    let history = History::new(&all, None);
    let left_out = all.len().saturating_sub(MOST_LABELS);
    if left_out > 0 {
        all.drain(1..=left_out);
    }
    let numbers: BTreeSet<_> = all.iter().map(|results| results.run).collect();
    let runs = numbers.into_iter().map(|run| store.run(run)).collect::<Result<Vec<_>>>()?;
    let mut notices: Vec<&String> = Vec::new();
    for notice in runs.iter().flat_map(|run| &run.about.notices) {
        notices.extend((!notices.contains(&notice)).then_some(notice));
    }
    let title = listed(runs.iter().map(|run| run.about.name.clone()).collect::<BTreeSet<_>>(), 3);
    let (summary, panels) = (Summary::of(&all), Panels::new(&all));
    let timelines = plots(&all, |metric, _| metric.roles().contains(&Role::Timeline));
    let ranks = if all.len() > 2 { Rank::all_of(store, &all, threshold)? } else { Vec::new() };
    let overload = overload::opening(&all, &summary.sweeps, &panels);
    let opening = match &overload {
        Some(opening) => Some(opening.clone()),
        None => Brief::of(store, &all, threshold)?.map(|brief| brief.markup(&all)),
    };

    let mut sections = vec![
        ("Ranking", table(&Rank::table(&ranks))),
        ("Scorecard", scorecard::scorecard(&all)),
        ("Instructions", flame::profiles(store, &all, threshold)?),
        ("Throughput", throughput(&all, &summary, &panels, overload.is_some())),
        ("Disk", panels.against_rate(&others(&all, Topic::Disk, overload.is_some()))),
        ("Cache", causes::causes(store, &all)?),
        ("Latency", latency(&all, &panels)),
        ("Timelines", panels.against_time(store, &timelines)?),
        ("Failures by file size", sections::failures_by_size(store, &all)?),
        if let [only] = &all[..] {
            ("Repeats", courses::repeats(only))
        } else {
            ("History", courses::history(&history))
        },
        ("Means and warnings", means(&summary)),
        ("Environment", sections::environment(store, &all)?),
        ("Repeating it", sections::repeating(&runs)),
    ];
    // Under overload, repeats are meant to differ and requests to fail.
    let place = if overload.is_some() { sections.len() - 3 } else { 2 };
    sections.insert(place, ("Verdicts", sections::verdicts(store, &all, threshold)?));
    let top = html! {
        @for notice in notices { p.notice { (notice) } }
        (opening.unwrap_or_default())
        p.quiet {
            "A coldserve report on " (counted(all.len(), "label")) ". Trials: " (summary.trials) "."
            @if left_out > 0 { " These are the first label and the latest; the history has " (left_out) " more." }
        }
    };
    Ok(layout(&title, top, sections))
}

/// Sections that are empty are left out.
fn layout(title: &str, top: Markup, mut sections: Vec<(&str, Markup)>) -> String {
    sections.retain(|(_, body)| !body.0.is_empty());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (title) }
                (top)
                nav { @for (number, (name, _)) in sections.iter().enumerate() { a href={ "#s" (number) } { (name) } " " } }
                @for (number, (name, body)) in sections.iter().enumerate() { section id={ "s" (number) } { h2 { (name) } (body) } }
            }
        }
    };
    page.into_string()
}

/// A topic's plots, but for its first if the page `opens_with_it`.
fn others(all: &[Results], topic: Topic, opens_with_it: bool) -> Vec<Plot> {
    plots_of(all, topic).into_iter().skip(opens_with_it.into()).collect()
}

fn throughput(all: &[Results], summary: &Summary, panels: &Panels, opens_with_it: bool) -> Markup {
    let charts = panels.against_rate(&others(all, Topic::Throughput, opens_with_it));
    html! {
        @if !charts.0.is_empty() {
            p { "Thick lines are means, with 95% intervals; thin ones are single repeats. Hover over a point for its value." }
            (charts)
            @if panels.left_out > 0 { p.quiet { "The charts leave out " (counted(panels.left_out, "more sweep")) "." } }
            (table(&Sweep::table(&summary.sweeps)))
        }
    }
}

fn latency(all: &[Results], panels: &Panels) -> Markup {
    let charts = panels.against_rate(&plots_of(all, Topic::Latency));
    let mut benchmarks = all.iter().flat_map(|results| &results.benchmarks);
    html! {
        @if !charts.0.is_empty() && benchmarks.any(|repeats| repeats.is_at_timeout(LATENCY_P99.name())) {
            p { "Requests that failed count at the timeout, so a percentile that reaches it tells no latency." }
        }
        (charts)
    }
}

fn means(summary: &Summary) -> Markup {
    html! {
        details { summary { "Means over repeats ± 95% interval, and coefficient of variation" } @for means in summary.tables(None) { (table(&means)) } }
        @if !summary.notes.is_empty() { ul.notes { @for note in summary.notes.iter().take(MOST_NOTES) { li { (note) } } } }
    }
}

/// Nothing, if no chart has any points.
fn grid(charts: impl IntoIterator<Item = Markup>) -> Markup {
    let charts: Vec<_> = charts.into_iter().filter(|chart| !chart.0.is_empty()).collect();
    html! { @if !charts.is_empty() { .charts { @for chart in charts { (chart) } } } }
}
