//! What a kernel read in each stretch of a count: whether that has settled, and the figures.
//!
//! Some stretches happen to ask for more cold files than others. So each is set against what LRU
//! reads for the same requests, which leaves only what the kernel does.

use std::fmt::Write;
use std::ops::Range;

use agent::spec::Disk;
use agent::spec::counters::{Counter, Readings};
use fileset::{Misses, Sequence};
use trial::metrics::{self, Description};
use trial::{Error, Measurement, Result, Series, Warning, codes};

use super::{judge, pressure};

/// The first third of a trial is its warm-up. With this many, the cache is full a stretch before
/// the count begins, and turns over two and a half times in it.
const FEWEST_STRETCHES: usize = 15;
/// Reads have settled if the count's two halves differ by no more than this.
const MOST_DRIFT: f64 = 0.03;

/// With this many, the cache is full a stretch before a count of fixed length begins.
const FIXED_WARMUP: usize = Sequence::STRETCHES_IN_A_TURNOVER + 1;
/// Writers then get a stretch to pile up dirty pages, and five to be counted.
const FIXED_WRITERS: [usize; 2] = [1, 5];

/// Which of a sequence's stretches a count takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    UntilSettled,
    Fixed { first: usize, warmup: usize, counted: usize },
}

impl Extent {
    pub(super) fn of(turnovers: Option<u32>) -> Self {
        turnovers.map_or(Self::UntilSettled, |turnovers| Self::Fixed {
            first: 0,
            warmup: FIXED_WARMUP,
            counted: turnovers as usize * Sequence::STRETCHES_IN_A_TURNOVER - FIXED_WARMUP,
        })
    }

    /// That of the count with writers which follows this one.
    pub(super) fn with_writers(self) -> Self {
        let [warmup, counted] = FIXED_WRITERS;
        match self {
            Self::UntilSettled => self,
            Self::Fixed { .. } => Self::Fixed { first: self.longest().end, warmup, counted },
        }
    }

    pub(super) fn shortest(self) -> Range<usize> {
        if self == Self::UntilSettled { 0..FEWEST_STRETCHES } else { self.longest() }
    }

    pub(super) fn longest(self) -> Range<usize> {
        match self {
            Self::UntilSettled => 0..Sequence::STRETCHES,
            Self::Fixed { first, warmup, counted } => first..first + warmup + counted,
        }
    }
}

/// Keeps a metric's value in each stretch, from which a single trial gives an interval.
pub(super) fn record_each(
    metric: &Description,
    values: impl IntoIterator<Item = f64>,
    measurement: &mut Measurement,
) {
    let values = values.into_iter().map(|value| value.is_finite().then_some(value));
    measurement
        .series
        .insert(metrics::by_stretch(metric.name()), Series::new(metric.unit(), values));
}

/// The requests a second that would use up the disk, where each takes so many of its requests and bytes.
pub(super) fn capacity(disk: Disk, [requests, bytes]: [f64; 2]) -> Option<f64> {
    let by_requests = disk.iops.map(|iops| f64::from(iops.get()) / requests);
    let by_bytes = disk.bandwidth.map(|bandwidth| bandwidth.0 as f64 / bytes);
    by_requests
        .into_iter()
        .chain(by_bytes)
        .reduce(f64::min)
        .filter(|_| !(requests + bytes).is_nan())
}

pub(super) struct Stretches {
    /// Those before the first stretch, and after each.
    readings: Readings,
    model: Vec<Misses>,
    extent: Extent,
}

impl Stretches {
    pub(super) fn new(readings: Readings, extent: Extent) -> Self {
        Self { readings, model: Vec::new(), extent }
    }

    pub(super) fn add(&mut self, model: Misses, Readings(after): Readings) -> Result<()> {
        self.readings.0.extend(after);
        self.model.push(model);
        match self
            .readings
            .growth(Counter::DiskReads)
            .and(self.readings.growth(Counter::DiskReadKib))
        {
            Some(_) => Ok(()),
            None => {
                Err(Error::environment("this target does not count its disk's reads; use a guest"))
            }
        }
    }

    fn during(&self, Range { start, end }: Range<usize>) -> Readings {
        Readings(self.readings.0[start..=end].into())
    }

    /// The kernel's reads and bytes, each over LRU's.
    fn over_model(&self, part: Range<usize>) -> [f64; 2] {
        let (model, readings) =
            (self.model[part.clone()].iter().copied().sum::<Misses>(), self.during(part));
        let growth = |counter| readings.growth(counter).unwrap_or(f64::NAN);
        [
            growth(Counter::DiskReads) / model.reads as f64,
            1024.0 * growth(Counter::DiskReadKib) / model.bytes as f64,
        ]
    }

    /// From the count's first half to its second, in reads or in bytes, whichever moved more.
    fn drift(&self) -> f64 {
        let third = self.model.len() / 3;
        let [first, second] =
            [third..2 * third, 2 * third..3 * third].map(|half| self.over_model(half));
        let [reads, bytes] = [0, 1].map(|kind| second[kind] / first[kind] - 1.0);
        if reads.abs() > bytes.abs() { reads } else { bytes }
    }

    pub(super) fn are_enough(&self) -> bool {
        let count = self.model.len();
        count >= self.extent.shortest().len()
            && (self.extent != Extent::UntilSettled
                || count.is_multiple_of(3) && self.drift().abs() <= MOST_DRIFT)
    }

    /// All that were sent, in the warm-up too.
    pub(super) fn requests(&self) -> u64 {
        self.model.iter().map(|misses| misses.requests).sum()
    }

    fn counted(&self) -> Range<usize> {
        match self.extent {
            Extent::UntilSettled => self.model.len() / 3..self.model.len(),
            Extent::Fixed { warmup, .. } => warmup..self.model.len(),
        }
    }

    /// The reads and the bytes for a request, in each stretch that is counted.
    pub(super) fn each(&self, typical: [f64; 2]) -> impl Iterator<Item = [f64; 2]> {
        let ratios = self.counted().map(|place| self.over_model(place..place + 1));
        ratios.map(move |[reads, bytes]| [reads * typical[0], bytes * typical[1]])
    }

    /// The bytes of pages that were dirtied for a request, in each of those. The disk gets them in waves.
    pub(super) fn dirtied(&self) -> impl Iterator<Item = f64> {
        self.counted().map(|place| {
            let kib = self.during(place..place + 1).growth(Counter::DirtiedKib);
            1024.0 * kib.unwrap_or(f64::NAN) / self.model[place].requests as f64
        })
    }

    /// The reads and the bytes. `typical` is what LRU reads for a request of the whole workload.
    pub(super) fn per_request(&self, typical: [f64; 2]) -> [f64; 2] {
        let ratios = self.over_model(self.counted());
        [0, 1].map(|kind| ratios[kind] * typical[kind])
    }

    pub(super) fn record(
        &self,
        typical: [f64; 2],
        disk: Disk,
        has_writers: bool,
        measurement: &mut Measurement,
    ) {
        let (readings, [reads, bytes]) = (self.during(self.counted()), self.per_request(typical));
        let requests = self.model[self.counted()].iter().copied().sum::<Misses>().requests as f64;
        let each = |counter| readings.growth(counter).map_or(f64::NAN, |count| count / requests);
        measurement.set(&metrics::REQUEST_READS, reads);
        measurement.set(&metrics::REQUEST_READ_KIB, bytes / 1024.0);
        measurement.set(&metrics::DISK_READS_OVER_LRU, bytes / typical[1]);
        measurement.set(&metrics::RECLAIM_STALLS, each(Counter::ReclaimStalls));
        let mut demand = [reads, bytes];
        if has_writers {
            let (writes, kib) = (each(Counter::DiskWrites), each(Counter::DiskWrittenKib));
            measurement.set(&metrics::REQUEST_WRITES, writes);
            measurement.set(&metrics::REQUEST_WRITTEN_KIB, kib);
            let dirty = readings.peak(Counter::DirtyMib);
            measurement.set(&metrics::DIRTY_PEAK, dirty.unwrap_or(f64::NAN));
            demand = [reads + writes, bytes + 1024.0 * kib];
        }
        measurement.set(&metrics::WORKED_OUT_CAPACITY, capacity(disk, demand).unwrap_or(f64::NAN));
        let each = || self.each(typical);
        record_each(&metrics::REQUEST_READS, each().map(|[reads, _]| reads), measurement);
        record_each(
            &metrics::REQUEST_READ_KIB,
            each().map(|[_, bytes]| bytes / 1024.0),
            measurement,
        );
        if !has_writers {
            let capacities = each().filter_map(|demand| capacity(disk, demand));
            record_each(&metrics::WORKED_OUT_CAPACITY, capacities, measurement);
        }
        measurement.set(&metrics::WARMUP_REQUESTS, self.requests() as f64 - requests);
        measurement.set(&metrics::COUNTED_REQUESTS, requests);
        measurement
            .set(&metrics::COUNTED_READS, readings.growth(Counter::DiskReads).unwrap_or(f64::NAN));
        let mut system = Measurement::default();
        readings.record_in(&mut system, 0);
        for metric in [metrics::CACHE_MIB, metrics::AVG_READ_KIB, metrics::SERVER_MEMORY] {
            measurement.set(&metric, system.get(&metric).unwrap_or(f64::NAN));
        }
        measurement.attachments.insert("stretches".into(), self.table());
        pressure::judge(&readings, measurement);
        measurement.warnings.extend(judge::other_disk_reads(&readings, 0.0));
        measurement.warnings.extend((!self.are_enough()).then(|| self.unsettled()));
    }

    fn unsettled(&self) -> Warning {
        let message = format!(
            "disk reads had not settled after {} turnovers of the cache: they moved by {:+.0}% between the count's two halves",
            self.model.len() / Sequence::STRETCHES_IN_A_TURNOVER,
            100.0 * self.drift()
        );
        Warning::new(
            codes::NOT_SETTLED,
            message,
            "read the figure as their mean; the attachment `stretches` has the course",
        )
    }

    fn table(&self) -> String {
        let mut table = String::from("requests,reads_over_lru,bytes_over_lru\n");
        for (place, Misses { requests, .. }) in self.model.iter().enumerate() {
            let [reads, bytes] = self.over_model(place..place + 1);
            let _ = writeln!(table, "{requests},{reads:.3},{bytes:.3}");
        }
        table
    }
}

#[cfg(test)]
mod tests {
    use agent::spec::counters::Reading;
    use trial::units::Bandwidth;

    use super::*;

    /// A trial on a kernel that makes `over_lru(stretch)` times LRU's reads, and twice that in bytes.
    fn trial(over_lru: impl Fn(usize) -> f64) -> Measurement {
        let reading = |reads: f64| {
            let counters = [
                Counter::DiskReads,
                Counter::DiskReadKib,
                Counter::BlocksIn,
                Counter::EvictedPages,
            ];
            let counts = counters.into_iter().zip([1.0, 8.0, 8.0, 2.0].map(|each| each * reads));
            Readings(vec![Reading::from_iter(counts.chain([(Counter::PageBytes, 4096.0)]))])
        };
        let (mut stretches, mut reads) = (Stretches::new(reading(0.0), Extent::UntilSettled), 0.0);
        for stretch in 0..Sequence::STRETCHES {
            // Stretches differ far more than a kernel may drift.
            let misses = 1000 * (1 + stretch as u64 % 7);
            reads += over_lru(stretch) * misses as f64;
            stretches
                .add(
                    Misses { requests: 10_000, reads: misses, bytes: 4096 * misses },
                    reading(reads),
                )
                .unwrap();
            if stretches.are_enough() {
                break;
            }
        }
        let disk = Disk {
            iops: 300.try_into().ok(),
            bandwidth: Some(Bandwidth(1_024_000)),
            is_auto: false,
        };
        let mut measurement = Measurement::default();
        stretches.record([0.1, 512.0], disk, false, &mut measurement);
        measurement
    }

    #[test]
    fn the_warm_up_lasts_until_reads_are_enough() {
        for (warming, warmup_requests) in [(5, 50_000.0), (8, 80_000.0)] {
            let trial = trial(|stretch| if stretch < warming { 9.0 } else { 1.25 });
            let figures =
                [metrics::WARMUP_REQUESTS, metrics::REQUEST_READS, metrics::REQUEST_READ_KIB];
            assert_eq!(
                figures.map(|metric| trial.get(&metric).unwrap()),
                [warmup_requests, 0.125, 1.25]
            );
            // The disk's requests would allow 2,400 a second, and its bytes allow 800.
            assert_eq!(trial.get(&metrics::WORKED_OUT_CAPACITY), Some(800.0));
            assert_eq!(trial.warnings, []);
        }
    }

    #[test]
    fn reads_that_keep_drifting_are_told_of() {
        let trial = trial(|stretch| 0.99_f64.powi(stretch as i32));
        assert_eq!(Vec::from_iter(trial.doubts()), [codes::NOT_SETTLED]);
        assert_eq!(trial.get(&metrics::COUNTED_REQUESTS), Some(240_000.0));
    }
}
