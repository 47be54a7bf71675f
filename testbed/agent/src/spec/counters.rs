//! From a system's raw counters to the metrics that vmstat, mpstat and iostat would show.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trial::metrics::{self, Description};
use trial::{Measurement, Series};

/// A counter is cumulative, unless it is called a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Counter {
    Seconds,
    /// Reads submitted to any disk, in KiB.
    BlocksIn,
    ServerBlocksIn,
    /// Reads completed by the file set's disk.
    DiskReads,
    DiskReadKib,
    /// Writes completed by that disk.
    DiskWrites,
    DiskWrittenKib,
    /// Writes submitted to any disk, in KiB.
    BlocksOut,
    /// Pages of any file that became dirty, in KiB.
    DirtiedKib,
    /// Levels: the part of the cache that waits to be written, and the part on its way to the disk.
    DirtyMib,
    WritebackMib,
    CpuTicks,
    UserTicks,
    SystemTicks,
    IowaitTicks,
    StealTicks,
    ServerCpuSeconds,
    /// A level.
    ServerMemoryMib,
    ContextSwitches,
    /// A level.
    CacheMib,
    /// A level: the part of the cache that is ZFS's own.
    ArcMib,
    /// A level: what was ever written to files, less what was since removed from those that live in
    /// memory. Absent where the server's cache is its control group's own.
    WrittenMib,
    /// A level: how much of its control group's memory limit the server uses.
    LimitUsedShare,
    /// A level: the size of the target's pages, which need not be the controller's.
    PageBytes,
    EvictedPages,
    RefaultedPages,
    /// Allocations that had to reclaim memory themselves, under the group's limit if there is one.
    ReclaimStalls,
    OomKills,
    /// A level: all memory that programs and the kernel hold, but for files' pages.
    OverheadKib,
    IoStallSeconds,
    MemoryStallSeconds,
    CpuStallSeconds,
}

/// The counters at one moment. One that the system lacks is absent.
pub type Reading = BTreeMap<Counter, f64>;

enum Formula {
    /// The first counter's growth over the second's.
    Per(Counter, Counter),
    Level(Counter),
}

const METRICS: [(Description, Formula); 22] = {
    use Counter::*;
    use Formula::{Level, Per};
    [
        (metrics::BLOCKS_IN, Per(BlocksIn, Seconds)),
        (metrics::SERVER_BLOCKS_IN, Per(ServerBlocksIn, Seconds)),
        (metrics::DISK_READS, Per(DiskReads, Seconds)),
        (metrics::DISK_READ_KIB, Per(DiskReadKib, Seconds)),
        (metrics::AVG_READ_KIB, Per(DiskReadKib, DiskReads)),
        (metrics::BLOCKS_OUT, Per(BlocksOut, Seconds)),
        (metrics::DIRTY, Level(DirtyMib)),
        (metrics::WRITEBACK, Level(WritebackMib)),
        (metrics::CPU_USER, Per(UserTicks, CpuTicks)),
        (metrics::CPU_SYSTEM, Per(SystemTicks, CpuTicks)),
        (metrics::CPU_IOWAIT, Per(IowaitTicks, CpuTicks)),
        (metrics::CPU_STEAL, Per(StealTicks, CpuTicks)),
        (metrics::SERVER_CPU, Per(ServerCpuSeconds, Seconds)),
        (metrics::SERVER_MEMORY, Level(ServerMemoryMib)),
        (metrics::CONTEXT_SWITCHES, Per(ContextSwitches, Seconds)),
        (metrics::CACHE_MIB, Level(CacheMib)),
        (metrics::ARC_MIB, Level(ArcMib)),
        (metrics::EVICTIONS, Per(EvictedPages, Seconds)),
        (metrics::REFAULTS, Per(RefaultedPages, Seconds)),
        (metrics::IO_STALL, Per(IoStallSeconds, Seconds)),
        (metrics::MEMORY_STALL, Per(MemoryStallSeconds, Seconds)),
        (metrics::CPU_STALL, Per(CpuStallSeconds, Seconds)),
    ]
};

/// Readings at the start of a window, after each second, and at its end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Readings(pub Vec<Reading>);

fn growth(readings: &[Reading], counter: Counter) -> Option<f64> {
    // Kernels batch their counters, and iowait may even step back.
    Some((readings.last()?.get(&counter)? - readings.first()?.get(&counter)?).max(0.0))
}

impl Formula {
    fn over(&self, readings: &[Reading]) -> Option<f64> {
        let value = match *self {
            Self::Per(top, bottom) => growth(readings, top)? / growth(readings, bottom)?,
            Self::Level(counter) => {
                readings.iter().map(|reading| reading.get(&counter)).sum::<Option<f64>>()?
                    / readings.len() as f64
            }
        };
        value.is_finite().then_some(value)
    }
}

impl Readings {
    pub fn growth(&self, counter: Counter) -> Option<f64> {
        growth(&self.0, counter)
    }

    pub fn peak(&self, level: Counter) -> Option<f64> {
        self.0.iter().filter_map(|reading| reading.get(&level).copied()).reduce(f64::max)
    }

    /// How far a level rose above its start.
    pub fn rise(&self, level: Counter) -> Option<f64> {
        Some(self.peak(level)? - self.0.first()?.get(&level)?)
    }

    pub fn lower(&mut self, level: Counter, by: f64) {
        let values = self.0.iter_mut().filter_map(|reading| reading.get_mut(&level));
        values.for_each(|value| *value = (*value - by).max(0.0));
    }

    pub fn forget(&mut self, counters: &[Counter]) {
        self.0.iter_mut().for_each(|reading| reading.retain(|one, _| !counters.contains(one)));
    }

    /// Drops those that were taken after the window's first `seconds`.
    pub fn cut_at(&mut self, seconds: f64) {
        self.0.retain(|reading| {
            reading.get(&Counter::Seconds).is_some_and(|&taken| taken <= seconds)
        });
    }

    pub fn record_in(&self, measurement: &mut Measurement, whole_seconds: usize) {
        for (metric, formula) in &METRICS {
            let Some(value) = formula.over(&self.0) else { continue };
            measurement.set(metric, value);
            let each_second = self.0.windows(2).take(whole_seconds).map(|pair| formula.over(pair));
            measurement
                .series
                .insert(metric.name().to_owned(), Series::new(metric.unit(), each_second));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Counter::*;
    use super::*;

    #[test]
    fn rates_use_the_time_that_really_passed_and_missing_counters_stay_missing() {
        let reading = |seconds, reads, kib| {
            Reading::from([(Seconds, seconds), (DiskReads, reads), (DiskReadKib, kib)])
        };
        let readings = Readings(vec![
            reading(0.0, 5.0, 9.0),
            reading(1.25, 15.0, 409.0),
            reading(2.0, 15.0, 409.0),
        ]);
        let mut measurement = Measurement::default();
        readings.record_in(&mut measurement, 2);
        assert_eq!(measurement.value("disk_reads_per_s"), Some(5.0));
        assert_eq!(measurement.series["disk_reads_per_s"].values, [Some(8.0), Some(0.0)]);
        assert_eq!(measurement.series["avg_read_kib"].values, [Some(40.0), None]);
        assert_eq!(measurement.value("blocks_in_per_s"), None);
    }
}
