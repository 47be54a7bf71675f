//! The table that ends a run.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use trial::{Facts, Status};

use crate::results::Repeats;
use crate::table::or_dash;
use crate::{Counts, Estimate, Results, Sweep, Table, row};

/// The columns of the paper's own tables, shown first wherever trials have them.
const FEATURED: [&str; 4] = ["goodput_rps", "throughput_mbps", "blocks_in_per_s", "latency_p99_us"];
const MOST_COLUMNS: usize = 4;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    pub trials: Counts,
    pub results: Vec<SummaryRow>,
    pub sweeps: Vec<Sweep>,
    pub notes: Vec<Note>,
    /// The few metrics that a table has room for.
    #[serde(skip)]
    columns: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SummaryRow {
    pub label: String,
    pub benchmark: String,
    pub parameters: Facts,
    pub trials: Counts,
    /// Over the valid trials.
    pub metrics: BTreeMap<String, Estimate>,
}

/// A failure or a warning, told once however many trials had it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Note {
    pub label: String,
    /// A warning's code, or `failed`.
    pub code: String,
    pub trials: usize,
    /// The first trial's benchmark, and its words.
    pub benchmark: String,
    pub text: String,
}

impl Summary {
    pub fn of(all: &[Results]) -> Self {
        let each = || {
            all.iter().flat_map(|results| {
                results.benchmarks.iter().map(|repeats| (&results.label, repeats))
            })
        };
        let metrics: BTreeSet<_> = each()
            .flat_map(|(_, repeats)| repeats.metrics())
            .map(|(name, metric)| (!metric.headline, name))
            .collect();
        let mut columns: Vec<_> = FEATURED
            .into_iter()
            .filter(|featured| metrics.iter().any(|(_, name)| name == featured))
            .collect();
        columns
            .extend(metrics.iter().map(|&(_, name)| name).filter(|name| !FEATURED.contains(name)));
        Self {
            trials: all.iter().map(Results::counts).sum(),
            results: each().map(|(label, repeats)| summarise(label, repeats)).collect(),
            sweeps: all.iter().flat_map(Sweep::all_of).collect(),
            notes: all.iter().flat_map(notes).collect(),
            columns: columns.into_iter().take(MOST_COLUMNS).map(str::to_owned).collect(),
        }
    }

    /// Of one label, whose name then heads the first column, or of all.
    pub fn table(&self, label: Option<&str>) -> Table {
        let mut header = label.map_or(row!["label", "benchmark"], |label| row![label]);
        let text_columns = header.len();
        header.push("valid".into());
        header.extend(self.columns.iter().flat_map(|column| row![column, "CV"]));
        let cells = |result: &SummaryRow| {
            let mut cells = row![
                result.label,
                result.benchmark,
                format!("{}/{}", result.trials.valid, result.trials.total())
            ];
            for estimate in self.columns.iter().map(|column| result.metrics.get(column)) {
                cells.extend([or_dash(estimate), or_dash(estimate.map(Estimate::cv_percent))]);
            }
            cells.split_off(2 - text_columns)
        };
        let shown =
            self.results.iter().filter(|result| label.is_none_or(|label| result.label == label));
        Table::new(header, text_columns, shown.map(cells))
    }
}

fn summarise(label: &str, repeats: &Repeats) -> SummaryRow {
    let estimate = |name: &str| Some((name.to_owned(), Estimate::of(&repeats.values(name))?));
    SummaryRow {
        label: label.to_owned(),
        benchmark: repeats.benchmark.name.clone(),
        parameters: repeats.benchmark.parameters.clone(),
        trials: repeats.counts(),
        metrics: repeats.metrics().into_keys().filter_map(estimate).collect(),
    }
}

fn notes(results: &Results) -> Vec<Note> {
    let mut notes: Vec<Note> = Vec::new();
    for repeats in &results.benchmarks {
        for measurement in repeats.trials.iter().map(|trial| &trial.measurement) {
            let failure =
                measurement.cause.clone().filter(|_| measurement.status == Status::Failed);
            // A probe gives one finding for each way of sending.
            let mut seen = std::collections::BTreeSet::new();
            let warnings = measurement
                .warnings
                .iter()
                .filter(|warning| seen.insert(&warning.code))
                .map(|w| (w.code.as_str(), format!("{}; {}", w.message, w.remedy)));
            for (code, text) in failure.map(|cause| ("failed", cause)).into_iter().chain(warnings) {
                // Failures differ in kind, so only equal causes are one note.
                match notes
                    .iter_mut()
                    .find(|note| note.code == code && (code != "failed" || note.text == text))
                {
                    Some(note) => note.trials += 1,
                    None => notes.push(Note {
                        label: results.label.clone(),
                        code: code.to_owned(),
                        trials: 1,
                        benchmark: repeats.benchmark.name.clone(),
                        text,
                    }),
                }
            }
        }
    }
    notes
}

impl std::fmt::Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { label, code, trials, benchmark, text } = self;
        match trials {
            1 => write!(f, "{code} in {label}, {benchmark}: {text}"),
            _ => write!(f, "{code} in {trials} trials of {label}, such as {benchmark}: {text}"),
        }
    }
}
