//! Headline metrics against labels, or against repeats where there is one label.

use maud::{Markup, html};
use trial::Benchmark;

use super::chart::{Axis, Chart, Line, Point};
use super::sections::table;
use crate::history::Course;
use crate::labels::short_names;
use crate::wording::{counted, signed_percent};
use crate::{History, Results};

const MOST_CHARTS: usize = 12;
/// Longer histories are drawn without intervals, which would only blur together.
const MOST_INTERVALS: usize = 100;

fn titled(metric: &str, unit: &str) -> String {
    if unit.is_empty() { metric.to_owned() } else { format!("{metric} ({unit})") }
}

fn one_line(title: String, x: (&str, Vec<String>), y_title: String, points: Vec<Point>) -> Chart {
    let lines = vec![Line { points, ..Line::default() }];
    Chart {
        title,
        x_title: x.0.into(),
        x_axis: Axis::Categories(x.1),
        y_title,
        y_axis: Axis::Fitted,
        lines,
        marks: Vec::new(),
    }
}

pub(super) fn history(history: &History) -> Markup {
    let labels = short_names(history.labels.iter().map(|standing| &*standing.label));
    let index = |(position, standing): (usize, &crate::Standing)| {
        Some(Point { x: position as f64, y: standing.index?, interval: None })
    };
    let index = one_line(
        format!("Index against {}", short_names(history.baseline.as_deref()).concat()),
        ("label", labels.clone()),
        "all headline metrics; above 1 is better".into(),
        history.labels.iter().enumerate().filter_map(index).collect(),
    );
    let mut courses: Vec<&Course> =
        history.courses.iter().filter(|course| course.points.len() > 1).collect();
    courses.sort_by_key(|course| course.changes.is_empty());
    let chart = |course: &Course| {
        let point = |(position, estimate): &(usize, crate::Estimate)| Point {
            x: *position as f64,
            y: estimate.mean,
            interval: estimate.interval.filter(|_| labels.len() <= MOST_INTERVALS),
        };
        let mark = |(position, change): &(usize, crate::Change)| {
            (
                *position as f64 - 0.5,
                format!(
                    "from {}: {}",
                    change.label,
                    change.change.map_or("a new level".into(), signed_percent)
                ),
            )
        };
        let points = course.points.iter().map(point).collect();
        let chart = one_line(
            Benchmark::shown(&course.benchmark),
            ("label", labels.clone()),
            titled(&course.metric, &course.unit),
            points,
        );
        Chart { marks: course.changes.iter().map(mark).collect(), ..chart }
    };
    html! {
        @if !courses.is_empty() {
            p { (history.summary) @if !history.changes.is_empty() { " A dashed line marks each." } }
            (table(&history.changes_table()))
            (table(&history.outliers_table()))
            .charts { (index.figure()) @for course in courses.iter().take(MOST_CHARTS - 1) { (chart(course).figure()) } }
            @if courses.len() >= MOST_CHARTS { p.quiet { (counted(courses.len() + 1 - MOST_CHARTS, "more chart")) " left out." } }
        }
    }
}

/// For benchmarks that are no part of a sweep, and so are on no other chart.
pub(super) fn repeats(results: &Results) -> Markup {
    let alone = results.benchmarks.iter().filter(|repeats| repeats.benchmark.rate().is_none());
    let headlines = alone.flat_map(|repeats| {
        repeats
            .metrics()
            .into_iter()
            .filter(|(_, metric)| metric.headline)
            .map(move |metric| (repeats, metric))
    });
    let charts = headlines.take(MOST_CHARTS).map(|(repeats, (name, metric))| {
        let (numbers, values): (Vec<_>, Vec<_>) = repeats
            .valid()
            .filter_map(|trial| Some((trial.number.to_string(), trial.measurement.value(name)?)))
            .unzip();
        let points = values.into_iter().enumerate().map(|(position, y)| Point {
            x: position as f64,
            y,
            interval: None,
        });
        one_line(
            repeats.benchmark.name.clone(),
            ("repeat", numbers),
            titled(name, &metric.unit),
            points.collect(),
        )
        .figure()
    });
    super::grid(charts)
}
