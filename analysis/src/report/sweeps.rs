//! Metrics against offered rate, with every repeat drawn.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use trial::Benchmark;

use super::chart::{Axis, Chart, Line, Point};
use crate::results::Repeats;
use crate::{Estimate, Results};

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
fn panels(all: &[Results]) -> Vec<(String, Vec<Curve<'_>>)> {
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
    if let [only] = all {
        let curves = sweeps.into_iter().enumerate().map(|(style, (sweep, labels))| Curve {
            name: sweep.name,
            style,
            points: labels.into_values().flatten().collect(),
        });
        return vec![(only.label.clone(), curves.collect())];
    }
    let curve =
        |(style, points): (usize, _)| Curve { name: all[style].label.clone(), style, points };
    sweeps
        .into_iter()
        .map(|(sweep, labels)| (sweep.name, labels.into_iter().map(curve).collect()))
        .collect()
}

fn line(curve: &Curve, metric: &str) -> Line {
    let mean = |repeats: &&Repeats| {
        let estimate = Estimate::of(&repeats.values(metric))?;
        Some(Point { x: repeats.benchmark.rate()?, y: estimate.mean, interval: estimate.interval })
    };
    let numbers: BTreeSet<u32> =
        curve.points.iter().flat_map(|repeats| repeats.valid()).map(|trial| trial.number).collect();
    let repeat = |number: u32| {
        let point = |repeats: &&Repeats| {
            let trial = repeats.valid().find(|trial| trial.number == number)?;
            Some(Point {
                x: repeats.benchmark.rate()?,
                y: trial.measurement.value(metric)?,
                interval: None,
            })
        };
        (number, curve.points.iter().filter_map(point).collect())
    };
    Line {
        name: curve.name.clone(),
        style: curve.style,
        points: curve.points.iter().filter_map(mean).collect(),
        repeats: numbers.into_iter().map(repeat).collect(),
    }
}

pub(super) fn charts(all: &[Results], plots: &[Plot]) -> Markup {
    html! {
        @for (title, curves) in panels(all) {
            @for plot in plots {
                (Chart {
                    title: title.clone(),
                    x_title: "offered rate (requests a second)".into(),
                    x_axis: Axis::FromZero,
                    y_title: plot.title.into(),
                    y_axis: plot.axis.clone(),
                    lines: curves.iter().map(|curve| line(curve, plot.metric)).collect(),
                    marks: Vec::new(),
                }.figure())
            }
        }
    }
}
