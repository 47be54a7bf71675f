use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, Params, params};
use trial::redact::Secrets;
use trial::{Error, Facts, Result, Trial};

use super::{Label, NewRun, RunId, Store, from_json, refuse, runs, to_json};

impl Store {
    /// Saves a trial for good. `label` is the system that `trial.label` names.
    pub fn save(&self, run: RunId, label: &Label, trial: &Trial) -> Result<()> {
        self.write(|db| {
            if !db.prepare_cached("SELECT 1 FROM runs WHERE id = ?")?.exists([run])? {
                let gone = format!("run {run} was forgotten while it ran; start it again");
                return Err(refuse(Error::input(gone)));
            }
            insert_trial(db, run, label, trial)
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
            for (number, version, trial) in trials {
                insert_trial(
                    db,
                    ids[&number],
                    &Label { name: trial.label.clone(), version, ..Label::default() },
                    &trial,
                )?;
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

fn insert_trial(db: &Connection, run: RunId, label: &Label, trial: &Trial) -> rusqlite::Result<()> {
    let Trial { benchmark, repeat, mut measurement, .. } = trial.clone();
    Secrets::default().redact(&mut measurement);
    let stored = db
        .prepare_cached("SELECT id, fingerprint FROM labels WHERE name = ?")?
        .query_row([&label.name], |row| Ok((row.get::<_, i64>(0)?, from_json(row, 1)?)))
        .optional()?;
    let label_id = match stored {
        Some((id, fingerprint)) => Label { fingerprint, ..label.clone() }
            .require_same_system(label)
            .map(|()| id)
            .map_err(refuse)?,
        None => db
            .prepare_cached("INSERT INTO labels (name, fingerprint, version) VALUES (?, ?, ?)")?
            .insert(params![label.name, to_json(&label.fingerprint)?, label.version])?,
    };
    let benchmark_id = intern(
        db,
        "SELECT id FROM benchmarks WHERE name = ? AND parameters = ?",
        "INSERT INTO benchmarks (name, parameters) VALUES (?, ?)",
        [&benchmark.name, &to_json(&benchmark.parameters)?],
    )?;
    let taken = "SELECT 1 FROM trials WHERE run = ? AND label = ? AND benchmark = ? AND repeat = ?";
    if db.prepare_cached(taken)?.exists(params![run, label_id, benchmark_id, repeat])? {
        return Err(refuse(Error::environment(format!(
            "run {run} already has repeat {repeat} of {}; is another coldserve resuming it?",
            benchmark.name
        ))));
    }
    let trial_id = db
        .prepare_cached(
            "INSERT INTO trials (run, label, benchmark, repeat, status, cause, doubts, findings, faults, environment)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )?
        .insert(params![
            run,
            label_id,
            benchmark_id,
            repeat,
            measurement.status.to_string(),
            measurement.cause,
            to_json(&measurement.warnings)?,
            to_json(&measurement.findings)?,
            to_json(&measurement.faults)?,
            intern_environment(db, &measurement.environment)?,
        ])?;

    for (name, metric) in &measurement.metrics {
        let metric_id = intern(
            db,
            "SELECT id FROM metrics WHERE name = ? AND unit = ? AND better = ? AND headline = ?",
            "INSERT INTO metrics (name, unit, better, headline) VALUES (?, ?, ?, ?)",
            params![name, metric.unit, metric.better.to_string(), metric.headline],
        )?;
        db.prepare_cached("INSERT INTO samples VALUES (?, ?, ?)")?.execute(params![
            trial_id,
            metric_id,
            metric.value
        ])?;
    }
    let details = serde_json::json!({
        "series": measurement.series,
        "histograms": measurement.histograms,
        "breakdowns": measurement.breakdowns,
        "profiles": measurement.profiles,
        "attachments": measurement.attachments,
    });
    db.prepare_cached("INSERT INTO details VALUES (?, ?)")?
        .execute(params![trial_id, to_json(&details)?])?;
    Ok(())
}
