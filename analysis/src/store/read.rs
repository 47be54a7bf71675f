use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use rusqlite::{Connection, OptionalExtension, Row, params};
use trial::{Benchmark, Error, Facts, Measurement, Metric, Result};

use super::{Purpose, RunId, Store, decode, from_json};
use crate::Results;
use crate::labels::starting_with;
use crate::results::{Repeat, Repeats};
use crate::wording::listed;

impl Store {
    /// One label's trials in one run, without their bulky details. Faults' costs are among the metrics.
    pub fn results(&self, run: RunId, label: &str) -> Result<Results> {
        let benchmarks = self.read(|db| select_trials(db, run, label))?;
        let (purpose, is_unfinished) = self.purpose_and_state(run)?;
        // Counts are judged by each of their few rounds alike.
        let is_timed = benchmarks.iter().any(|repeats| repeats.benchmark.rate().is_some());
        Ok(Results {
            label: label.to_owned(),
            run,
            benchmarks,
            is_unfinished,
            is_measured: !matches!(purpose, Purpose::Import | Purpose::Bisection(_)),
            stops_early: is_timed && matches!(purpose, Purpose::Vet | Purpose::TuningConfirmation),
        })
    }

    /// A run's purpose, and whether the run is unfinished.
    fn purpose_and_state(&self, run: RunId) -> Result<(Purpose, bool)> {
        let query = "SELECT purpose, finished IS NULL FROM runs WHERE id = ?";
        let both = |row: &Row| Ok((from_json(row, 0)?, row.get(1)?));
        let found = self.read(|db| db.prepare_cached(query)?.query_row([run], both).optional())?;
        Ok(found.unwrap_or_default())
    }

    /// The benchmarks that a run has trials of.
    pub fn benchmarks_of(&self, run: RunId) -> Result<Vec<Benchmark>> {
        let query = "SELECT name, parameters FROM benchmarks
                     WHERE id IN (SELECT benchmark FROM trials WHERE run = ?) ORDER BY id";
        self.read(|db| db.prepare_cached(query)?.query_map([run], benchmark)?.collect())
    }

    /// The trials that the label would have of each benchmark, to go by the labels that it shared
    /// work with in its run. The repeats of a measured run are numbered without gaps.
    pub(crate) fn full_counts(&self, results: &Results) -> Result<BTreeMap<Benchmark, usize>> {
        // A bisection measures its labels one after another, each as often as it needs to.
        if let (Purpose::Bisection(_), _) = self.purpose_and_state(results.run)? {
            return Ok(BTreeMap::new());
        }
        let query = "WITH counts AS (SELECT label, benchmark, max(count(*), iif(?3, max(repeat), 0)) AS count
                                     FROM trials WHERE run = ?1 GROUP BY label, benchmark),
                          own AS (SELECT benchmark FROM counts WHERE label = (SELECT id FROM labels WHERE name = ?2))
                     SELECT name, parameters, max(count) FROM counts JOIN benchmarks ON benchmarks.id = benchmark
                     WHERE label IN (SELECT label FROM counts WHERE benchmark IN own) GROUP BY benchmark";
        let count = |row: &Row| Ok((benchmark(row)?, row.get(2)?));
        let key = params![results.run, results.label, results.is_measured];
        self.read(|db| db.prepare_cached(query)?.query_map(key, count)?.collect())
    }

    /// `LABEL` is the label's latest run, and `LABEL@3` its run 3. A start that only one label has
    /// stands for it.
    pub fn select(&self, name: &str) -> Result<Results> {
        let labels = self.labels()?;
        let find = |name: &str| labels.iter().find(|label| label.name == name);
        let latest = find(name).and_then(|label| Some((label, *label.runs.last()?)));
        let numbered =
            || name.rsplit_once('@').and_then(|(name, run)| find(name).zip(run.parse().ok()));
        let (typed, run) = name
            .rsplit_once('@')
            .and_then(|(typed, run)| Some((typed, Some(run.parse().ok()?))))
            .unwrap_or((name, None));
        let fitting = starting_with(typed, labels.iter().map(|label| &*label.name));
        let by_start = || {
            let label = find(fitting.first().filter(|_| fitting.len() == 1)?)?;
            Some((label, run.or(label.runs.last().copied())?))
        };
        match latest.or_else(numbered).or_else(by_start) {
            Some((label, run)) if label.runs.contains(&run) => self.results(run, &label.name),
            Some((label, run)) => {
                let runs = listed(label.runs.iter().rev().map(ToString::to_string), 10);
                Err(Error::input(format!(
                    "{} has no trials in run {run}; it has some in {runs}",
                    label.name
                )))
            }
            None if fitting.len() > 1 => Err(Error::input(format!(
                "{typed:?} may be {}; type more of it",
                listed(fitting.iter().map(|label| format!("{label:?}")), 10)
            ))),
            None => {
                let known = listed(labels.iter().map(|label| format!("{:?}", label.name)), 10);
                let known = if known.is_empty() { "none" } else { &known };
                Err(Error::input(format!("there is no label {name:?}; the store has {known}")))
            }
        }
    }

    /// The results of each label in a run, in the labels' order.
    pub fn results_of_run(&self, run: RunId) -> Result<Vec<Results>> {
        let labels = self.labels()?.into_iter().filter(|label| label.runs.contains(&run));
        labels.map(|label| self.results(run, &label.name)).collect()
    }

    /// The texts that a label's valid trials kept as evidence, by name. Of namesakes, the first stands.
    pub fn attachments(&self, results: &Results) -> Result<Facts> {
        let mut all = Facts::new();
        for trial in results.benchmarks.iter().flat_map(Repeats::valid) {
            for (name, text) in self.details(trial)?.attachments {
                all.entry(name).or_insert(text);
            }
        }
        Ok(all)
    }

    /// A trial's series, histograms, breakdowns, profiles and attachments.
    pub(crate) fn details(&self, repeat: &Repeat) -> Result<Measurement> {
        let query = "SELECT document FROM details WHERE trial = ?";
        let find = |db: &Connection| {
            db.prepare_cached(query)?.query_row([repeat.id], |row| from_json(row, 0))
        };
        Ok(self.read(|db| find(db).optional())?.unwrap_or_default())
    }

    /// The environment of the label's first trial in the run that got far enough to have one.
    pub(crate) fn environment(&self, results: &Results) -> Result<Facts> {
        let query = "SELECT facts FROM trials JOIN environments ON environments.id = environment
                     WHERE run = ? AND label = (SELECT id FROM labels WHERE name = ?)
                       AND environment NOT IN (SELECT id FROM environments WHERE facts = '{}')
                     ORDER BY trials.id LIMIT 1";
        let key = params![results.run, results.label];
        let facts = self.read(|db| db.query_row(query, key, |row| from_json(row, 0)).optional())?;
        Ok(facts.unwrap_or_default())
    }
}

/// Reads a row that starts with a benchmark's name and parameters.
fn benchmark(row: &Row) -> rusqlite::Result<Benchmark> {
    Ok(Benchmark { name: row.get(0)?, parameters: from_json(row, 1)? })
}

fn select_trials(db: &Connection, run: RunId, label: &str) -> rusqlite::Result<Vec<Repeats>> {
    let mut trials = db.prepare_cached(
        "SELECT name, parameters, benchmark, trials.id, repeat, status, cause, doubts, findings, faults
         FROM trials JOIN benchmarks ON benchmarks.id = benchmark
         WHERE run = ? AND label = (SELECT id FROM labels WHERE name = ?) ORDER BY benchmark, repeat",
    )?;
    let mut samples = db.prepare_cached("SELECT metric, value FROM samples WHERE trial = ?")?;
    let mut kinds = HashMap::new();
    let mut benchmarks = BTreeMap::<i64, Repeats>::new();

    let mut rows = trials.query(params![run, label])?;
    while let Some(row) = rows.next()? {
        let id = row.get(3)?;
        let mut measurement = Measurement {
            status: decode(row, 5, str::parse)?,
            cause: row.get(6)?,
            warnings: from_json(row, 7)?,
            findings: from_json(row, 8)?,
            faults: from_json(row, 9)?,
            ..Measurement::default()
        };
        measurement.metrics = measurement.costs().collect();
        for sample in samples.query_map([id], |row| Ok((row.get(0)?, row.get(1)?)))? {
            let (kind, value) = sample?;
            let (name, metric) = match kinds.entry(kind) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(select_metric(db, kind)?),
            };
            measurement
                .record(name, Metric::new(value, &metric.unit, metric.better, metric.headline));
        }
        let repeats = benchmarks.entry(row.get(2)?).or_default();
        if repeats.trials.is_empty() {
            repeats.benchmark = benchmark(row)?;
        }
        repeats.trials.push(Repeat { id, number: row.get(4)?, measurement });
    }
    let mut benchmarks: Vec<_> = benchmarks.into_values().collect();
    benchmarks.sort_by(|a, b| Results::order(&a.benchmark, &b.benchmark));
    Ok(benchmarks)
}

fn select_metric(db: &Connection, id: i64) -> rusqlite::Result<(String, Metric)> {
    db.prepare_cached("SELECT name, unit, better, headline FROM metrics WHERE id = ?")?.query_row(
        [id],
        |row| {
            let (better, headline) = (decode(row, 2, str::parse)?, row.get(3)?);
            Ok((row.get(0)?, Metric::new(0.0, row.get_ref(1)?.as_str()?, better, headline)))
        },
    )
}
