//! The top of the page: the conclusion, the few figures behind it, the findings and changed settings.

use std::collections::BTreeSet;

use maud::{Markup, html};
use trial::metrics::{self, Description, Role};
use trial::units::{Share, figure};
use trial::{Benchmark, ErrorKind, Result};

use super::sections::mood;
use crate::environment::ChangedSetting;
use crate::labels::short_names;
use crate::results::Repeats;
use crate::stats::mean;
use crate::wording::{listed, percent, signed_percent};
use crate::{Check, Comparison, Conclusion, Judgement, Results, Store, Verdict};

const MOST_TILES: usize = 4;

/// How a manager would call a metric, its unit, and what turns a stored value into that unit.
const PLAIN_NAMES: [(Description, &str, &str, f64); 8] = [
    (metrics::CAPACITY, "Capacity", "requests a second", 1.0),
    (metrics::HIGHEST_RATE, "Highest rate", "requests a second", 1.0),
    (metrics::GOODPUT, "Requests served", "a second", 1.0),
    (metrics::DISK_BYTES_PER_BYTE_SERVED, "Read from disk", "bytes for each byte served", 1.0),
    (metrics::LATENCY_P99, "Tail latency", "ms at the 99th percentile", 1e-3),
    (metrics::THROUGHPUT, "Throughput", "Mbit/s", 1.0),
    (metrics::CAPACITY_READS, "Disk reads", "for each request", 1.0),
    (metrics::CAPACITY_READ_KIB, "Read from disk", "KiB for each request", 1.0),
];

pub(super) struct Brief {
    conclusion: Conclusion,
    sentence: String,
    tiles: Vec<Tile>,
    points: Vec<String>,
}

#[derive(Default)]
struct Tile {
    metric: String,
    unit: String,
    /// One value, or the old and the new.
    values: Vec<f64>,
    change: Option<f64>,
    mood: &'static str,
    /// What else a reader must know, such as the benchmark.
    remark: String,
}

fn place_of(metric: &str) -> usize {
    PLAIN_NAMES.iter().position(|(known, ..)| known.name() == metric).unwrap_or(PLAIN_NAMES.len())
}

impl Brief {
    /// Of several labels, it tells of the one that stands worst against the first.
    pub(super) fn of(
        store: &Store,
        all: &[Results],
        threshold: Option<Share>,
    ) -> Result<Option<Self>> {
        let Some(first) = all.first() else { return Ok(None) };
        let mut compared = Vec::new();
        for results in &all[1..] {
            match Comparison::new(store, first, results, threshold) {
                Err(error) if error.kind() == ErrorKind::Input => {}
                comparison => compared.push((comparison?, results)),
            }
        }
        let gravity = |(comparison, _): &&(Comparison, &Results)| match comparison.conclusion {
            Conclusion::Regression => 3,
            Conclusion::CannotTell => 2,
            conclusion => u8::from(conclusion == Conclusion::Improvement),
        };
        let mut brief = match compared.iter().max_by_key(gravity) {
            Some((comparison, results)) => {
                let environments = [store.environment(first)?, store.environment(results)?];
                Self::of_comparison(
                    comparison,
                    &ChangedSetting::all_between(environments.each_ref()),
                )
            }
            None => Self::of_one(&Check::new(store, first, threshold)?, first),
        };
        let names = short_names(all.iter().map(|results| &*results.label));
        if compared.len() > 1 {
            let with = |conclusion: Conclusion| {
                let of_it =
                    compared.iter().filter(|(comparison, _)| comparison.conclusion == conclusion);
                let labels =
                    listed(short_names(of_it.map(|(_, results)| &*results.label)), usize::MAX);
                (!labels.is_empty())
                    .then(|| format!("{} for {labels}", word(conclusion).to_lowercase()))
            };
            let each = [
                Conclusion::Regression,
                Conclusion::CannotTell,
                Conclusion::Improvement,
                Conclusion::NoChange,
            ];
            brief.points.push(format!(
                "Against {}: {}.",
                names[0],
                Vec::from_iter(each.into_iter().filter_map(with)).join("; ")
            ));
        }
        for (name, results) in names.iter().zip(all) {
            let found: BTreeSet<String> =
                results.found().iter().map(|found| found.code.clone()).collect();
            if !found.is_empty() {
                brief.points.push(format!("Found in {name}: {}.", listed(found, usize::MAX)));
            }
        }
        Ok(Some(brief))
    }

    fn of_comparison(comparison: &Comparison, settings: &[ChangedSetting]) -> Self {
        let is_shown =
            |result: &&Judgement| result.headline || result.metric == metrics::LATENCY_P99.name();
        let mut results: Vec<&Judgement> = comparison.results.iter().filter(is_shown).collect();
        let size = |result: &Judgement| result.change.map_or(0.0, f64::abs);
        results.sort_by(|a, b| {
            (!a.headline, a.verdict)
                .cmp(&(!b.headline, b.verdict))
                .then(size(b).total_cmp(&size(a)))
        });
        let mut seen = BTreeSet::new();
        let tile = |result: &Judgement| {
            let benchmark = Benchmark::shown(&result.benchmark);
            Some(Tile {
                metric: result.metric.clone(),
                unit: result.unit.clone(),
                values: vec![result.a?.mean, result.b?.mean],
                change: result.change,
                mood: match result.verdict {
                    Verdict::Regression => "bad",
                    Verdict::Improvement => "good",
                    _ => "plain",
                },
                remark: match result.interval {
                    _ if result.at_timeout.contains(&true) => {
                        format!("at the timeout; {benchmark}")
                    }
                    Some(bounds) => format!("{}; {benchmark}", interval(bounds)),
                    None => benchmark,
                },
            })
        };
        let tiles =
            results.into_iter().filter_map(tile).filter(|tile| seen.insert(tile.metric.clone()));
        let settings = listed(settings.iter().map(ToString::to_string), usize::MAX);
        Self {
            conclusion: comparison.conclusion,
            sentence: comparison.summary.clone(),
            tiles: tiles.take(MOST_TILES).collect(),
            points: Vec::from_iter(
                (!settings.is_empty()).then(|| format!("Settings change: {settings}.")),
            ),
        }
    }

    /// The figures are those of the benchmark that got the most work done.
    fn of_one(check: &Check, results: &Results) -> Self {
        let work = |repeats: &Repeats| {
            let name = repeats.metrics().into_keys().find(|name| Role::Work.is_of(name));
            name.map_or(0.0, |name| mean(&repeats.values(name)))
        };
        let tiles =
            results.benchmarks.iter().max_by(|a, b| work(a).total_cmp(&work(b))).map(|best| {
                let mut shown = Vec::from_iter(best.metrics());
                shown.retain(|(name, metric)| {
                    metric.headline || *name == metrics::LATENCY_P99.name()
                });
                shown.sort_by_key(|(name, _)| place_of(name));
                let tile = |(name, metric): (&str, &trial::Metric)| Tile {
                    metric: name.into(),
                    unit: metric.unit.clone(),
                    values: vec![mean(&best.values(name))],
                    remark: if best.is_at_timeout(name) { "at the timeout; " } else { "" }
                        .to_owned()
                        + &Benchmark::shown(&best.benchmark.name),
                    ..Tile::default()
                };
                shown.into_iter().take(MOST_TILES).map(tile).collect()
            });
        Self {
            conclusion: check.conclusion,
            sentence: check.summary.clone(),
            tiles: tiles.unwrap_or_default(),
            points: Vec::new(),
        }
    }

    pub(super) fn markup(&self, all: &[Results]) -> Markup {
        let (word, sentence) = split(self.conclusion, &self.sentence);
        html! {
            .brief.(mood(self.conclusion)) {
                p.conclusion { (word) }
                p { (sentence) }
                @if let Some(failures) = failed_requests(all) { p { b { (failures) } } }
                @if !self.tiles.is_empty() { .tiles { @for tile in &self.tiles { (tile.markup()) } } }
                @if !self.points.is_empty() { ul { @for point in &self.points { li { (point) } } } }
            }
        }
    }
}

impl Tile {
    fn markup(&self) -> Markup {
        let known = PLAIN_NAMES.get(place_of(&self.metric));
        let (name, unit, scale) = known
            .map_or((&*self.metric, &*self.unit, 1.0), |&(_, name, unit, scale)| {
                (name, unit, scale)
            });
        let values =
            Vec::from_iter(self.values.iter().map(|value| figure(value * scale))).join(" → ");
        html! {
            .tile.(self.mood) {
                div { (name) @if let Some(change) = self.change { " " b { (signed_percent(change)) } } }
                .value { (values) }
                div { (unit) }
                .quiet { (self.remark) }
            }
        }
    }
}

fn interval(bounds: [f64; 2]) -> String {
    format!("95%: {}", bounds.map(signed_percent).join(" to "))
}

/// The word for a conclusion, and the sentence without it.
pub(super) fn split(conclusion: Conclusion, sentence: &str) -> (&'static str, &str) {
    let word = word(conclusion);
    (word, sentence.strip_prefix(&format!("{word}: ")).unwrap_or(sentence))
}

fn word(conclusion: Conclusion) -> &'static str {
    match conclusion {
        Conclusion::Safe => "Safe",
        Conclusion::Regression => "Regression",
        Conclusion::Improvement => "Improvement",
        Conclusion::NoChange => "No change",
        Conclusion::Stable => "Repeatable",
        Conclusion::Unstable => "Not repeatable",
        Conclusion::CannotTell => "Cannot tell",
    }
}

/// A valid trial may be one in which most requests failed, so a count of trials must not stand alone.
pub fn failed_requests(all: &[Results]) -> Option<String> {
    let shares =
        all.iter().flat_map(|results| results.benchmarks.iter().filter_map(Repeats::failed_share));
    let shares: Vec<f64> = shares.collect();
    let worst = shares.iter().copied().reduce(f64::max).filter(|&worst| worst > 0.0)?;
    let failing = shares.iter().filter(|&&share| share > 0.0).count();
    Some(format!(
        "Requests failed in {failing} of {} configurations, up to {} of them.",
        shares.len(),
        percent(worst)
    ))
}
