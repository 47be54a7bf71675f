use std::collections::BTreeSet;

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trial::metrics::INVALID_ATTEMPTS;
use trial::units::Rate;
use trial::{Error, Result, Shortfall, redact};

use super::{Store, from_json, to_json};
use crate::Counts;

pub type RunId = u32;

/// Why a run was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    Import,
    /// The experiment as it is written.
    #[default]
    Run,
    /// A second look at a change that `track` saw.
    Confirmation,
    /// With a digest of the question that the bisection answers.
    Bisection(String),
    /// With a digest of the exploration's settings.
    Exploration(String),
    Vet,
    Tuning,
    TuningConfirmation,
}

/// What is known of a run when it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct NewRun {
    pub name: String,
    /// The command line that repeats it.
    pub command: String,
    /// The experiment file's text.
    #[serde(skip)]
    pub experiment: String,
    /// What a reader must know before any figure.
    pub notices: Vec<String>,
    #[serde(skip)]
    pub purpose: Purpose,
    /// The labels that the run sets out to measure.
    #[serde(skip)]
    pub labels: Vec<String>,
    /// Rates suit only targets that fall short alike.
    #[serde(skip)]
    pub shortfalls: BTreeSet<Shortfall>,
    #[serde(skip)]
    pub rates: Vec<Rate>,
    /// What `disk = "auto"` stood for.
    #[serde(skip)]
    pub disk: Option<Value>,
}

impl NewRun {
    pub fn new(name: &str, command: &str) -> Self {
        Self { name: name.into(), command: command.into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Run {
    pub id: RunId,
    #[serde(flatten)]
    pub about: NewRun,
    pub started: String,
    /// `None` while it runs, and if it was interrupted.
    pub finished: Option<String>,
    pub trials: Counts,
    /// How far the run has got, if its trials do not tell.
    #[serde(skip)]
    pub checkpoint: Option<Value>,
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub(super) fn insert(db: &Connection, run: &NewRun) -> rusqlite::Result<RunId> {
    db.query_row(
        "INSERT INTO runs (name, started, command, experiment, notices, purpose, labels, shortfalls, rates, disk)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        params![
            run.name,
            now(),
            redact::text(&run.command),
            redact::experiment(&run.experiment),
            to_json(&run.notices)?,
            to_json(&run.purpose)?,
            to_json(&run.labels)?,
            to_json(&run.shortfalls)?,
            to_json(&run.rates)?,
            to_json(&run.disk)?,
        ],
        |row| row.get(0),
    )
}

pub(super) fn finish(db: &Connection, run: RunId) -> rusqlite::Result<()> {
    db.execute(
        "UPDATE runs SET finished = ? WHERE id = ? AND finished IS NULL",
        params![now(), run],
    )
    .map(drop)
}

impl Store {
    pub fn begin_run(&self, run: &NewRun) -> Result<RunId> {
        self.write(|db| insert(db, run))
    }

    /// Replaces the run's [`Run::checkpoint`].
    pub fn checkpoint(&self, run: RunId, state: &Value) -> Result<()> {
        let update = "UPDATE runs SET checkpoint = ? WHERE id = ?";
        self.write(|db| db.execute(update, params![to_json(state)?, run]).map(drop))
    }

    pub fn finish_run(&self, run: RunId) -> Result<()> {
        self.write(|db| finish(db, run))
    }

    /// Oldest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        self.select_runs(RunId::MIN, RunId::MAX)
    }

    pub fn run(&self, id: RunId) -> Result<Run> {
        self.select_runs(id, id)?.pop().ok_or_else(|| {
            Error::input(format!(
                "{} has no run {id}; `coldserve list` shows its runs",
                self.path.display()
            ))
        })
    }

    /// Removes a run, its trials, and the labels that no other run uses.
    pub fn forget(&self, id: RunId) -> Result<Run> {
        let run = self.run(id)?;
        if self.is_claimed(id)? {
            return Err(Error::input(format!(
                "run {id} is still running; stop it, or let it finish, and then forget it"
            )));
        }
        self.write(|db| {
            db.execute("DELETE FROM runs WHERE id = ?", [id])?;
            db.execute_batch(
                "DELETE FROM labels WHERE id NOT IN (SELECT label FROM trials);
                 DELETE FROM benchmarks WHERE id NOT IN (SELECT benchmark FROM trials);
                 DELETE FROM environments WHERE id NOT IN (SELECT environment FROM trials);",
            )
        })?;
        Ok(run)
    }

    fn select_runs(&self, first: RunId, last: RunId) -> Result<Vec<Run>> {
        let query =
            "SELECT runs.id, name, command, experiment, notices, purpose, labels, shortfalls, rates, disk,
                            checkpoint, started, finished,
                            count(*) FILTER (WHERE status = 'ok'),
                            count(*) FILTER (WHERE status = 'invalid'),
                            count(*) FILTER (WHERE status = 'failed'),
                            total((SELECT value FROM samples WHERE trial = trials.id
                                   AND metric IN (SELECT id FROM metrics WHERE name = ?3)))
                     FROM runs LEFT JOIN trials ON trials.run = runs.id
                     WHERE runs.id BETWEEN ?1 AND ?2 GROUP BY runs.id ORDER BY runs.id";
        let run = |row: &rusqlite::Row| {
            Ok(Run {
                id: row.get(0)?,
                about: NewRun {
                    name: row.get(1)?,
                    command: row.get(2)?,
                    experiment: row.get(3)?,
                    notices: from_json(row, 4)?,
                    purpose: from_json(row, 5)?,
                    labels: from_json(row, 6)?,
                    shortfalls: from_json(row, 7)?,
                    rates: from_json(row, 8)?,
                    disk: from_json(row, 9)?,
                },
                checkpoint: from_json(row, 10)?,
                started: row.get(11)?,
                finished: row.get(12)?,
                trials: Counts {
                    valid: row.get(13)?,
                    invalid: row.get(14)?,
                    failed: row.get(15)?,
                    repeated: row.get::<_, f64>(16)? as usize,
                },
            })
        };
        let key = params![first, last, INVALID_ATTEMPTS.name()];
        self.read(|db| db.prepare_cached(query)?.query_map(key, run)?.collect())
    }
}
