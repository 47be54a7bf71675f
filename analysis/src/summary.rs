//! The table that ends a run.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use trial::metrics::{
    Description, FAILED_SHARE, REQUEST_KERNEL_INSTRUCTIONS, REQUEST_SERVER_INSTRUCTIONS, Role,
    SERVED_FOR, SMALL_REQUEST_INSTRUCTIONS,
};
use trial::units::figure;
use trial::{Benchmark, Facts, Measurement, Metric, Status, codes};

use crate::caveats::{MOST, failures_remedy, has_timeouts};
use crate::results::{Repeat, Repeats};
use crate::table::{marked, or_dash};
use crate::wording::{counted, percent};
use crate::{Counts, Estimate, Results, Sweep, Table, row};

const MOST_METRICS: usize = 4;
/// A trial over a network has fewer. `probe ops` has dozens, and a table of its own.
const MOST_HEADLINE_ROWS: usize = 20;

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub trials: Counts,
    /// Those that were tried again, and so are no trials.
    pub invalid_attempts: usize,
    pub results: Vec<SummaryRow>,
    pub sweeps: Vec<Sweep>,
    pub notes: Vec<Note>,
    /// The few metrics that a table has room for.
    #[serde(skip)]
    columns: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SummaryRow {
    pub label: String,
    pub benchmark: String,
    pub parameters: Facts,
    pub trials: Counts,
    /// Over the valid trials.
    pub metrics: BTreeMap<String, Estimate>,
    /// Over the trials whose server died in the window, up to then. No verdict uses them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub until_failure: BTreeMap<String, Estimate>,
    #[serde(skip)]
    headlines: Vec<String>,
    #[serde(skip)]
    at_timeout: Vec<String>,
}

/// A failure or a warning, told once however many trials had it.
#[derive(Clone, Debug, Serialize)]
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
            .flat_map(|(_, repeats)| {
                repeats.metrics().into_iter().chain(metrics_until_failure(repeats))
            })
            .map(|(name, metric)| (!metric.headline, name))
            .collect();
        let mut columns: Vec<_> = metrics.into_iter().map(|(_, name)| name).collect();
        let mut seen = BTreeSet::new();
        columns.retain(|&name| seen.insert(name) && !gives_way(name, all));
        // The machine's figure stays only where some label lacks the server's, and then leads.
        columns.sort_by_key(|name| {
            (column_of(name).unwrap_or(u8::MAX), !Role::WholeMachine.is_of(name))
        });
        columns.dedup_by(|a, b| column_of(a).is_some() && column_of(a) == column_of(b));
        let trials: Counts = all.iter().map(Results::counts).sum();
        Self {
            trials,
            invalid_attempts: trials.repeated,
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
        let named = |result: &SummaryRow| {
            row![result.label, Benchmark::shown(&result.benchmark)].split_off(2 - names.len())
        };

        let columns = self.columns.iter().flat_map(|column| row![column, "CV"]).collect();
        let wide = points.iter().flat_map(|result| {
            let figures =
                self.columns.iter().flat_map(|column| result.mean_and_cv(column)).collect();
            let until_failure = result.until_failure.get(SERVED_FOR.name()).map(|time| {
                let figures = self
                    .columns
                    .iter()
                    .flat_map(|column| cells(result.until_failure.get(column), false));
                let lead =
                    row![format!("{} until it died, at {} s", time.samples, figure(time.mean))];
                [named(result), lead, figures.collect()].concat()
            });
            [[named(result), result.validity(None), figures].concat()]
                .into_iter()
                .chain(until_failure)
        });
        let long = others.iter().map(|result| {
            let metrics = match result.headlines.len() {
                0 => vec!["counters only".into()],
                1..=MOST_HEADLINE_ROWS => {
                    let parts = [
                        REQUEST_KERNEL_INSTRUCTIONS,
                        REQUEST_SERVER_INSTRUCTIONS,
                        SMALL_REQUEST_INSTRUCTIONS,
                    ];
                    let parts = parts.map(|part| part.name().to_owned()).into_iter();
                    let parts = parts.filter(|part| result.metrics.contains_key(part));
                    result.headlines.iter().cloned().chain(parts).collect()
                }
                count => vec![counted(count, "headline metric")],
            };
            (result, metrics)
        });
        let rows_of = |result: &SummaryRow| {
            let names = Description::all().iter().map(Description::name);
            names
                .filter(|&name| Role::Row.is_of(name) && result.metrics.contains_key(name))
                .map(String::from)
                .collect()
        };
        let long = long.chain(points.iter().map(|result| (result, rows_of(result))));
        let long = long.flat_map(|(result, metrics): (_, Vec<String>)| {
            metrics.into_iter().map(|metric| {
                let validity = result.validity(result.metrics.get(&metric));
                [named(result), row![metric], validity, result.mean_and_cv(&metric)].concat()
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
    /// A valid trial can lack a metric, so an estimate's row counts only the trials behind it.
    fn validity(&self, estimate: Option<&Estimate>) -> Vec<String> {
        let valid = estimate.map_or(self.trials.valid, |estimate| estimate.samples);
        row![format!("{valid}/{}", self.trials.total())]
    }

    fn mean_and_cv(&self, metric: &str) -> Vec<String> {
        cells(self.metrics.get(metric), self.at_timeout.iter().any(|name| name == metric))
    }
}

fn cells(estimate: Option<&Estimate>, is_at_timeout: bool) -> Vec<String> {
    row![marked(or_dash(estimate), is_at_timeout), or_dash(estimate.map(Estimate::cv_percent))]
}

/// Whether every trial that has the metric also has the one that is shown in its place.
pub(crate) fn gives_way(metric: &str, all: &[Results]) -> bool {
    let is_known = |other: &str| {
        let trials =
            all.iter().flat_map(|results| &results.benchmarks).flat_map(|repeats| &repeats.trials);
        let mut trials = trials.map(|trial| &trial.measurement);
        trials.all(|trial| trial.value(metric).is_none() || trial.value(other).is_some())
    };
    Description::of(metric).is_some_and(|known| known.gives_way(is_known))
}

fn cut_short(repeats: &Repeats) -> impl Iterator<Item = &Repeat> {
    repeats.trials.iter().filter(|trial| trial.measurement.get(&SERVED_FOR).is_some())
}

fn metrics_until_failure(repeats: &Repeats) -> BTreeMap<&str, &Metric> {
    let metrics = cut_short(repeats).flat_map(|trial| &trial.measurement.metrics);
    metrics.map(|(name, metric)| (name.as_str(), metric)).collect()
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
    let until_failure = |name: &str| {
        let values: Vec<_> =
            cut_short(repeats).filter_map(|trial| trial.measurement.value(name)).collect();
        Some((name.to_owned(), Estimate::of(&values)?))
    };
    let at_timeout = repeats.metrics().into_keys().filter(|name| repeats.is_at_timeout(name));
    SummaryRow {
        until_failure: metrics_until_failure(repeats)
            .into_keys()
            .filter_map(until_failure)
            .collect(),
        at_timeout: at_timeout.map(str::to_owned).collect(),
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
            let (warnings, findings) = (measurement.all_warnings(), measurement.findings());
            let warnings = warnings.iter().map(|one| (&*one.code, &one.message, &one.remedy));
            let findings = findings.iter().map(|one| (&*one.code, &one.evidence, &one.workaround));
            // A probe gives one finding for each way of sending.
            let mut seen = BTreeSet::new();
            let warnings = findings
                .chain(warnings)
                .filter(|&(code, ..)| seen.insert(code) || code == codes::NOT_ASSESSED)
                .map(|(code, message, remedy)| (code, format!("{message}; {remedy}")));
            let failure = failure
                .map(|cause| ("failed", cause))
                .or_else(|| most_requests_failed(measurement))
                .or_else(|| {
                    nothing_served(measurement)
                        .filter(|(code, _)| !measurement.doubts().contains(code))
                });
            for (code, text) in failure.into_iter().chain(warnings) {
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

fn most_requests_failed(measurement: &Measurement) -> Option<(&'static str, String)> {
    let share = measurement.get(&FAILED_SHARE).filter(|&share| share > MOST)?;
    let text = format!(
        "{} of the requests failed; {}",
        percent(share),
        failures_remedy(has_timeouts(measurement))
    );
    measurement.doubts().contains(codes::FAILED_REQUESTS).then_some((codes::FAILED_REQUESTS, text))
}

fn nothing_served(measurement: &Measurement) -> Option<(&'static str, String)> {
    let text = "no work was done within the window; lower the load, or measure for longer";
    let is_so = measurement.status == Status::Ok && crate::doubts::served_nothing(measurement);
    is_so.then(|| (codes::NO_GOODPUT, text.into()))
}

impl std::fmt::Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { label, code, trials, benchmark, text } = self;
        let benchmark = Benchmark::shown(benchmark);
        match trials {
            1 => write!(f, "{code} in {label}, {benchmark}: {text}"),
            _ => write!(f, "{code} in {trials} trials of {label}, such as {benchmark}: {text}"),
        }
    }
}
