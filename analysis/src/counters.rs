//! The counters that explain a result: those that move with it, and those that changed per unit of
//! work. The practice is Chen, Ananiev and Tikhonov's, from Intel's kernel performance project.

use std::fmt;

use serde::Serialize;
use trial::metrics::Role;
use trial::units::figure;
use trial::{Better, Metric};

use crate::results::Repeats;
use crate::stats::{Welch, correlation, holm_cutoff, mean};
use crate::wording::{relative_change, signed_percent};

/// Evidence follows a verdict and decides none, so it need not be as sure.
const LEVEL: f64 = 0.05;
const FEWEST_TO_CORRELATE: usize = 5;

/// A counter that rises and falls with the result across repeats.
#[derive(Clone, Debug, Serialize)]
pub struct Correlation {
    pub benchmark: String,
    pub counter: String,
    pub with: String,
    pub r: f64,
    pub p_value: f64,
}

/// A counter that differs between two labels.
#[derive(Clone, Debug, Serialize)]
pub struct Evidence {
    pub benchmark: String,
    pub counter: String,
    /// The metric that it was divided by, unless it is a level or already a ratio.
    pub per: Option<String>,
    pub a: f64,
    pub b: f64,
    pub change: Option<f64>,
    pub p_value: f64,
}

/// The headline metric that best stands for work done.
fn lead(repeats: &Repeats) -> Option<(&str, &Metric)> {
    let headlines = repeats.metrics().into_iter().filter(|(_, metric)| metric.headline);
    headlines
        .min_by_key(|(name, metric)| (!Role::Work.is_of(name), metric.better != Better::Higher))
}

fn counters(repeats: &Repeats) -> impl Iterator<Item = (&str, &Metric)> {
    repeats
        .metrics()
        .into_iter()
        .filter(|(name, metric)| !metric.headline && !Role::NoCause.is_of(name))
}

fn paired(repeats: &Repeats, first: &str, second: &str) -> (Vec<f64>, Vec<f64>) {
    repeats
        .valid()
        .filter_map(|trial| trial.measurement.value(first).zip(trial.measurement.value(second)))
        .unzip()
}

/// Strongest first.
pub(crate) fn correlations(repeats: &Repeats) -> Vec<Correlation> {
    let Some((lead, _)) = lead(repeats) else { return Vec::new() };
    let correlate = |(counter, _): (&str, _)| {
        let (xs, ys) = paired(repeats, counter, lead);
        let (r, p_value) = correlation(&xs, &ys).filter(|_| xs.len() >= FEWEST_TO_CORRELATE)?;
        Some(Correlation {
            benchmark: repeats.benchmark.name.clone(),
            counter: counter.into(),
            with: lead.into(),
            r,
            p_value,
        })
    };
    significant(counters(repeats).filter_map(correlate).collect(), |found| found.p_value)
}

/// Surest first. Changes within `threshold` are left out.
pub(crate) fn evidence(a: &Repeats, b: &Repeats, threshold: f64) -> Vec<Evidence> {
    let work = lead(a).filter(|(_, metric)| metric.better == Better::Higher).map(|(name, _)| name);
    let compare = |(counter, metric): (&str, &Metric)| {
        let grows_with_work = metric.unit.ends_with("/s")
            || metric.unit.is_empty() && !counter.contains("_per_")
            || counter.ends_with("_per_s");
        let per = work.filter(|_| grows_with_work);
        let [a_values, b_values] = [a, b].map(|side| match per {
            Some(work) => {
                let (counts, work) = paired(side, counter, work);
                counts
                    .iter()
                    .zip(work)
                    .map(|(count, work)| count / work)
                    .filter(|ratio| ratio.is_finite())
                    .collect()
            }
            None => side.values(counter),
        });
        let (mean_a, mean_b) = (mean(&a_values), mean(&b_values));
        Some(Evidence {
            p_value: Welch::new(&a_values, &b_values)?.p_value,
            benchmark: a.benchmark.name.clone(),
            counter: counter.into(),
            per: per.map(Into::into),
            a: mean_a,
            b: mean_b,
            change: relative_change(mean_a, mean_b),
        })
    };
    let mut found = significant(counters(a).filter_map(compare).collect(), |found| found.p_value);
    found.retain(|found| found.change.is_none_or(|change| change.abs() > threshold));
    found
}

fn significant<T>(mut all: Vec<T>, p_value: fn(&T) -> f64) -> Vec<T> {
    let cutoff = holm_cutoff(all.iter().map(p_value), LEVEL);
    all.retain(|item| p_value(item) <= cutoff);
    all.sort_by(|a, b| p_value(a).total_cmp(&p_value(b)));
    all
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let change = self
            .change
            .map_or(format!("from {} to {}", figure(self.a), figure(self.b)), signed_percent);
        write!(f, "{} {change}", self.counter)
    }
}

impl fmt::Display for Correlation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (r = {:+.2})", self.counter, self.r)
    }
}
