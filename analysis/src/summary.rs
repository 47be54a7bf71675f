//! The table that ends a run.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use trial::metrics::{Description, Role};
use trial::{Benchmark, Facts, Status, codes};

use crate::results::Repeats;
use crate::table::or_dash;
use crate::wording::counted;
use crate::{Counts, Estimate, Results, Sweep, Table, row};

const MOST_METRICS: usize = 4;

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
    #[serde(skip)]
    headlines: Vec<String>,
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
            .filter(|(_, repeats)| repeats.benchmark.rate().is_some())
            .flat_map(|(_, repeats)| repeats.metrics())
            .map(|(name, metric)| (!metric.headline, name))
            .collect();
        let mut columns: Vec<_> = metrics.into_iter().map(|(_, name)| name).collect();
        columns.sort_by_key(|name| column_of(name).unwrap_or(u8::MAX));
        Self {
            trials: all.iter().map(Results::counts).sum(),
            results: each().map(|(label, repeats)| summarise(label, repeats)).collect(),
            sweeps: all.iter().flat_map(Sweep::all_of).collect(),
            notes: all.iter().flat_map(notes).collect(),
            columns: columns.into_iter().take(MOST_METRICS).map(str::to_owned).collect(),
        }
    }

    /// Of one label, whose name then heads the first column, or of all. The points of sweeps share
    /// their metrics, and have a column for each. Other benchmarks have a row for each.
    pub fn tables(&self, label: Option<&str>) -> [Table; 2] {
        let shown =
            self.results.iter().filter(|result| label.is_none_or(|label| result.label == label));
        let (points, others): (Vec<_>, Vec<_>) =
            shown.partition(|result| result.parameters.contains_key(Benchmark::RATE));
        let names = label.map_or(row!["label", "benchmark"], |label| row![label]);
        let named =
            |result: &SummaryRow| row![result.label, result.benchmark].split_off(2 - names.len());

        let columns = self.columns.iter().flat_map(|column| row![column, "CV"]).collect();
        let wide = points.iter().map(|result| {
            let figures =
                self.columns.iter().flat_map(|column| result.mean_and_cv(column)).collect();
            [named(result), result.validity(), figures].concat()
        });
        let long = others.iter().flat_map(|result| {
            let metrics = match result.headlines.len() {
                0 => vec!["counters only".into()],
                1..=MOST_METRICS => result.headlines.clone(),
                count => vec![counted(count, "headline metric")],
            };
            metrics.into_iter().map(|metric| {
                [named(result), row![metric], result.validity(), result.mean_and_cv(&metric)]
                    .concat()
            })
        });
        [
            Table::new([names.clone(), row!["valid"], columns].concat(), names.len(), wide),
            Table::new(
                [names.clone(), row!["metric", "valid", "mean", "CV"]].concat(),
                names.len() + 1,
                long,
            ),
        ]
    }
}

impl SummaryRow {
    fn validity(&self) -> Vec<String> {
        row![format!("{}/{}", self.trials.valid, self.trials.total())]
    }

    fn mean_and_cv(&self, metric: &str) -> Vec<String> {
        let estimate = self.metrics.get(metric);
        row![or_dash(estimate), or_dash(estimate.map(Estimate::cv_percent))]
    }
}

fn column_of(metric: &str) -> Option<u8> {
    let known = Description::all().iter().find(|known| known.name() == metric)?;
    known.roles().iter().find_map(|role| match role {
        Role::Column(place) => Some(*place),
        _ => None,
    })
}

fn summarise(label: &str, repeats: &Repeats) -> SummaryRow {
    let estimate = |name: &str| Some((name.to_owned(), Estimate::of(&repeats.values(name))?));
    SummaryRow {
        label: label.to_owned(),
        benchmark: repeats.benchmark.name.clone(),
        parameters: repeats.benchmark.parameters.clone(),
        trials: repeats.counts(),
        metrics: repeats.metrics().into_keys().filter_map(estimate).collect(),
        headlines: repeats
            .metrics()
            .into_iter()
            .filter(|(_, metric)| metric.headline)
            .map(|(name, _)| name.to_owned())
            .collect(),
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
                .filter(|warning| seen.insert(&warning.code) || warning.code == codes::NOT_ASSESSED)
                .map(|w| (w.code.as_str(), format!("{}; {}", w.message, w.remedy)));
            for (code, text) in failure.map(|cause| ("failed", cause)).into_iter().chain(warnings) {
                // These differ in kind, so only equal causes are one note.
                let goes_by_text = ["failed", codes::NOT_ASSESSED].contains(&code);
                match notes
                    .iter_mut()
                    .find(|note| note.code == code && (!goes_by_text || note.text == text))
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
