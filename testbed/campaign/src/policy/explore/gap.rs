//! When two sides' counts are a difference, and which side is then the worse.

use agent::spec::Disk;
use probes::search::{Count, Tally};
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use trial::units::Bandwidth;

use super::sides::Pair;

/// Smaller gaps come and go with a file system's metadata and layout.
const LEAST_PAGES: f64 = 24.0;
const LEAST_REQUESTS: f64 = 6.0;
/// A journal's commit, or btrfs's trees, may fall into one run and not another.
const LEAST_PAGES_WRITTEN: f64 = 128.0;
/// A thread's stack and the heap take a few.
const LEAST_FAULTS: f64 = 48.0;
/// A timer tick or a disk's interrupt may fall into one run and not another.
const LEAST_INSTRUCTIONS: f64 = 200_000.0;
/// Instructions, faults and cached pages are compared only where the disk's counts are within this ratio,
/// or they would follow those.
const SAME_DISK_WORK: f64 = 1.1;
/// A common cloud volume, for targets that state no disk.
const USUAL_IOPS: u32 = 3000;
const USUAL_BANDWIDTH: Bandwidth = Bandwidth(125_000_000);

/// Which side is the worse, and in what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Sign {
    pub(super) worse: usize,
    pub(super) better: usize,
    pub(super) count: Count,
}

impl Sign {
    pub(super) fn pair(self) -> Pair {
        [self.worse, self.better]
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Gap {
    pub(super) sign: Sign,
    pub(super) ratio: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Yardstick {
    /// The least ratio that is a difference.
    pub(super) large: f64,
    iops: u32,
    bandwidth: Bandwidth,
}

/// What makes `tally` comparable with `other`. A pattern under eviction grows with each side's cache.
pub(super) fn scale(tally: Tally, other: Tally) -> f64 {
    if tally.cache == 0 { 1.0 } else { other.cache as f64 / tally.cache as f64 }
}

/// By how much the first count exceeds the second, where 1 is the least that can be a difference.
pub(super) fn solidity(count: Count, [worse, better]: [Tally; 2]) -> f64 {
    let excess = count.of(worse) as f64 - scale(better, worse) * count.of(better) as f64;
    excess
        / match count {
            Count::PagesRead | Count::PagesCached => LEAST_PAGES,
            Count::PagesWritten => LEAST_PAGES_WRITTEN,
            Count::Faults => LEAST_FAULTS,
            Count::DiskRequests => LEAST_REQUESTS,
            Count::Instructions => LEAST_INSTRUCTIONS,
        }
}

impl Yardstick {
    pub(super) fn new(large: f64, disk: Disk) -> Self {
        Self {
            large,
            iops: disk.iops.map_or(USUAL_IOPS, u32::from),
            bandwidth: disk.bandwidth.unwrap_or(USUAL_BANDWIDTH),
        }
    }

    pub(super) fn disk(&self) -> Disk {
        Disk { iops: self.iops.try_into().ok(), bandwidth: Some(self.bandwidth), is_auto: false }
    }

    /// How long the disk takes: so much for each request, and so much for each byte.
    pub(super) fn seconds(&self, tally: Tally) -> f64 {
        tally.requests as f64 / f64::from(self.iops)
            + ((tally.pages + tally.pages_written) * Tally::PAGE_BYTES) as f64
                / self.bandwidth.0 as f64
    }

    /// How many times the first tally's count is the second's. It is `None` unless the first is
    /// the worse, both in that count and, if that is one of the disk's, for the disk.
    /// A gap of a few blocks is never large, but it
    /// is a hint, so its ratio is only played down.
    pub(super) fn ratio(&self, count: Count, [worse, better]: [Tally; 2]) -> Option<f64> {
        let scale = scale(better, worse);
        let [more, fewer] = [count.of(worse) as f64, scale * count.of(better) as f64];
        // What eviction costs is pages; how they are then read is for the other class to show.
        if matches!(count, Count::DiskRequests | Count::Faults) && worse.cache > 0 {
            return None;
        }
        let (ratio, solidity) = (more / fewer.max(1.0), solidity(count, [worse, better]));
        let ratio =
            if solidity < 1.0 { 1.0 + solidity * (ratio.min(self.large) - 1.0) } else { ratio };
        let is_alike = |count: Count| {
            let [a, b] = [count.of(worse) as f64, scale * count.of(better) as f64];
            a.max(b) <= SAME_DISK_WORK * a.min(b)
        };
        let is_worse = match count {
            Count::Instructions => is_alike(Count::PagesRead) && is_alike(Count::DiskRequests),
            Count::Faults | Count::PagesCached => is_alike(Count::PagesRead),
            _ => self.seconds(worse) > scale * self.seconds(better),
        };
        (more > fewer && is_worse).then_some(ratio)
    }

    /// The widest gap between two sides, large or not.
    pub(super) fn gap(&self, [a, b]: Pair, [of_a, of_b]: [Tally; 2]) -> Option<Gap> {
        let gaps = Count::VARIANTS.iter().flat_map(|&count| {
            [(a, b, [of_a, of_b]), (b, a, [of_b, of_a])].into_iter().filter_map(
                move |(worse, better, tallies)| {
                    Some(Gap {
                        sign: Sign { worse, better, count },
                        ratio: self.ratio(count, tallies)?,
                    })
                },
            )
        });
        gaps.max_by(|a, b| a.ratio.total_cmp(&b.ratio))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use agent::spec::shorthand::Shorthand;

    fn gap(disk: Disk, tallies: [(u64, u64, u64); 2]) -> Option<(usize, Count, f64)> {
        let tallies = tallies.map(|(pages, requests, cache)| Tally {
            pages,
            requests,
            cache,
            ..Tally::default()
        });
        let gap = Yardstick::new(1.5, disk).gap([0, 1], tallies)?;
        Some((gap.sign.worse, gap.sign.count, gap.ratio))
    }

    #[test]
    fn the_disk_decides_a_trade() {
        let (hdd, trade) = (Disk::from_word("hdd").unwrap(), [(100, 50, 0), (800, 25, 0)]);
        assert_eq!(gap(Disk::default(), trade), Some((1, Count::PagesRead, 8.0)));
        assert_eq!(gap(hdd, trade), Some((0, Count::DiskRequests, 2.0)));
    }

    #[test]
    fn instructions_differ_only_for_the_same_disk_work() {
        let tally =
            |pages, instructions| Tally { pages, requests: 4, instructions, ..Tally::default() };
        let gap = |tallies| Yardstick::new(1.5, Disk::default()).gap([0, 1], tallies).unwrap();
        let alone = gap([tally(100, 1_000_000), tally(100, 3_000_000)]);
        assert_eq!(
            (alone.sign.worse, alone.sign.count, alone.ratio),
            (1, Count::Instructions, 3.0)
        );
        assert_eq!(
            gap([tally(100, 1_000_000), tally(200, 3_000_000)]).sign.count,
            Count::PagesRead
        );
    }

    #[test]
    fn pages_that_stay_cached_differ_only_for_the_same_reads_and_writes_cost_the_disk() {
        let gap = |tallies| Yardstick::new(1.5, Disk::default()).gap([0, 1], tallies).unwrap().sign;
        let tally = |pages, pages_left| Tally { pages, pages_left, ..Tally::default() };
        let stays = Sign { worse: 1, better: 0, count: Count::PagesCached };
        assert_eq!(gap([tally(500, 10), tally(500, 490)]), stays);
        assert_eq!(gap([tally(900, 10), tally(500, 490)]).count, Count::PagesRead);
        let writes = |pages_written| Tally { pages_written, ..tally(10, 0) };
        assert_eq!(gap([writes(100), writes(900)]), Sign { count: Count::PagesWritten, ..stays });
    }

    #[test]
    fn a_few_blocks_or_a_larger_cache_make_no_large_gap() {
        assert_eq!(
            gap(Disk::default(), [(4, 1, 0), (16, 2, 0)]),
            Some((1, Count::PagesRead, 1.25))
        );
        assert_eq!(gap(Disk::default(), [(1000, 10, 32), (2000, 90, 64)]), None);
        assert_eq!(
            gap(Disk::default(), [(1000, 10, 32), (1000, 10, 64)]),
            Some((0, Count::PagesRead, 2.0))
        );
    }
}
