//! The page of a run of `vet`: its table, and then where the instructions went and what the disk read.

use maud::{Markup, html};
use trial::Result;
use trial::metrics::by_stretch;

use super::chart::{Axis, Chart, Line, Point};
use super::sections::{self, mood, table};
use super::{brief, flame, grid, layout, scorecard};
use crate::{Area, Figure, Part, Remark, RunId, Store, Table, Upgrade};

/// `remarks` follow the table, and `tuning` is the search for settings.
pub fn report_of_upgrade(
    store: &Store,
    run: RunId,
    upgrade: &Upgrade,
    remarks: &[Remark],
    tuning: &Table,
) -> Result<String> {
    let sides = [store.results(run, &upgrade.old)?, store.results(run, &upgrade.new)?];
    let mut catalogue = store.results_of_run(run)?;
    catalogue.retain(|results| !results.scores().is_empty());
    let [old, new] = upgrade.names();
    let profiles = upgrade
        .profiled()
        .into_iter()
        .map(|(figure, profile)| (format!("Where the {} went", figure.name), &*new, profile));
    let counted = upgrade
        .figures
        .iter()
        .filter(|one| one.part == Part::Disk && one.area == Area::Disk && one.is_main());
    let charts = grid(
        counted
            .map(|figure| stretches(store, &sides, [&old, &new], figure))
            .collect::<Result<Vec<_>>>()?,
    );
    let warnings = html! { @if !upgrade.warnings.is_empty() { ul { @for warning in &upgrade.warnings { li { (warning) "." } } } } };
    let sections = vec![
        ("Settings tried", table(tuning)),
        ("Instructions", flame::graphs(Some(&old), profiles)),
        (
            "Disk",
            html! { @if !charts.0.is_empty() { p { "Both sides get the same requests. Four stretches turn the cache over." } (charts) } },
        ),
        ("Known faults", scorecard::scorecard(&catalogue)),
        (
            "All figures",
            html! { details { summary { "With those that the table above leaves out" } (verdicts(&upgrade.table(true))) } },
        ),
        ("Warnings", warnings),
        (
            "Environment",
            html! { details { summary { "The settings and options of both" } (sections::environment(store, &sides)?) } },
        ),
        ("Repeating it", html! { pre { (store.run(run)?.about.command) } }),
    ];
    let (word, sentence) = brief::split(upgrade.conclusion, &upgrade.summary);
    let top = html! {
        .brief.(mood(upgrade.conclusion)) {
            p.conclusion { (word) }
            p { (sentence) }
            (verdicts(&upgrade.table(false)))
            dl { @for Remark { lead, text, is_command } in remarks { dt { (lead) } dd { @if *is_command { code { (text) } } @else { (text) } } } }
        }
    };
    Ok(layout(&format!("From {old} to {new}"), top, sections))
}

/// A table whose rows are coloured by their last cells.
fn verdicts(table: &Table) -> Markup {
    html! {
        .scroll { table.verdicts {
            tr { @for (column, cell) in table.header.iter().enumerate() { th.number[column >= table.text_columns] { (cell) } } }
            @for cells in &table.rows {
                tr class=(cells.last().map_or(String::new(), |verdict| verdict.to_lowercase())) {
                    @for (column, cell) in cells.iter().enumerate() { td.number[column >= table.text_columns] { (cell) } }
                }
            }
        } }
    }
}

fn stretches(
    store: &Store,
    sides: &[crate::Results; 2],
    names: [&String; 2],
    figure: &Figure,
) -> Result<Markup> {
    let ((scale, unit), mut lines) = (figure.unit(), Vec::new());
    for (style, (side, name)) in sides.iter().zip(names).enumerate() {
        let mut values = Vec::new();
        for trial in side.benchmarks.iter().flat_map(|repeats| repeats.valid()) {
            let series = store.details(trial)?.series.remove(&by_stretch(&figure.stored_as));
            values.extend(series.into_iter().flat_map(|series| series.values));
        }
        let point = |(value, stretch): (Option<f64>, u32)| {
            Some(Point { x: stretch.into(), y: scale * value?, interval: None })
        };
        let points = values.into_iter().zip(1..).filter_map(point).collect();
        lines.push(Line { name: name.clone(), style, points, repeats: Vec::new() });
    }
    let chart = Chart {
        title: format!("Disk: {}", figure.name),
        x_title: "stretch of the count".into(),
        x_axis: Axis::FromZero,
        y_title: unit.trim().into(),
        y_axis: Axis::FromZero,
        lines,
        marks: Vec::new(),
    };
    Ok(chart.figure())
}
