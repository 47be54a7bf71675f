//! Version 1 kept findings and open questions among a trial's warnings, and costs among its metrics.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde::Deserialize;
use trial::redact::{self, Secrets};
use trial::{Better, Facts, FaultRecord, Finding, Measurement, Metric, Warning, codes, emulation};

use super::select;
use crate::environment::GUEST_KERNEL;
use crate::store::write::intern_environment;
use crate::store::{RunId, from_json, to_json};

#[derive(Deserialize)]
struct OldWarning {
    #[serde(flatten)]
    warning: Warning,
    /// Only a finding has these five.
    #[serde(default)]
    about: Facts,
    reproduce: Option<String>,
    cost: Option<f64>,
    hits: Option<String>,
    look_at: Option<String>,
    /// The fault that was not assessed.
    unassessed: Option<String>,
}

struct OldTrial {
    id: i64,
    label: i64,
    environment: i64,
    is_valid: bool,
    cause: Option<String>,
    warnings: Option<Vec<OldWarning>>,
    /// The benchmark's parameter of that name.
    kind: String,
}

pub(super) fn migrate(db: &Connection, run: RunId, secrets: &Secrets) -> Result<()> {
    let query = "SELECT trials.id, label, environment, status = 'ok', cause, doubts, parameters
                 FROM trials JOIN benchmarks ON benchmarks.id = benchmark WHERE run = ? ORDER BY trials.id";
    let trials = select(db, query, [run], |row| {
        Ok(OldTrial {
            id: row.get(0)?,
            label: row.get(1)?,
            environment: row.get(2)?,
            is_valid: row.get(3)?,
            cause: row.get(4)?,
            warnings: from_json(row, 5).ok(),
            kind: from_json::<Facts>(row, 6).unwrap_or_default().remove("kind").unwrap_or_default(),
        })
    })?;
    let mut environments = HashMap::new();
    for OldTrial { id, label, environment, is_valid, cause, warnings, kind } in trials {
        let Some(warnings) = warnings else { continue };
        let (environment, is_emulated) = *match environments.entry((label, environment)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(migrate_environment(db, label, environment)?),
        };
        let attachments = attachments(db, id)?;
        let mut trial =
            Measurement { cause, attachments: attachments.clone(), ..Measurement::default() };
        // No web trial has costs, and most of a large store's samples are theirs.
        if kind != "web" {
            take_samples(db, id, &mut trial)?;
        }
        warnings.into_iter().for_each(|warning| warning.add_to(&mut trial));
        if kind == "probe-cache" && is_valid && trial.faults.is_empty() {
            assess_as_the_first_probe(&mut trial);
        }
        if is_emulated && (kind == "command" || kind == "probe-ops") {
            emulation::doubt_times(&mut trial);
        }
        secrets.redact(&mut trial);

        db.prepare_cached(
            "UPDATE trials SET cause = ?, doubts = ?, findings = ?, faults = ?, environment = ? WHERE id = ?",
        )?
        .execute(params![
            trial.cause,
            to_json(&trial.warnings)?,
            to_json(&trial.findings)?,
            to_json(&trial.faults)?,
            environment,
            id,
        ])?;
        if trial.attachments != attachments {
            let update = "UPDATE details SET document = json_set(document, '$.attachments', json(?)) WHERE trial = ?";
            db.execute(update, params![to_json(&trial.attachments)?, id])?;
        }
    }
    Ok(())
}

/// Returns the id of the environment that replaces this one, and whether its CPU was emulated.
fn migrate_environment(db: &Connection, label: i64, id: i64) -> Result<(i64, bool)> {
    let facts_of = |query, id| db.prepare_cached(query)?.query_row([id], |row| from_json(row, 0));
    let Ok(mut facts) = facts_of("SELECT facts FROM environments WHERE id = ?", id) else {
        return Ok((id, false));
    };
    redact::facts(&mut facts);
    let fingerprint: Facts =
        facts_of("SELECT fingerprint FROM labels WHERE id = ?", label).unwrap_or_default();
    if let (Some(own), Some(kernel)) = (facts.get_mut(GUEST_KERNEL), fingerprint.get("kernel")) {
        own.clone_from(kernel);
    }
    Ok((intern_environment(db, &facts)?, emulation::is_emulated(&facts)))
}

fn attachments(db: &Connection, trial: i64) -> Result<Facts> {
    // Most trials have none, and a search is far quicker than parsing their series.
    let query = r#"SELECT document -> '$.attachments' FROM details
                   WHERE trial = ? AND document NOT GLOB '*"attachments":{}*' AND json_valid(document)"#;
    let read = |row: &Row| Ok(from_json(row, 0).unwrap_or_default());
    Ok(db.prepare_cached(query)?.query_row([trial], read).optional()?.unwrap_or_default())
}

/// Reads a trial's samples, and moves the costs among them from the store to the trial's faults.
fn take_samples(db: &Connection, id: i64, trial: &mut Measurement) -> Result<()> {
    let query = "SELECT metric, name, value, headline FROM samples JOIN metrics ON id = metric WHERE trial = ?";
    let samples: Vec<(i64, String, f64, bool)> = select(db, query, [id], |row| row.try_into())?;
    for (metric, name, value, headline) in samples {
        let Some(fault) = name.strip_prefix(FaultRecord::COST_PREFIX) else {
            trial.record(&name, Metric::explaining(value, "", Better::None));
            continue;
        };
        trial.assess(fault, value);
        if headline {
            trial.make_headline(&name);
        }
        db.prepare_cached("DELETE FROM samples WHERE trial = ? AND metric = ?")?
            .execute([id, metric])?;
    }
    Ok(())
}

impl OldWarning {
    fn add_to(self, trial: &mut Measurement) {
        let Self { warning, about, reproduce, cost, hits, look_at, unassessed } = self;
        let Warning { code, message, remedy, .. } = &warning;
        if !about.is_empty() {
            let finding = Finding::new(code, about, message, remedy);
            trial.add_finding(Finding { reproduce, cost, hits, look_at, ..finding });
        } else if let Some(fault) = unassessed {
            trial.leave_unassessed(&fault, message);
        } else if code == codes::PARTLY_ASSESSED
            && let Some((fault, conditions)) = remedy.split_once(" is not ruled out with")
        {
            let pairs = conditions.split(' ').filter_map(|pair| pair.split_once('='));
            let conditions = pairs.map(|(key, value)| (key.into(), value.into())).collect();
            trial.leave_open_under(fault, &conditions, message);
        } else {
            trial.warnings.push(warning);
        }
    }
}

/// The cache probe of the first release looked for three faults, and recorded only those it found.
fn assess_as_the_first_probe(trial: &mut Measurement) {
    let [small_files, read_ahead, accesses] = codes::CACHE_PROBE_FINDINGS;
    let found = Vec::from_iter(trial.findings.iter().map(|finding| finding.code.clone()));
    let has = |fault: &str| found.iter().any(|code| code == fault);
    let has_read_sizes = trial.metrics.keys().any(|name| name.contains("cold_read_kib"));
    for (fault, obstacle) in [
        (
            small_files,
            has(accesses).then_some("large files were evicted too, so there was no contrast"),
        ),
        (read_ahead, (!has_read_sizes).then_some("the probe's disk reads were not measured")),
        (accesses, None),
    ] {
        match obstacle {
            Some(reason) if !has(fault) => trial.leave_unassessed(fault, reason),
            _ => drop(trial.faults.insert(fault.into(), FaultRecord::assessed(None))),
        }
    }
}
