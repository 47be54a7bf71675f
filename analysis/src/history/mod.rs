//! Each headline metric across all labels in order, and where it changed.

mod course;
mod levels;
mod points;
#[cfg(test)]
mod simulations;
mod strays;

use std::borrow::Cow;

use serde::Serialize;
use trial::units::figure;
use trial::{Benchmark, Better, Result, Warning, codes};

pub(crate) use course::Course;

use crate::caveats::{Caveats, qualified};
use crate::index::Index;
use crate::table::or_dash;
use crate::wording::{counted, listed, signed_percent};
use crate::{Results, RunId, Store, Table, row};

/// The search takes time in the square of this.
const MOST_LABELS: usize = 2000;

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub benchmark: String,
    pub metric: String,
    /// The first label after the change.
    pub label: String,
    /// The medians of the segments on each side.
    pub before: f64,
    pub after: f64,
    pub difference: f64,
    pub change: Option<f64>,
    pub better: Better,
    /// Whether too few labels follow to know that it lasts.
    pub recent: bool,
    /// The codes of the warnings that could account for it.
    pub doubts: Vec<String>,
}

/// A label that stands apart from those on both sides of it.
#[derive(Clone, Debug, Serialize)]
pub struct Outlier {
    pub benchmark: String,
    pub metric: String,
    pub label: String,
    pub value: f64,
    /// The median of the segment that it lies in.
    pub level: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Standing {
    pub label: String,
    pub run: RunId,
    /// Against the baseline; above 1 is better.
    pub index: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct History {
    pub summary: String,
    pub baseline: Option<String>,
    pub changes: Vec<Change>,
    pub outliers: Vec<Outlier>,
    pub labels: Vec<Standing>,
    #[serde(skip)]
    pub(crate) courses: Vec<Course>,
}

impl History {
    /// The latest run of each label, in order.
    pub fn latest_results(store: &Store) -> Result<Vec<Results>> {
        let labels = store.labels()?;
        let recent = &labels[labels.len().saturating_sub(MOST_LABELS)..];
        recent
            .iter()
            .filter_map(|label| Some(store.results(*label.runs.last()?, &label.name)))
            .collect()
    }

    /// Without a `baseline`, the first label is.
    pub fn new(all: &[Results], baseline: Option<&Results>) -> Self {
        let like = Results::in_like_units(all.iter().chain(baseline));
        let like = Vec::from_iter(like.into_iter().map(Cow::into_owned));
        let (all, baseline) = (&like[..all.len()], like.get(all.len()).or(like.first()));
        let courses = Course::all_of(all);
        let mut changes: Vec<_> = courses.iter().flat_map(|course| &course.changes).collect();
        changes.sort_by_key(|(position, _)| *position);
        let index = baseline.map(|baseline| Index::new(baseline, all));
        let standing = |results: &Results| Standing {
            label: results.label.clone(),
            run: results.run,
            index: index.as_ref().and_then(|index| index.of(results)),
        };
        let mut history = Self {
            summary: String::new(),
            baseline: baseline.map(|baseline| baseline.label.clone()),
            changes: changes.into_iter().map(|(_, change)| change.clone()).collect(),
            outliers: courses.iter().flat_map(|course| course.outliers.clone()).collect(),
            labels: all.iter().map(standing).collect(),
            courses,
        };
        history.summary = history.first_sentence(all);
        history
    }

    fn first_sentence(&self, all: &[Results]) -> String {
        let labels = format!(
            "{}{}",
            if all.len() == MOST_LABELS { "the last " } else { "" },
            counted(all.len(), "label")
        );
        let recent = self.changes.iter().filter(|change| change.recent).count();
        let lasting = counted(self.changes.len() - recent, "lasting change");
        let verdict = match recent {
            _ if self.courses.is_empty() => {
                format!("There is no headline metric to follow over {labels}")
            }
            _ if !self.courses.iter().any(|course| course.was_searched) => {
                format!(
                    "With {labels}, the history is too short to show a change, but `compare` tests any two"
                )
            }
            0 => format!("{lasting} over {labels}"),
            _ => format!("{lasting} over {labels}, and {recent} too recent to be known to last"),
        };
        let sides: Vec<_> = all.iter().map(|results| (&*results.label, results)).collect();
        let mut caveats = Caveats::of(&sides);
        // Benchmarks come and go over the years. What matters is one that the latest label lost.
        if let [.., before, latest] = all {
            let lost =
                before.benchmarks.iter().filter(|repeats| latest.get(&repeats.benchmark).is_none());
            let lost: Vec<_> = lost.map(|repeats| repeats.benchmark.name.clone()).collect();
            caveats.add_missing_benchmarks(false, &latest.label, &lost);
        }
        for Course { metric, unlike, .. } in self.courses.iter().filter(|c| !c.unlike.is_empty()) {
            let labels = listed(unlike.iter().map(|&position| all[position].label.clone()), 3);
            let message = format!(
                "{metric} has another unit or direction in {labels}, and is left out there"
            );
            caveats.add(false, Warning::new(codes::OTHER_MEANING, message, "import all alike"));
        }
        let latest = all
            .last()
            .filter(|latest| self.outliers.iter().any(|outlier| outlier.label == latest.label));
        let apart = latest.map(|latest| {
            format!("the latest, {}, stands apart, as earlier labels have", latest.label)
        });
        qualified(&verdict, ";", &[Vec::from_iter(apart), caveats.clauses()].concat()) + "."
    }

    pub fn changes_table(&self) -> Table {
        let cells = |change: &Change| {
            let direction = match (change.better, change.difference > 0.0) {
                (Better::None, _) => "changed",
                (Better::Higher, true) | (Better::Lower, false) => "better",
                _ => "worse",
            };
            let Change { label, benchmark, metric, before, after, recent, doubts, .. } = change;
            let remarks =
                [Vec::from_iter(recent.then(|| "recent".into())), doubts.clone()].concat();
            row![
                label,
                Benchmark::shown(benchmark),
                metric,
                if remarks.is_empty() {
                    direction.into()
                } else {
                    format!("{direction} ({})", remarks.join(", "))
                },
                figure(*before),
                figure(*after),
                or_dash(change.change.map(signed_percent))
            ]
        };
        Table::new(
            row!["from label", "benchmark", "metric", "now", "before", "after", "change"],
            4,
            self.changes.iter().map(cells),
        )
    }

    pub fn outliers_table(&self) -> Table {
        let cells = |Outlier { label, benchmark, metric, value, level }: &Outlier| {
            row![label, Benchmark::shown(benchmark), metric, figure(*value), figure(*level)]
        };
        let header = row!["stands apart", "benchmark", "metric", "it has", "those around it"];
        Table::new(header, 3, self.outliers.iter().map(cells))
    }

    pub fn index_table(&self) -> Table {
        let cells = |standing: &Standing| {
            row![
                standing.label,
                standing.run,
                or_dash(standing.index.map(|index| format!("{index:.3}")))
            ]
        };
        let title = format!("index against {}", or_dash(self.baseline.as_ref()));
        Table::new(row!["label", "run", title], 1, self.labels.iter().map(cells))
    }
}
