//! `disk = "auto"`: a disk that is slow enough for every target to wait for it, and not for its CPU.

use agent::spec::Disk;
use analysis::Purpose;
use machines::{Start, TargetSettings};
use trial::{Error, Measurement, Result};

use super::Scheduler;
use crate::bench::Demand;

impl Scheduler<'_> {
    /// The tables, with one disk for all that leave it open. It is sized once, and later runs of the
    /// experiment keep it, so that they can be compared.
    pub(super) fn with_disks_sized(
        &mut self,
        tables: &[TargetSettings],
    ) -> Result<Vec<TargetSettings>> {
        let open = Vec::from_iter(tables.iter().filter(|table| table.disk.is_auto).cloned());
        if !open.is_empty() && self.sized_disk.is_none() {
            let earlier = self
                .own_runs(&Purpose::Run)?
                .into_iter()
                .find_map(|run| serde_json::from_value(run.about.disk?).ok());
            let disk = match earlier {
                Some(disk) => disk,
                None => self.size_disk(&open)?,
            };
            self.note(format!("the disk is sized to {disk}"));
            self.sized_disk = Some(disk);
        }
        let sized = |mut table: TargetSettings| {
            table.disk = self.sized_disk.filter(|_| table.disk.is_auto).unwrap_or(table.disk);
            table
        };
        Ok(tables.iter().cloned().map(sized).collect())
    }

    /// A target that cannot be gauged is left to fail in its trials.
    fn size_disk(&mut self, tables: &[TargetSettings]) -> Result<Disk> {
        let demands = Vec::from_iter(self.gauge(tables)?.concat().iter().map(Demand::of));
        match (Vec::from_iter(demands.iter().flatten().copied()), demands.first()) {
            (known, _) if !known.is_empty() => Ok(Demand::disk_for(&known)),
            (_, Some(Err(why))) => {
                Err(Error::new(why.kind(), format!("cannot size the disk: {why}")))
            }
            _ => Err(Error::input(
                "a disk is sized for a server; add one, or give the disk's limits",
            )),
        }
    }

    /// For each table, a trial of each server on each of its targets, flat out and unthrottled.
    pub(crate) fn gauge(&mut self, tables: &[TargetSettings]) -> Result<Vec<Vec<Measurement>>> {
        let mut all = Vec::new();
        for mut table in tables.iter().cloned() {
            table.disk = Disk::default();
            let mut trials = Vec::new();
            for target in self.ready(&table)? {
                self.note(format!("finding how fast {} can serve", target.identity().release));
                target.begin_turn()?;
                let subject = self.context.subject(&*target, Start::Timed, self.deadline);
                trials.extend(self.alone(|| self.context.experiment.workload.gauge(&subject))?);
            }
            all.push(trials);
        }
        Ok(all)
    }
}
