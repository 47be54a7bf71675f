use std::collections::BTreeSet;

use serde::Serialize;
use trial::{Error, Facts, Result, redact, version_order};

use super::{RunId, Store, from_json};

const LONGEST_NAME: usize = 200;

/// A name for one system under test.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Label {
    pub name: String,
    /// What makes it that system and no other. Empty for imported results.
    pub fingerprint: Facts,
    /// What decides its place in history: a kernel's release, or an import's version or date.
    pub version: Option<String>,
    /// The runs that have trials of it, oldest first.
    pub runs: Vec<RunId>,
}

impl Label {
    pub fn new(name: &str, mut fingerprint: Facts, version: Option<String>) -> Result<Self> {
        Self::check_name(name)?;
        // A sweep over boot arguments puts them in the name too.
        let name = redact::facts_and_name(&mut fingerprint, name.to_owned());
        Ok(Self { name, fingerprint, version, runs: Vec::new() })
    }

    pub fn check_name(name: &str) -> Result<()> {
        if name.trim().is_empty() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
            return Err(Error::input(format!(
                "{name:.40?} cannot be a label; use one line of 1 to {LONGEST_NAME} bytes"
            )));
        }
        Ok(())
    }

    /// Refuses to give this label's name to another system.
    pub fn require_same_system(&self, other: &Label) -> Result<()> {
        let keys: BTreeSet<_> = self.fingerprint.keys().chain(other.fingerprint.keys()).collect();
        let difference = |key: &String| {
            let [was, now] = [self, other]
                .map(|label| label.fingerprint.get(key).map_or("none", String::as_str));
            (was != now).then(|| format!("{key} was {was}, and is now {now}"))
        };
        match keys.into_iter().find_map(difference) {
            None => Ok(()),
            Some(difference) => Err(Error::input(format!(
                "the label {:?} already names another system ({difference}); choose another label",
                self.name
            ))),
        }
    }
}

impl Store {
    /// By version, each kernel before its variants. One that has none follows all seen before it.
    pub fn labels(&self) -> Result<Vec<Label>> {
        let query = "SELECT name, fingerprint, version,
                            (SELECT json_group_array(DISTINCT run ORDER BY run) FROM trials WHERE label = labels.id)
                     FROM labels ORDER BY id";
        let label = |row: &rusqlite::Row| {
            Ok(Label {
                name: row.get(0)?,
                fingerprint: from_json(row, 1)?,
                version: row.get(2)?,
                runs: from_json(row, 3)?,
            })
        };
        let as_seen: Vec<Label> =
            self.read(|db| db.prepare(query)?.query_map([], label)?.collect())?;
        let place = |label: &Label| {
            label.version.as_ref().map(|version| (version.clone(), label.name != *version))
        };
        let order = |a: &Option<(String, bool)>, b: &Option<(String, bool)>| match (a, b) {
            (Some(a), Some(b)) => version_order(&a.0, &b.0).then(a.1.cmp(&b.1)),
            _ => a.is_some().cmp(&b.is_some()),
        };
        let mut latest = None;
        let mut placed = Vec::from_iter(as_seen.into_iter().map(|label| {
            latest = std::cmp::max_by(latest.take(), place(&label), order);
            (place(&label).or(latest.clone()), label)
        }));
        placed.sort_by(|a, b| order(&a.0, &b.0));
        Ok(placed.into_iter().map(|(_, label)| label).collect())
    }
}
