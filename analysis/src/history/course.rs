use std::collections::BTreeMap;

use trial::metrics::are_negligible;
use trial::{Benchmark, Metric};

use super::levels::{LASTING, Levels, Search};
use super::{Change, Outlier};
use crate::results::Repeats;
use crate::stats::median;
use crate::wording::relative_change;
use crate::{Estimate, Results, doubts};

/// The chance that the tests of recent and of short levels raise any false alarm in a history.
const LEVEL: f64 = 0.01;

/// One metric of one benchmark over the labels that have it.
#[derive(Clone, Debug)]
pub(crate) struct Course {
    pub(crate) benchmark: String,
    pub(crate) metric: String,
    pub(crate) unit: String,
    /// By position among the labels.
    pub(crate) points: Vec<(usize, Estimate)>,
    pub(crate) changes: Vec<(usize, Change)>,
    pub(super) outliers: Vec<Outlier>,
    pub(super) was_searched: bool,
    /// The positions of the labels in which the metric means something else.
    pub(super) unlike: Vec<usize>,
}

/// The trials of a benchmark in each label that has the metric, with that label's position.
type Trials<'a> = Vec<(usize, &'a Repeats)>;

impl Course {
    pub(super) fn all_of(all: &[Results]) -> Vec<Self> {
        let mut gathered = BTreeMap::<(&Benchmark, &str), (&Metric, Trials, Vec<usize>)>::new();
        for (position, results) in all.iter().enumerate() {
            for repeats in &results.benchmarks {
                for (name, metric) in
                    repeats.metrics().into_iter().filter(|(_, metric)| metric.headline)
                {
                    let (first, trials, unlike) = gathered
                        .entry((&repeats.benchmark, name))
                        .or_insert((metric, Vec::new(), Vec::new()));
                    match first.means_the_same_as(metric) {
                        true => trials.push((position, repeats)),
                        false => unlike.push(position),
                    }
                }
            }
        }
        let level = LEVEL / gathered.len() as f64;
        let course = |((benchmark, name), (metric, trials, unlike))| Self {
            unlike,
            ..Self::new(all, benchmark, (name, metric), trials, level)
        };
        gathered.into_iter().map(course).collect()
    }

    fn new(
        all: &[Results],
        benchmark: &Benchmark,
        (name, metric): (&str, &Metric),
        trials: Trials,
        level: f64,
    ) -> Self {
        let estimated = |(position, repeats): (usize, _)| {
            Some(((position, Estimate::of(&Repeats::values(repeats, name))?), repeats))
        };
        let (points, trials): (Vec<_>, Vec<_>) = trials.into_iter().filter_map(estimated).unzip();
        let labels: Vec<&Results> = points.iter().map(|&(position, _)| &all[position]).collect();
        let is_interleaved =
            labels.iter().all(|label| label.is_measured && label.run == labels[0].run);
        let values: Vec<_> = trials.iter().map(|repeats| repeats.values(name)).collect();
        let found = Search { is_interleaved, level }.run(&values);
        let was_searched = found.is_some();
        let found = found.filter(|_| !are_negligible(name, values.iter().flatten()));
        let Levels { starts, outliers } = found.unwrap_or_default();

        let bounds = [&[0], &starts[..], &[points.len()]].concat();
        let level_of = |segment: usize| {
            let own = (bounds[segment]..bounds[segment + 1]).filter(|at| !outliers.contains(at));
            median(&own.map(|at| points[at].1.mean).collect::<Vec<_>>())
        };
        let change = |(segment, &start): (usize, &usize)| {
            let (before, after) = (level_of(segment), level_of(segment + 1));
            let change = Change {
                benchmark: benchmark.name.clone(),
                metric: name.to_owned(),
                label: labels[start].label.clone(),
                before,
                after,
                difference: after - before,
                change: relative_change(before, after),
                better: metric.better,
                recent: points.len() - start < LASTING,
                doubts: doubts::that_may_shift(
                    name,
                    [&trials[start - 1].doubts(), &trials[start].doubts()],
                ),
            };
            (points[start].0, change)
        };
        let outlier = |&at: &usize| Outlier {
            benchmark: benchmark.name.clone(),
            metric: name.to_owned(),
            label: labels[at].label.clone(),
            value: points[at].1.mean,
            level: level_of(starts.partition_point(|&start| start <= at)),
        };
        Self {
            benchmark: benchmark.name.clone(),
            metric: name.to_owned(),
            unit: metric.unit.clone(),
            changes: starts.iter().enumerate().map(change).collect(),
            outliers: outliers.iter().map(outlier).collect(),
            points,
            was_searched,
            unlike: Vec::new(),
        }
    }
}
