//! A count again, with new files and a log being written beside the reads.

use std::time::Duration;

use agent::Call;
use agent::requests::{FinishWriters, PrepareFill, PrepareWriters, StartWriters};
use agent::spec::counters::{Counter, Readings};
use agent::spec::{Disk, Writes};
use fileset::Sequence;
use trial::units::Bandwidth;
use trial::{Measurement, Result, metrics};

use super::Workload;
use super::client::Client;
use super::stretches::{Stretches, capacity, record_each};

/// Writers and readers wait for each other this often in a stretch, so neither gets far ahead.
const SLICES: usize = 4;
const LONGEST_STALL: Duration = Duration::from_secs(1800);

pub(super) struct Trial<'a> {
    pub(super) workload: &'a Workload,
    pub(super) client: &'a Client<'a>,
    pub(super) sequence: &'a Sequence,
    /// These are for each request.
    pub(super) writes: Writes,
    pub(super) disk: Disk,
}

impl Trial<'_> {
    /// `alone` is the count without writers, which `took` so long.
    pub(super) fn run(
        &self,
        alone: &Stretches,
        took: Duration,
        measurement: &mut Measurement,
    ) -> Result<()> {
        let (Client { machine, started, .. }, typical) =
            (self.client, self.sequence.typical_misses());
        machine.server.call(PrepareFill { server: started.server })?;
        machine.server.call(PrepareWriters { sizes: self.workload.fill_sizes() })?;
        let [reads, bytes] = alone.per_request(typical);
        let pace = alone.requests() as f64 / took.as_secs_f64();
        let throttle = |limit| machine.host.guest().map(|(guest, _)| guest.throttle_writes(limit));
        throttle(write_limit(self.disk, [reads, bytes + self.writes.total() as f64], pace))
            .transpose()?;

        let before = self.client.read_counters()?;
        let (mut sleeps, mut served_bytes) = (0, 0);
        let counted =
            self.client.count(self.sequence, self.workload.extent().with_writers(), |fetches| {
                fetches.chunks(fetches.len().div_ceil(SLICES)).try_for_each(|slice| {
                    machine.server.call(StartWriters {
                        writes: self.writes.times(slice.len() as u64),
                        syncs: false,
                    })?;
                    served_bytes += self.client.send(slice)?.body_bytes;
                    sleeps +=
                        machine.server.call_watching(FinishWriters {}, LONGEST_STALL, None)?;
                    Ok(())
                })
            });
        let all = self.client.read_counters().map(|after| Readings([before.0, after.0].concat()));
        let kills = all.ok().and_then(|all| all.growth(Counter::OomKills));
        measurement.set(&metrics::OOM_KILLS, kills.unwrap_or(f64::NAN));
        let beside = counted?;
        throttle(None).transpose()?;

        self.record_without_writers(alone, measurement);
        beside.record(typical, self.disk, true, measurement);
        let (requests, [reads_beside, bytes_beside]) =
            (beside.requests(), beside.per_request(typical));
        measurement.set(&metrics::WRITERS_READ_COST, reads_beside / reads);
        let costs = beside
            .each(typical)
            .zip(alone.each(typical))
            .map(|(with, without)| with[0] / without[0]);
        record_each(&metrics::WRITERS_READ_COST, costs, measurement);
        let each = Vec::from_iter(beside.dirtied().map(|bytes| bytes / self.writes.total() as f64));
        measurement
            .set(&metrics::WRITE_AMPLIFICATION, each.iter().sum::<f64>() / each.len() as f64);
        record_each(&metrics::WRITE_AMPLIFICATION, each, measurement);
        let lost = (bytes_beside - bytes) * requests as f64 / served_bytes as f64;
        measurement.set(&metrics::HIT_RATIO_LOST, lost);
        let written_mib = (self.writes.total() * requests) as f64 / f64::from(1 << 20);
        measurement.set(&metrics::WRITER_STALLS, sleeps as f64 / written_mib);
        Ok(())
    }

    fn record_without_writers(&self, alone: &Stretches, measurement: &mut Measurement) {
        let mut own = Measurement::default();
        alone.record(self.sequence.typical_misses(), self.disk, false, &mut own);
        let part = |name: String| format!("{name}/{}", metrics::WITHOUT_WRITERS);
        let headlines = own.metrics.into_iter().filter(|(_, metric)| metric.headline);
        measurement.metrics.extend(headlines.map(|(name, metric)| (part(name), metric)));
        measurement
            .series
            .extend(own.series.into_iter().map(|(name, series)| (part(name), series)));
    }
}

/// How fast a guest's disk may write, where a request asks so much of it and the guest serves `pace`
/// requests a second. A guest is slower than the server that would fill this disk, so its disk is
/// slowed alike. Otherwise dirty pages would never pile up.
fn write_limit(disk: Disk, per_request: [f64; 2], pace: f64) -> Option<Bandwidth> {
    let share = (pace / capacity(disk, per_request)?).min(1.0);
    Some(Bandwidth((disk.bandwidth?.0 as f64 * share).ceil() as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_is_slowed_as_much_as_its_guest_and_never_made_faster() {
        let disk = Disk {
            iops: 1000.try_into().ok(),
            bandwidth: Some(Bandwidth(100_000_000)),
            is_auto: false,
        };
        // The disk's requests allow 8,000 a second.
        let limit = |pace| write_limit(disk, [0.125, 5000.0], pace).map(|limit| limit.0);
        assert_eq!([2000.0, 16_000.0].map(limit), [Some(25_000_000), Some(100_000_000)]);
        assert_eq!(write_limit(Disk::default(), [0.125, 5000.0], 2000.0), None);
    }
}
