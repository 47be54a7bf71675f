use rusqlite::{Connection, params};
use serde::Serialize;
use trial::metrics::INVALID_ATTEMPTS;
use trial::{Error, Result, redact};

use super::{Store, from_json, to_json};
use crate::Counts;

pub type RunId = u32;

/// What is known of a run when it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct NewRun {
    pub name: String,
    /// The command line that repeats it.
    pub command: String,
    /// The experiment file's text.
    #[serde(skip)]
    pub experiment: String,
    /// Equal for runs of the same experiment.
    #[serde(skip)]
    pub identity: String,
    /// Whatever the runner needs to resume.
    #[serde(skip)]
    pub plan: String,
    /// What a reader must know before any figure.
    pub notices: Vec<String>,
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
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub(super) fn insert(db: &Connection, run: &NewRun) -> rusqlite::Result<RunId> {
    db.query_row(
        "INSERT INTO runs (name, started, command, experiment, identity, plan, notices)
         VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
        params![
            run.name,
            now(),
            redact::text(&run.command),
            redact::experiment(&run.experiment),
            run.identity,
            run.plan,
            to_json(&run.notices)?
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

    /// Replaces what the runner needs to resume.
    pub fn revise_plan(&self, run: RunId, plan: &str) -> Result<()> {
        self.write(|db| {
            db.execute("UPDATE runs SET plan = ? WHERE id = ?", params![plan, run]).map(drop)
        })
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
            "SELECT runs.id, name, command, experiment, identity, plan, notices, started, finished,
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
                    command: redact::text(row.get_ref(2)?.as_str()?),
                    experiment: redact::experiment(row.get_ref(3)?.as_str()?),
                    identity: row.get(4)?,
                    plan: row.get(5)?,
                    notices: from_json(row, 6)?,
                },
                started: row.get(7)?,
                finished: row.get(8)?,
                trials: Counts {
                    valid: row.get(9)?,
                    invalid: row.get(10)?,
                    failed: row.get(11)?,
                    repeated: row.get::<_, f64>(12)? as usize,
                },
            })
        };
        let key = params![first, last, INVALID_ATTEMPTS.name()];
        self.read(|db| db.prepare_cached(query)?.query_map(key, run)?.collect())
    }
}
