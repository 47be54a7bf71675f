use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use rusqlite::{Connection, OptionalExtension, params};
use trial::redact::{self, Secrets};
use trial::{Benchmark, Error, Facts, Measurement, Metric, Result, emulation};

use super::labels::id_of;
use super::{RunId, Store, decode, from_json};
use crate::Results;
use crate::labels::starting_with;
use crate::results::{Repeat, Repeats};
use crate::wording::listed;

/// A bisection measures its labels one after another, each as often as it needs to.
const IS_BISECTION: &str = r#"(plan LIKE '%"purpose":"bisect %')"#;

impl Store {
    /// One label's trials in one run, without their bulky details.
    pub fn results(&self, run: RunId, label: &str) -> Result<Results> {
        let benchmarks = self.read(|db| select_trials(db, run, label))?;
        let query = format!(
            "SELECT finished IS NULL, identity != '' AND NOT {IS_BISECTION},
                    plan LIKE '%\"purpose\":\"vet\"%' OR plan LIKE '%\"purpose\":\"confirm a tuning\"%' FROM runs WHERE id = ?"
        );
        let state = self.read(|db| {
            db.prepare_cached(&query)?
                .query_row([run], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
                .optional()
        })?;
        let (is_unfinished, is_measured, stops_early) = state.unwrap_or_default();
        let mut results = Results {
            label: label.to_owned(),
            run,
            benchmarks,
            is_unfinished,
            is_measured,
            stops_early,
        };
        // Stored trials may lack this warning.
        let times_work = |repeats: &Repeats| emulation::times_work(&repeats.benchmark);
        if results.benchmarks.iter().any(times_work)
            && emulation::is_emulated(&self.environment(&results)?)
        {
            let timed = results.benchmarks.iter_mut().filter(|repeats| times_work(repeats));
            let trials = timed.flat_map(|repeats| &mut repeats.trials);
            trials.for_each(|trial| emulation::doubt_times(&mut trial.measurement));
        }
        Ok(results)
    }

    /// The trials that the label would have of each benchmark, to go by the labels that it shared
    /// work with in its run. The repeats of a measured run are numbered without gaps.
    pub(crate) fn full_counts(&self, results: &Results) -> Result<BTreeMap<Benchmark, usize>> {
        let query = format!("WITH counts AS (SELECT label, benchmark, max(count(*), iif(?3, max(repeat), 0)) AS count
                                     FROM trials JOIN runs ON runs.id = run
                                     WHERE run = ?1 AND NOT {IS_BISECTION} GROUP BY label, benchmark),
                          own AS (SELECT benchmark FROM counts WHERE label = ?2)
                     SELECT name, parameters, max(count) FROM counts JOIN benchmarks ON benchmarks.id = benchmark
                     WHERE label IN (SELECT label FROM counts WHERE benchmark IN own) GROUP BY benchmark");
        let count = |row: &rusqlite::Row| {
            Ok((Benchmark::new(row.get::<_, String>(0)?, from_json(row, 1)?), row.get(2)?))
        };
        let key =
            params![results.run, self.read(|db| id_of(db, &results.label))?, results.is_measured];
        self.read(|db| db.prepare_cached(&query)?.query_map(key, count)?.collect())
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

    /// A trial's series, histograms, breakdowns and attachments.
    pub(crate) fn details(&self, repeat: &Repeat) -> Result<Measurement> {
        self.read(|db| {
            let mut select = db.prepare_cached(
                "SELECT document, run FROM details JOIN trials ON id = trial WHERE trial = ?",
            )?;
            let (mut details, run) =
                select.query_row([repeat.id], |row| Ok((from_json(row, 0)?, row.get(1)?)))?;
            secrets_of(db, run).map(|secrets| secrets.redact(&mut details)).map(|()| details)
        })
    }

    /// The environment of the label's first trial in the run that got far enough to have one.
    pub(crate) fn environment(&self, results: &Results) -> Result<Facts> {
        let query = "SELECT facts FROM trials JOIN environments ON environments.id = environment
                     WHERE run = ? AND label = ?
                       AND environment NOT IN (SELECT id FROM environments WHERE facts = '{}')
                     ORDER BY trials.id LIMIT 1";
        let key = params![results.run, self.read(|db| id_of(db, &results.label))?];
        let mut facts = self
            .read(|db| db.query_row(query, key, |row| from_json(row, 0)).optional())?
            .unwrap_or_default();
        redact::facts(&mut facts);
        Ok(facts)
    }
}

/// There are none, unless an earlier release stored the run.
fn secrets_of(db: &Connection, run: RunId) -> rusqlite::Result<Secrets> {
    let mut select = db.prepare_cached("SELECT experiment FROM runs WHERE id = ?")?;
    Ok(select
        .query_row([run], |row| Ok(Secrets::of(row.get_ref(0)?.as_str()?)))
        .optional()?
        .unwrap_or_default())
}

fn select_trials(db: &Connection, run: RunId, label: &str) -> rusqlite::Result<Vec<Repeats>> {
    let mut trials = db.prepare_cached(
        "SELECT trials.id, benchmark, repeat, status, cause, warnings, benchmarks.name, parameters
         FROM trials JOIN benchmarks ON benchmarks.id = benchmark
         WHERE run = ? AND label = ? ORDER BY benchmark, repeat",
    )?;
    let mut samples = db.prepare_cached("SELECT metric, value FROM samples WHERE trial = ?")?;
    let mut kinds = HashMap::new();
    let (mut benchmarks, secrets) = (BTreeMap::<i64, Repeats>::new(), secrets_of(db, run)?);

    let mut rows = trials.query(params![run, id_of(db, label)?])?;
    while let Some(row) = rows.next()? {
        let mut repeat =
            Repeat { id: row.get(0)?, number: row.get(2)?, measurement: Measurement::default() };
        let measurement = &mut repeat.measurement;
        for warning in from_json::<Vec<_>>(row, 5)? {
            measurement.warn(warning);
        }
        measurement.status = decode(row, 3, str::parse)?;
        measurement.cause = row.get(4)?;
        secrets.redact(measurement);
        for sample in samples.query_map([repeat.id], |row| Ok((row.get(0)?, row.get(1)?)))? {
            let (kind, value) = sample?;
            let (name, metric) = match kinds.entry(kind) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(select_metric(db, kind)?),
            };
            measurement
                .record(name, Metric::new(value, &metric.unit, metric.better, metric.headline));
        }
        let repeats = benchmarks.entry(row.get(1)?).or_default();
        if repeats.trials.is_empty() {
            repeats.benchmark = Benchmark::new(row.get::<_, String>(6)?, from_json(row, 7)?);
        }
        repeats.trials.push(repeat);
    }
    let mut benchmarks: Vec<_> = benchmarks.into_values().collect();
    benchmarks.sort_by(|a, b| Results::order(&a.benchmark, &b.benchmark));
    // A run that an earlier release began has a command's benchmark once as it was, and once redacted.
    benchmarks.dedup_by(|later, first| {
        let is_same = later.benchmark == first.benchmark;
        first.trials.extend(later.trials.drain(..if is_same { later.trials.len() } else { 0 }));
        is_same
    });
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
