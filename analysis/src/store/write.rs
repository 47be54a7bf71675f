use std::collections::BTreeMap;
use std::hash::Hash;

use rusqlite::{CachedStatement, Connection, OptionalExtension, Params, params};
use trial::redact::Secrets;
use trial::{Benchmark, Better, Error, Facts, Measurement, Metric, Result, Trial};

use super::{Label, NewRun, RunId, Store, from_json, refuse, runs, to_json};

impl Store {
    /// Saves a trial for good. `label` is the system that `trial.label` names.
    pub fn save(&self, run: RunId, label: &Label, trial: &Trial) -> Result<()> {
        self.write(|db| {
            if !db.prepare_cached("SELECT 1 FROM runs WHERE id = ?")?.exists([run])? {
                let gone = format!("run {run} was forgotten while it ran; start it again");
                return Err(refuse(Error::input(gone)));
            }
            Writer::new(db)?.insert(run, label, trial.clone())
        })
    }

    /// Saves finished runs, all or nothing. Each of `numbers` becomes a new run like `about`, and
    /// each trial comes with one of them, and with its label's version.
    pub(crate) fn save_whole_runs(
        &self,
        about: &NewRun,
        numbers: impl IntoIterator<Item = u32>,
        trials: impl Iterator<Item = (u32, Option<String>, Trial)>,
    ) -> Result<Vec<RunId>> {
        self.write(|db| {
            let mut ids: BTreeMap<u32, RunId> =
                numbers.into_iter().map(|number| (number, 0)).collect();
            for id in ids.values_mut() {
                *id = runs::insert(db, about)?;
                runs::finish(db, *id)?;
            }
            let mut writer = Writer::new(db)?;
            for (number, version, mut trial) in trials {
                let label =
                    Label { name: std::mem::take(&mut trial.label), version, ..Label::default() };
                writer.insert(ids[&number], &label, trial)?;
            }
            Ok(ids.into_values().collect())
        })
    }
}

/// The id of the row that `select` finds, after `insert` if there is none.
fn intern(
    db: &Connection,
    select: &str,
    insert: &str,
    values: impl Params + Copy,
) -> rusqlite::Result<i64> {
    match db.prepare_cached(select)?.query_row(values, |row| row.get(0)).optional()? {
        Some(id) => Ok(id),
        None => db.prepare_cached(insert)?.insert(values),
    }
}

pub(super) fn intern_environment(db: &Connection, facts: &Facts) -> rusqlite::Result<i64> {
    let facts = to_json(facts)?;
    intern(
        db,
        "SELECT id FROM environments WHERE digest = ?1 AND ?2 NOT NULL",
        "INSERT INTO environments (digest, facts) VALUES (?1, ?2)",
        [blake3::hash(facts.as_bytes()).to_hex().as_str(), &facts],
    )
}

/// Inserts trials within one transaction. An import has millions, so it prepares each statement
/// once, and looks each label, benchmark, environment and metric up once.
struct Writer<'a> {
    db: &'a Connection,
    trials: CachedStatement<'a>,
    samples: CachedStatement<'a>,
    labels: Ids<String>,
    benchmarks: Ids<Benchmark>,
    environments: Ids<Facts>,
    metrics: Ids<(String, String, Better, bool)>,
}

struct Ids<K>(foldhash::HashMap<K, i64>);

impl<K: Clone + Eq + Hash> Ids<K> {
    /// An import may have a new label in every row.
    const MOST: usize = 10_000;

    fn new() -> Self {
        Self(Default::default())
    }

    fn get(
        &mut self,
        key: &K,
        find: impl FnOnce() -> rusqlite::Result<i64>,
    ) -> rusqlite::Result<i64> {
        if let Some(&id) = self.0.get(key) {
            return Ok(id);
        } else if self.0.len() == Self::MOST {
            self.0.clear();
        }
        find().inspect(|&id| _ = self.0.insert(key.clone(), id))
    }
}

impl<'a> Writer<'a> {
    fn new(db: &'a Connection) -> rusqlite::Result<Self> {
        Ok(Self {
            db,
            trials: db.prepare_cached(
                "INSERT INTO trials (run, label, benchmark, repeat, status, cause, doubts, findings, faults, environment)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            )?,
            samples: db.prepare_cached("INSERT INTO samples VALUES (?, ?, ?)")?,
            labels: Ids::new(),
            benchmarks: Ids::new(),
            environments: Ids::new(),
            metrics: Ids::new(),
        })
    }

    fn insert(&mut self, run: RunId, label: &Label, trial: Trial) -> rusqlite::Result<()> {
        let (db, Trial { benchmark, repeat, mut measurement, .. }) = (self.db, trial);
        Secrets::default().redact(&mut measurement);
        let label_id = self.labels.get(&label.name, || intern_label(db, label))?;
        let benchmark_id = self.benchmarks.get(&benchmark, || {
            intern(
                db,
                "SELECT id FROM benchmarks WHERE name = ? AND parameters = ?",
                "INSERT INTO benchmarks (name, parameters) VALUES (?, ?)",
                [&benchmark.name, &to_json(&benchmark.parameters)?],
            )
        })?;
        let environment = &measurement.environment;
        let inserted = self.trials.execute(params![
            run,
            label_id,
            benchmark_id,
            repeat,
            measurement.status.to_string(),
            measurement.cause,
            to_json(&measurement.warnings)?,
            to_json(&measurement.findings)?,
            to_json(&measurement.faults)?,
            self.environments.get(environment, || intern_environment(db, environment))?,
        ])?;
        if inserted == 0 {
            return Err(refuse(Error::environment(format!(
                "run {run} already has repeat {repeat} of {}; is another coldserve resuming it?",
                benchmark.name
            ))));
        }
        let trial_id = db.last_insert_rowid();

        let Measurement { metrics, series, histograms, breakdowns, profiles, attachments, .. } =
            measurement;
        for (name, Metric { value, unit, better, headline }) in metrics {
            let key = (name, unit, better, headline);
            let metric_id = self.metrics.get(&key, || {
                intern(
                    db,
                    "SELECT id FROM metrics WHERE name = ? AND unit = ? AND better = ? AND headline = ?",
                    "INSERT INTO metrics (name, unit, better, headline) VALUES (?, ?, ?, ?)",
                    params![key.0, key.1, better.to_string(), headline],
                )
            })?;
            self.samples.execute(params![trial_id, metric_id, value])?;
        }
        if series.len() + histograms.len() + breakdowns.len() + profiles.len() + attachments.len()
            > 0
        {
            let details = serde_json::json!({
                "series": series,
                "histograms": histograms,
                "breakdowns": breakdowns,
                "profiles": profiles,
                "attachments": attachments,
            });
            db.prepare_cached("INSERT INTO details VALUES (?, ?)")?
                .execute(params![trial_id, to_json(&details)?])?;
        }
        Ok(())
    }
}

/// Fails if the name is that of another system.
fn intern_label(db: &Connection, label: &Label) -> rusqlite::Result<i64> {
    let stored = db
        .prepare_cached("SELECT id, fingerprint FROM labels WHERE name = ?")?
        .query_row([&label.name], |row| Ok((row.get::<_, i64>(0)?, from_json(row, 1)?)))
        .optional()?;
    match stored {
        Some((id, fingerprint)) => Label { fingerprint, ..label.clone() }
            .require_same_system(label)
            .map(|()| id)
            .map_err(refuse),
        None => db
            .prepare_cached("INSERT INTO labels (name, fingerprint, version) VALUES (?, ?, ?)")?
            .insert(params![label.name, to_json(&label.fingerprint)?, label.version]),
    }
}
