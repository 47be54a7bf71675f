//! From version 1 of the store to version 2.
//!
//! A value that cannot be parsed is left as it is, so that one damaged row does not lock the user
//! out of the rest of the store.

mod trials;

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, OptionalExtension, Params, Result, Row, params};
use serde::Deserialize;
use serde_json::Value;
use trial::redact::{self, Secrets};
use trial::units::Rate;
use trial::{Benchmark, Facts, Shortfall};

use super::{Purpose, RunId, from_json, to_json};

/// Renaming `warnings` makes an older coldserve that still has the store open fail to add a trial.
const NEW_COLUMNS: &str = r#"
    ALTER TABLE runs ADD purpose TEXT NOT NULL DEFAULT '"run"';
    ALTER TABLE runs ADD labels TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE runs ADD shortfalls TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE runs ADD rates TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE runs ADD disk TEXT NOT NULL DEFAULT 'null';
    ALTER TABLE runs ADD checkpoint TEXT NOT NULL DEFAULT 'null';
    ALTER TABLE trials RENAME warnings TO doubts;
    ALTER TABLE trials ADD findings TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE trials ADD faults TEXT NOT NULL DEFAULT '{}';"#;

const LEFTOVERS: &str = "
    ALTER TABLE runs DROP identity;
    ALTER TABLE runs DROP plan;
    DELETE FROM environments WHERE id NOT IN (SELECT environment FROM trials);";

/// The starts of the notices that stood for shortfalls.
const SHORTFALLS: [(&str, Shortfall); 4] = [
    ("Emulated:", Shortfall::Emulated),
    ("The load generator runs inside", Shortfall::GeneratorInside),
    ("NO MEMORY LIMIT", Shortfall::NoMemoryLimit),
    ("NO DISK THROTTLE", Shortfall::NoDiskThrottle),
];

/// The column `runs.plan` of version 1.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Plan {
    purpose: String,
    labels: Vec<String>,
    shortfalls: Vec<String>,
    rates: Vec<Rate>,
    disk: Option<Value>,
    checkpoint: Option<Value>,
}

pub(super) fn from_version_1(db: &Connection) -> Result<()> {
    db.execute_batch(NEW_COLUMNS)?;
    let new_names = migrate_labels(db)?;
    redact_benchmarks(db)?;
    for run in select(db, "SELECT id FROM runs", [], |row| row.get(0))? {
        migrate_run(db, run, &new_names)?;
    }
    db.execute_batch(LEFTOVERS)
}

/// Reads all the rows at once, since their table is about to change.
fn select<T>(
    db: &Connection,
    query: &str,
    key: impl Params,
    read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    db.prepare_cached(query)?.query_map(key, read)?.collect()
}

/// The rows of a query for an id, a name and facts.
fn named_facts(db: &Connection, query: &str) -> Result<Vec<(i64, String, Facts)>> {
    let rows = select(db, query, [], |row| Ok((row.get(0)?, row.get(1)?, from_json(row, 2).ok())))?;
    Ok(rows.into_iter().filter_map(|(id, name, facts)| Some((id, name, facts?))).collect())
}

/// Returns each label's new name by its old one.
fn migrate_labels(db: &Connection) -> Result<BTreeMap<String, String>> {
    let mut new_names = BTreeMap::new();
    let mut namesake = db.prepare("SELECT 1 FROM labels WHERE name = ? AND id != ?")?;
    for (id, old, mut fingerprint) in named_facts(db, "SELECT id, name, fingerprint FROM labels")? {
        let has = |key| fingerprint.contains_key(key);
        if has("image")
            && has("host")
            && !has("cpus")
            && let Some(cpus @ 2..) = cpus_of_image_guest(db, id, &old)?
        {
            fingerprint.insert("cpus".into(), cpus.to_string());
        }
        let mut name = redact::facts_and_name(&mut fingerprint, old.clone());
        while namesake.exists(params![name, id])? {
            name += "~2";
        }
        let update = "UPDATE labels SET name = ?, fingerprint = ? WHERE id = ?";
        db.execute(update, params![name, to_json(&fingerprint)?, id])?;
        new_names.insert(old, name);
    }
    Ok(new_names)
}

/// The first release left this count out of the fingerprint. The label's latest trial decides.
fn cpus_of_image_guest(db: &Connection, label: i64, name: &str) -> Result<Option<i64>> {
    let query = r#"SELECT iif(json_valid(facts), facts ->> '$."cpu.online"', NULL) AS online, experiment
                   FROM trials JOIN environments ON environments.id = environment JOIN runs ON runs.id = run
                   WHERE label = ? ORDER BY run DESC, online IS NULL LIMIT 1"#;
    let latest = db.query_row(query, [label], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
    Ok(latest.and_then(|(online, experiment): (Option<String>, String)| {
        online.as_deref().and_then(cpus_online).or_else(|| cpus_asked_for(&experiment, name))
    }))
}

/// Linux lists its CPUs, as `0` or `0-3`, and FreeBSD counts them.
fn cpus_online(online: &str) -> Option<i64> {
    match online.split_once('-') {
        Some((_, last)) => last.parse::<u16>().ok().map(|last| i64::from(last) + 1),
        None => online.parse().ok(),
    }
}

/// `None` unless all the targets that the label may name agree.
fn cpus_asked_for(experiment: &str, name: &str) -> Option<i64> {
    let experiment: toml::Table = experiment.parse().ok()?;
    let mut targets = experiment.get("target")?.as_array()?.clone();
    targets.retain(|target| target.get("image").is_some());
    let label = |target: &toml::Value| Some(target.get("label")?.as_str()?.to_owned());
    let is_named = |target: &toml::Value| {
        label(target).is_some_and(|own| format!("/{name}").ends_with(&format!("/{own}")))
    };
    if targets.iter().any(is_named) {
        targets.retain(is_named);
    } else if targets.len() > 1 {
        targets.retain(|target| label(target).is_none());
    }
    let cpus = |target: &toml::Value| target.get("cpus").map_or(Some(1), toml::Value::as_integer);
    let mut counts: BTreeSet<_> = targets.iter().map(cpus).collect();
    counts.pop_first().filter(|_| counts.is_empty())?
}

/// A store that two releases wrote may have a command both as it was and redacted.
fn redact_benchmarks(db: &Connection) -> Result<()> {
    for (id, name, parameters) in named_facts(db, "SELECT id, name, parameters FROM benchmarks")? {
        let Benchmark { name, parameters } = Benchmark::new(name, parameters);
        let key = params![name, to_json(&parameters)?, id];
        let twin = "SELECT id FROM benchmarks WHERE name = ? AND parameters = ? AND id != ?";
        let Some(twin) = db.query_row(twin, key, |row| row.get::<_, i64>(0)).optional()? else {
            db.execute("UPDATE benchmarks SET name = ?, parameters = ? WHERE id = ?", key)?;
            continue;
        };
        db.execute("UPDATE OR IGNORE trials SET benchmark = ? WHERE benchmark = ?", [twin, id])?;
        // Those that are left have a repeat's number that the twin has too.
        let renumber = "UPDATE trials SET benchmark = ?1, repeat = 1 + (
                            SELECT max(repeat) FROM trials AS other
                            WHERE (other.run, other.label, other.benchmark) = (trials.run, trials.label, ?1))
                        WHERE id = ?2";
        let left = "SELECT id FROM trials WHERE benchmark = ? ORDER BY repeat";
        for trial in select(db, left, [id], |row| row.get(0))? {
            db.execute(renumber, [twin, trial])?;
        }
        db.execute("DELETE FROM benchmarks WHERE id = ?", [id])?;
    }
    Ok(())
}

fn migrate_run(db: &Connection, run: RunId, new_names: &BTreeMap<String, String>) -> Result<()> {
    let query = "SELECT command, experiment, identity, plan FROM runs WHERE id = ?";
    let (command, experiment, identity, plan): (String, String, String, String) =
        db.query_row(query, [run], |row| row.try_into())?;
    let plan: Plan = serde_json::from_str(&plan).unwrap_or_default();
    let purpose = match (&*plan.purpose, plan.purpose.split_once(' ')) {
        _ if identity.is_empty() => Purpose::Import,
        (_, Some(("bisect", digest))) => Purpose::Bisection(digest.into()),
        (_, Some(("explore", digest))) => Purpose::Exploration(digest.into()),
        ("confirmation", _) => Purpose::Confirmation,
        ("vet", _) => Purpose::Vet,
        ("tune", _) => Purpose::Tuning,
        ("confirm a tuning", _) => Purpose::TuningConfirmation,
        _ => Purpose::Run,
    };
    let secrets = Secrets::of(&experiment);
    // A label has no row until it has a trial.
    let new_name =
        |old: &String| new_names.get(old).cloned().unwrap_or_else(|| secrets.redact_text(old));
    let shortfalls = SHORTFALLS
        .into_iter()
        .filter(|(start, _)| plan.shortfalls.iter().any(|notice| notice.starts_with(start)));
    db.execute(
        "UPDATE runs SET command = ?, experiment = ?, purpose = ?, labels = ?, shortfalls = ?,
                         rates = ?, disk = ?, checkpoint = ? WHERE id = ?",
        params![
            redact::text(&command),
            redact::experiment(&experiment),
            to_json(&purpose)?,
            to_json(&Vec::from_iter(plan.labels.iter().map(new_name)))?,
            to_json(&Vec::from_iter(shortfalls.map(|(_, shortfall)| shortfall)))?,
            to_json(&plan.rates)?,
            to_json(&plan.disk)?,
            to_json(&plan.checkpoint)?,
            run,
        ],
    )?;
    // An import has only samples, so a cost among them tells neither found nor clear.
    if purpose == Purpose::Import { Ok(()) } else { trials::migrate(db, run, &secrets) }
}
