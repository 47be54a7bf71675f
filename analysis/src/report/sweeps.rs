//! Metrics against offered rate, and against time at the top rate, with the repeats drawn.

use std::collections::{BTreeMap, BTreeSet};

use maud::Markup;
use trial::units::Rate;
use trial::{Benchmark, Result};

use super::chart::{Axis, Chart, Line, Point};
use crate::labels::short_names;
use crate::results::Repeats;
use crate::stats::mean;
use crate::{Estimate, Results, Store};

/// These bound the size of the page, and what an eye can follow.
const MOST_PANELS: usize = 6;
const MOST_CURVES: usize = 12;
const MOST_REPEAT_POINTS: usize = 600;
const MOST_SECONDS: usize = 60;

pub(super) struct Plot {
    pub(super) metric: &'static str,
    pub(super) title: &'static str,
    pub(super) axis: Axis,
}

/// The points of one sweep of one label, in order of rate.
struct Curve<'a> {
    name: String,
    style: usize,
    points: Vec<&'a Repeats>,
}

/// One label's servers share a chart. With several labels, each server has a chart of them all.
pub(super) struct Panels<'a> {
    shown: Vec<(String, Vec<Curve<'a>>)>,
    pub(super) left_out: usize,
}

impl<'a> Panels<'a> {
    pub(super) fn new(all: &'a [Results]) -> Self {
        let mut sweeps = BTreeMap::<Benchmark, BTreeMap<usize, Vec<&Repeats>>>::new();
        for (index, results) in all.iter().enumerate() {
            for repeats in
                results.benchmarks.iter().filter(|repeats| repeats.benchmark.rate().is_some())
            {
                sweeps
                    .entry(repeats.benchmark.sweep())
                    .or_default()
                    .entry(index)
                    .or_default()
                    .push(repeats);
            }
        }
        let left_out =
            sweeps.len().saturating_sub(if all.len() == 1 { MOST_CURVES } else { MOST_PANELS });
        let sweeps = sweeps.into_iter();
        let shown = if let [only] = all {
            let curve = |(style, (sweep, labels)): (usize, (Benchmark, BTreeMap<_, Vec<_>>))| {
                Curve { name: sweep.name, style, points: labels.into_values().flatten().collect() }
            };
            vec![(only.label.clone(), sweeps.take(MOST_CURVES).enumerate().map(curve).collect())]
        } else {
            let names = short_names(all.iter().map(|results| &*results.label));
            let curve =
                |(style, points): (usize, _)| Curve { name: names[style].clone(), style, points };
            sweeps
                .take(MOST_PANELS)
                .map(|(sweep, labels)| (sweep.name, labels.into_iter().map(curve).collect()))
                .collect()
        };
        Self { shown, left_out }
    }

    pub(super) fn against_rate(&self, plots: &[Plot]) -> Markup {
        super::grid(self.shown.iter().flat_map(|(title, curves)| {
            plots.iter().map(|plot| {
                if let Some(rate) = only_rate(curves) {
                    return plot.side_by_side(offered(title, rate), curves);
                }
                let lines = curves
                    .iter()
                    .map(|curve| line(curve, by_rate(curve, plot.metric), curves.len()));
                plot.chart(title.clone(), "offered rate (requests a second)", lines.collect())
                    .figure()
            })
        }))
    }

    pub(super) fn against_time(&self, store: &Store, plots: &[Plot]) -> Result<Markup> {
        let mut charts = Vec::new();
        for (title, curves) in &self.shown {
            let rates = curves
                .iter()
                .flat_map(|curve| &curve.points)
                .filter(|point| point.valid().next().is_some());
            let Some(top) = rates.filter_map(|point| point.benchmark.rate()).reduce(f64::max)
            else {
                continue;
            };
            let mut lines = vec![Vec::new(); plots.len()];
            for curve in curves {
                let trials = curve
                    .points
                    .iter()
                    .filter(|point| point.benchmark.rate() == Some(top))
                    .flat_map(|point| point.valid());
                let series = trials
                    .take(MOST_REPEAT_POINTS)
                    .map(|trial| Ok((trial.number, store.details(trial)?.series)))
                    .collect::<Result<Vec<_>>>()?;
                for (plot, lines) in plots.iter().zip(&mut lines) {
                    let each = series
                        .iter()
                        .filter_map(|(number, all)| Some((*number, &all.get(plot.metric)?.values)));
                    lines.push(line(curve, by_second(each), curves.len()));
                }
            }
            let title = offered(title, top);
            charts.extend(plots.iter().zip(lines).map(|(plot, lines)| {
                plot.chart(title.clone(), "time in the window (seconds)", lines).figure()
            }));
        }
        Ok(super::grid(charts))
    }
}

impl Plot {
    fn chart(&self, title: String, x_title: &str, lines: Vec<Line>) -> Chart {
        let (x_title, y_title) = (x_title.into(), self.title.into());
        Chart {
            title,
            x_title,
            x_axis: Axis::FromZero,
            y_title,
            y_axis: self.axis.clone(),
            lines,
            marks: Vec::new(),
        }
    }

    /// At a single rate, curves would be points on top of each other.
    fn side_by_side(&self, title: String, curves: &[Curve]) -> Markup {
        let lines = curves.iter().enumerate().map(|(place, curve)| {
            let columns = by_rate(curve, self.metric).into_iter();
            let placed = columns.map(|(_, values)| (place as f64, values)).collect();
            // The axis names it, so it needs no legend.
            Line { name: String::new(), ..line(curve, placed, curves.len()) }
        });
        let names = curves.iter().map(|curve| curve.name.clone()).collect();
        Chart { x_axis: Axis::Categories(names), ..self.chart(title, "", lines.collect()) }.figure()
    }
}

fn offered(title: &str, rate: f64) -> String {
    format!("{title}, offered {} a second", Rate(rate).shown())
}

fn only_rate(curves: &[Curve]) -> Option<f64> {
    let points = curves.iter().flat_map(|curve| &curve.points);
    let mut rates = points.filter_map(|point| point.benchmark.rate());
    rates.next().filter(|&first| rates.all(|rate| rate == first))
}

/// For each x in order, the value in each repeat.
type Columns = Vec<(f64, BTreeMap<u32, f64>)>;

fn by_rate(curve: &Curve, metric: &str) -> Columns {
    let column = |repeats: &&Repeats| {
        let values = repeats
            .valid()
            .filter_map(|trial| Some((trial.number, trial.measurement.value(metric)?)));
        Some((repeats.benchmark.rate()?, values.collect()))
    };
    curve.points.iter().filter_map(column).collect()
}

/// A long window is averaged over several seconds at a time.
fn by_second<'a>(repeats: impl Iterator<Item = (u32, &'a Vec<Option<f64>>)>) -> Columns {
    let mut columns = BTreeMap::<usize, BTreeMap<u32, f64>>::new();
    for (number, seconds) in repeats {
        let step = seconds.len().div_ceil(MOST_SECONDS).max(1);
        for (index, chunk) in seconds.chunks(step).enumerate() {
            let value = Some(mean(&chunk.iter().flatten().copied().collect::<Vec<_>>()))
                .filter(|value| value.is_finite());
            columns
                .entry(index * step + chunk.len())
                .or_default()
                .extend(value.map(|value| (number, value)));
        }
    }
    columns.into_iter().map(|(second, values)| (second as f64, values)).collect()
}

fn line(curve: &Curve, columns: Columns, curves_on_chart: usize) -> Line {
    let mean = |(x, values): &(f64, BTreeMap<u32, f64>)| {
        let estimate = Estimate::of(&values.values().copied().collect::<Vec<_>>())?;
        Some(Point { x: *x, y: estimate.mean, interval: estimate.interval })
    };
    let repeat = |number: u32| {
        let point = |(x, values): &(f64, BTreeMap<u32, f64>)| {
            Some(Point { x: *x, y: *values.get(&number)?, interval: None })
        };
        (number, columns.iter().filter_map(point).collect())
    };
    let numbers: BTreeSet<u32> =
        columns.iter().flat_map(|(_, values)| values.keys().copied()).collect();
    let room = MOST_REPEAT_POINTS / curves_on_chart / columns.len().max(1);
    Line {
        name: curve.name.clone(),
        style: curve.style,
        points: columns.iter().filter_map(mean).collect(),
        repeats: numbers.into_iter().take(room).map(repeat).collect(),
    }
}

#[cfg(test)]
mod tests {
    use trial::{Facts, Measurement};

    use super::*;
    use crate::results::Repeat;

    fn goodput_chart(rates: &[u32]) -> String {
        let repeats = |rate: &u32| {
            let mut measurement = Measurement::default();
            measurement.set(&trial::metrics::GOODPUT, 90.0);
            let parameters = Facts::from([(Benchmark::RATE.into(), rate.to_string())]);
            Repeats {
                benchmark: Benchmark::new(format!("web/event/{rate}"), parameters),
                trials: vec![Repeat { measurement, ..Repeat::default() }],
            }
        };
        let all = ["old", "new"].map(|label| Results {
            label: label.into(),
            benchmarks: rates.iter().map(repeats).collect(),
            ..Results::default()
        });
        Panels::new(&all)
            .against_rate(&crate::report::plots_of(&all, trial::metrics::Topic::Throughput))
            .into_string()
    }

    #[test]
    fn labels_measured_at_one_rate_stand_side_by_side() {
        let single = goodput_chart(&[100]);
        assert!(single.contains("at old: 90") && single.contains("at new: 90"), "{single}");
        let swept = goodput_chart(&[100, 200]);
        assert!(swept.contains("old at 100: 90") && swept.contains("new at 200: 90"), "{swept}");
    }
}
