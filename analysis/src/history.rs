//! Each headline metric across all labels in order, and where it changed.

use std::collections::BTreeMap;

use serde::Serialize;
use trial::units::figure;
use trial::{Benchmark, Better, Result};

use crate::stats::{change_points, median, variance};
use crate::table::or_dash;
use crate::wording::{counted, relative_change, signed_percent};
use crate::{Estimate, Results, RunId, Store, Table, index, row};

/// The search takes time in the square of this.
const MOST_LABELS: usize = 2000;
/// A level must hold for this many labels. Fewer would let a few stray results be one.
const SHORTEST_SEGMENT: usize = 5;
/// A short history may use shorter segments if its labels have this many repeats to tell the noise.
const REPEATS_FOR_SHORT_SEGMENTS: usize = 3;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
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
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Standing {
    pub label: String,
    pub run: RunId,
    /// Against the baseline; above 1 is better.
    pub index: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct History {
    pub summary: String,
    pub baseline: Option<String>,
    pub changes: Vec<Change>,
    pub labels: Vec<Standing>,
    #[serde(skip)]
    pub(crate) courses: Vec<Course>,
}

/// One metric of one benchmark over the labels that have it.
#[derive(Clone, Debug)]
pub(crate) struct Course {
    pub(crate) benchmark: String,
    pub(crate) metric: String,
    pub(crate) unit: String,
    /// By position among the labels.
    pub(crate) points: Vec<(usize, Estimate)>,
    pub(crate) changes: Vec<(usize, Change)>,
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
        let baseline = baseline.or(all.first());
        let courses = courses(all);
        let mut changes: Vec<_> = courses.iter().flat_map(|course| &course.changes).collect();
        changes.sort_by_key(|(position, _)| *position);
        let standing = |results: &Results| Standing {
            label: results.label.clone(),
            run: results.run,
            index: baseline.and_then(|baseline| index::index(baseline, results)),
        };
        let searched = courses
            .iter()
            .any(|course| course.points.len() >= 2 * shortest_segment(&course.points));
        let labels = format!(
            "{}{}",
            if all.len() == MOST_LABELS { "the last " } else { "" },
            counted(all.len(), "label")
        );
        Self {
            summary: match searched {
                true => format!("{} over {labels}.", counted(changes.len(), "lasting change")),
                false => format!(
                    "With {labels}, the history is too short to show a lasting change; `compare` tests any two."
                ),
            },
            baseline: baseline.map(|baseline| baseline.label.clone()),
            changes: changes.into_iter().map(|(_, change)| change.clone()).collect(),
            labels: all.iter().map(standing).collect(),
            courses,
        }
    }

    pub fn changes_table(&self) -> Table {
        let cells = |change: &Change| {
            let direction = match (change.better, change.difference > 0.0) {
                (Better::None, _) => "changed",
                (Better::Higher, true) | (Better::Lower, false) => "better",
                _ => "worse",
            };
            let Change { label, benchmark, metric, before, after, .. } = change;
            row![
                label,
                benchmark,
                metric,
                direction,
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

fn shortest_segment(points: &[(usize, Estimate)]) -> usize {
    match points.iter().all(|(_, estimate)| estimate.samples >= REPEATS_FOR_SHORT_SEGMENTS) {
        true => (points.len() / 4).clamp(2, SHORTEST_SEGMENT),
        false => SHORTEST_SEGMENT,
    }
}

fn courses(all: &[Results]) -> Vec<Course> {
    let mut gathered = BTreeMap::<(&Benchmark, &str), (&trial::Metric, Vec<_>, Vec<f64>)>::new();
    for (position, results) in all.iter().enumerate() {
        for repeats in &results.benchmarks {
            for (name, metric) in
                repeats.metrics().into_iter().filter(|(_, metric)| metric.headline)
            {
                let (first, points, errors) = gathered
                    .entry((&repeats.benchmark, name))
                    .or_insert((metric, Vec::new(), Vec::new()));
                if !first.means_the_same_as(metric) {
                    continue;
                }
                let values = repeats.values(name);
                points.extend(Estimate::of(&values).map(|estimate| (position, estimate)));
                errors.extend(
                    (values.len() > 1).then(|| (variance(&values) / values.len() as f64).sqrt()),
                );
            }
        }
    }
    let mut courses = Vec::new();
    for ((benchmark, name), (metric, points, errors)) in gathered {
        let means: Vec<f64> =
            points.iter().map(|(_, estimate): &(usize, Estimate)| estimate.mean).collect();
        let starts = change_points(&means, shortest_segment(&points), median(&errors).max(0.0));
        let bounds = [&[0], &starts[..], &[means.len()]].concat();
        let change = |bounds: &[usize]| {
            let (before, after) =
                (median(&means[bounds[0]..bounds[1]]), median(&means[bounds[1]..bounds[2]]));
            let position = points[bounds[1]].0;
            let change = Change {
                benchmark: benchmark.name.clone(),
                metric: name.to_owned(),
                label: all[position].label.clone(),
                before,
                after,
                difference: after - before,
                change: relative_change(before, after),
                better: metric.better,
            };
            (position, change)
        };
        let changes = bounds.windows(3).map(change).collect();
        courses.push(Course {
            benchmark: benchmark.name.clone(),
            metric: name.to_owned(),
            unit: metric.unit.clone(),
            points,
            changes,
        });
    }
    courses
}
