//! Counts that are kept in the work folder, so that a later run need not measure them again.

use std::cell::Cell;
use std::collections::BTreeSet;

use agent::spec::Digest;
use trial::{Context, Measurement, Result, Status};

use super::{Order, Scheduler};

const FOLDER: &str = "counts";
const FILE: &str = "measurement.json";

/// Subjects are named by their places.
#[derive(Default)]
pub(crate) struct Memo {
    /// Those whose valid counts are kept.
    pub(crate) keeps: BTreeSet<usize>,
    /// Those for which a kept count takes the place of a trial.
    pub(crate) recalls: BTreeSet<usize>,
    /// How often one did.
    pub(crate) recalled: Cell<usize>,
}

impl Scheduler<'_> {
    fn key(&self, Order { arm, repeat }: Order, among: &BTreeSet<usize>) -> Option<String> {
        let is_wanted = among.contains(&arm.subject) && self.counts(arm);
        let target = is_wanted.then(|| self.subjects[arm.subject].target.digest())??;
        Some(Digest::of(&(target, arm.bench.benchmark(), repeat)))
    }

    /// A count that cannot be read is measured again.
    pub(crate) fn recall(&self, order: Order) -> Option<Measurement> {
        let folder = self.artifacts.root.join(FOLDER).join(self.key(order, &self.memo.recalls)?);
        serde_json::from_slice(&std::fs::read(folder.join(FILE)).ok()?).ok()
    }

    pub(super) fn remember(&self, order: Order, measurement: &Measurement) -> Result<()> {
        let is_sound = measurement.status == Status::Ok;
        let Some(key) = self.key(order, &self.memo.keeps).filter(|_| is_sound) else {
            return Ok(());
        };
        let bytes = serde_json::to_vec(measurement).context("cannot encode a count")?;
        self.artifacts
            .folder(FOLDER, &key, |folder| Ok(fs_err::write(folder.join(FILE), bytes)?))
            .map(drop)
    }
}
