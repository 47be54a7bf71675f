//! The parts of the page that are words and tables.

use std::collections::BTreeSet;

use maud::{Markup, html};
use trial::metrics::{FAILED_SHARE, OUTCOMES_BY_FILE_SIZE};
use trial::units::Share;
use trial::{Benchmark, ErrorKind, Result, Warning};

use crate::environment::Difference;
use crate::wording::{counted, listed};
use crate::{Check, Comparison, Conclusion, Results, Run, Store, Table, row};

/// A browser lays out this many at once without a pause.
const MOST_ROWS: usize = 400;
const MOST_FAILURE_ROWS: usize = 100;

pub(super) fn table(table: &Table) -> Markup {
    let left_out = table.rows.len().saturating_sub(MOST_ROWS);
    html! {
        @if !table.rows.is_empty() {
            .scroll { table {
                tr { @for (column, cell) in table.header.iter().enumerate() { th.number[column >= table.text_columns] { (cell) } } }
                @for cells in table.rows.iter().take(MOST_ROWS) {
                    tr { @for (column, cell) in cells.iter().enumerate() { td.number[column >= table.text_columns] { (cell) } } }
                }
            } }
        }
        @if left_out > 0 { p.quiet { "And " (counted(left_out, "more row")) "; the commands' --json has them all." } }
    }
}

fn verdict(mood: &str, summary: &str, open: bool, points: &[String], figures: &Table) -> Markup {
    html! {
        details.verdict.(mood) open[open] {
            summary { (summary) }
            @if !points.is_empty() { ul { @for point in points { li { (point) } } } }
            details { summary { "The figures" } (table(figures)) }
        }
    }
}

/// The class that colours a verdict.
pub(super) fn mood(conclusion: Conclusion) -> &'static str {
    match conclusion {
        Conclusion::Regression | Conclusion::Unstable => "bad",
        Conclusion::Improvement | Conclusion::Safe => "good",
        Conclusion::NoChange | Conclusion::Stable => "plain",
        Conclusion::CannotTell => "open",
    }
}

fn told(warnings: &[Warning]) -> Vec<String> {
    warnings
        .iter()
        .map(|warning| format!("Warning: {}; {}.", warning.message, warning.remedy))
        .collect()
}

/// Each label against the first, and then each against itself.
pub(super) fn verdicts(store: &Store, all: &[Results], threshold: Option<Share>) -> Result<Markup> {
    let few = all.len() <= 2;
    let mut comparisons = Vec::new();
    for results in all.iter().skip(1) {
        let comparison = match Comparison::new(store, &all[0], results, threshold) {
            Err(error) if error.kind() == ErrorKind::Input => {
                comparisons.push(html! { p.verdict { (error) "." } });
                continue;
            }
            comparison => comparison?,
        };
        let points = [comparison.sentences(), told(&comparison.warnings)].concat();
        comparisons.push(verdict(
            mood(comparison.conclusion),
            &comparison.summary,
            few,
            &points,
            &comparison.results_table(false),
        ));
    }
    let checks = all
        .iter()
        .map(|results| Check::new(store, results, threshold))
        .collect::<Result<Vec<_>>>()?;
    let each = html! {
        @for check in &checks {
            (verdict(mood(check.conclusion), &check.summary, few, &[check.sentences(), told(&check.warnings)].concat(), &check.table()))
        }
    };
    let labels_that = |conclusion| {
        let concluded = checks.iter().filter(|check| check.conclusion == conclusion);
        listed(concluded.map(|check| check.label.clone()), 4)
    };
    let (unstable, open) = (labels_that(Conclusion::Unstable), labels_that(Conclusion::CannotTell));
    let worst = [Conclusion::Unstable, Conclusion::CannotTell]
        .into_iter()
        .find(|&conclusion| checks.iter().any(|check| check.conclusion == conclusion));
    let warned: BTreeSet<_> = checks
        .iter()
        .flat_map(|check| check.warnings.iter().chain(&check.remarks))
        .map(|warning| warning.code.clone())
        .collect();
    Ok(html! {
        @if !comparisons.is_empty() { h3 { "Did it change?" } @for comparison in comparisons { (comparison) } }
        h3 { "Does it repeat?" }
        @if few {
            (each)
        } @else {
            details.verdict.(mood(worst.unwrap_or(Conclusion::Stable))) {
                summary {
                    @if worst.is_none() { "Every label's identical runs agree. " }
                    @if !unstable.is_empty() { "Identical runs disagree in " (unstable) ". " }
                    @if !open.is_empty() { "Cannot tell for " (open) ". " }
                    @if !warned.is_empty() { "Warnings: " (listed(warned, usize::MAX)) "." }
                }
                (each)
            }
        }
    })
}

/// A server can win by starving large files, which only this table shows.
pub(super) fn failures_by_size(store: &Store, all: &[Results]) -> Result<Markup> {
    let each = all
        .iter()
        .flat_map(|results| results.benchmarks.iter().map(|repeats| (&results.label, repeats)));
    let failing = each.filter(|(_, repeats)| {
        repeats.values(FAILED_SHARE.name()).iter().any(|&share| share > 0.0)
    });
    let mut sizes: Vec<String> = Vec::new();
    let mut rows = Vec::new();
    for (label, repeats) in failing.take(MOST_FAILURE_ROWS) {
        // For each size: requests that failed, and that were not abandoned before their turn.
        let mut counts = vec![(0, 0); sizes.len()];
        for trial in repeats.valid() {
            let outcomes =
                store.details(trial)?.breakdowns.remove(OUTCOMES_BY_FILE_SIZE).unwrap_or_default();
            for (size, numbers) in outcomes.rows {
                let column = sizes.iter().position(|known| *known == size).unwrap_or(sizes.len());
                sizes.extend((column == sizes.len()).then_some(size));
                counts.resize(sizes.len(), (0, 0));
                for (outcome, count) in outcomes
                    .columns
                    .iter()
                    .zip(numbers)
                    .filter(|(outcome, _)| *outcome != "abandoned")
                {
                    counts[column].0 += if outcome == "ok" { 0 } else { count };
                    counts[column].1 += count;
                }
            }
        }
        let share = |(failed, tried): (u64, u64)| {
            if tried > 0 {
                format!("{:.1}%", 100.0 * failed as f64 / tried as f64)
            } else {
                "–".into()
            }
        };
        rows.push(
            [
                row![label, Benchmark::shown(&repeats.benchmark.name)],
                counts.into_iter().map(share).collect(),
            ]
            .concat(),
        );
    }
    Ok(html! {
        @if !sizes.is_empty() {
            p { "The share of requests that failed, not counting the abandoned rest of a session. Benchmarks without failures are left out." }
            (table(&Table::new([row!["label", "benchmark"], sizes].concat(), 2, rows)))
        }
    })
}

pub(super) fn environment(store: &Store, all: &[Results]) -> Result<Markup> {
    let environments =
        all.iter().map(|results| store.environment(results)).collect::<Result<Vec<_>>>()?;
    let labels: Vec<&str> = all.iter().map(|results| results.label.as_str()).collect();
    let differences = Difference::all_between(&environments);
    let differing: BTreeSet<&String> =
        differences.iter().map(|difference| &difference.key).collect();
    let shared = environments.iter().find(|facts| !facts.is_empty()).into_iter().flatten();
    let shared = shared.filter(|(key, _)| !differing.contains(key) && !key.starts_with("CONFIG_"));
    let shared =
        Table::new(row!["setting", "value"], 2, shared.map(|(key, value)| row![key, value]));
    let (options, settings): (Vec<_>, Vec<_>) =
        differences.iter().partition(|difference| difference.is_configuration());
    Ok(html! {
        @if !settings.is_empty() { p { "What differs:" } .wrap { (table(&Difference::table(&labels, settings))) } }
        @if !options.is_empty() {
            details.wrap { summary { "The kernels differ in " (counted(options.len(), "option")) } (table(&Difference::table(&labels, options))) }
        }
        @if !shared.rows.is_empty() {
            details.wrap { summary { @if all.len() > 1 { "What is the same" } @else { "The settings" } } (table(&shared)) }
        }
    })
}

pub(super) fn repeating(runs: &[Run]) -> Markup {
    html! {
        @for run in runs {
            p { "Run " (run.id) ", started " (run.started) @if run.finished.is_none() { " and not finished" } ":" }
            pre { (run.about.command) }
            @if !run.about.experiment.is_empty() {
                details open[runs.len() == 1] { summary { "Its experiment file" } pre { (run.about.experiment) } }
            }
        }
    }
}
