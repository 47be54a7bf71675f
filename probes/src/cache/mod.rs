//! How a kernel's page cache treats files that a server sends, judged on page and disk counts.
//!
//! Each send method, with kept and with reopened descriptors, has a real server and files of its
//! own. All their hot files then face one scan, so they are compared under the very same pressure.

mod client;
mod findings;

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};

use fileset::FileSet;
use server_variants::SendMethod;
use strum::VariantArray;
use trial::units::rounded_size;
use trial::{Better, Error, Measurement, Metric, Result, Warning, codes};

use crate::{FileNeed, Gauges, sys};
use client::Client;
pub use findings::FINDINGS;

/// Two uses make a page active. The rest allow for kernels that need more convincing.
const HOT_USES: usize = 5;
/// The scan reads this many times the cache.
const SCAN_FACTOR: u64 = 3;
const SMALL_FILES: usize = 30;
const HOT_LARGE_FILES: usize = 12;
const COLD_FILES: usize = 4;
const ABANDONED_FILES: usize = 2;
/// A client that leaves early takes this much of a file.
const ABANDONED_AFTER: u64 = 64 << 10;
/// If the disk read more or less than the cold files by this share, its count is not theirs.
const FOREIGN_READS_TOLERATED: f64 = 0.05;
/// A file may bring this much more with it: UFS reads an indirect block of up to 64 KiB.
const METADATA_KIB_PER_FILE: f64 = 64.0;

pub struct CacheProbe<'a> {
    files: &'a FileSet,
    cache_bytes: u64,
    disk_reads: &'a dyn Fn() -> Option<(f64, f64)>,
    gauges: Option<&'a dyn Gauges>,
    stop: &'a AtomicBool,
}

/// What became of one server's files.
#[derive(Clone, Debug)]
struct Observation {
    send: SendMethod,
    descriptor: &'static str,
    /// Shares of the hot files' pages that outlasted the scan.
    small_left: f64,
    large_left: f64,
    /// `None` where the disk's counters cannot be read, or counted other reads too.
    cold_read_kib: Option<f64>,
    /// The same by the probe's own requests, where the system counts those.
    own_read_kib: Option<f64>,
    unused_kib: f64,
}

struct Subject {
    client: Client,
    small: Vec<usize>,
    large: Vec<usize>,
    seen: Observation,
}

/// Each send method with kept and with reopened descriptors.
const WAYS: usize = 2 * SendMethod::VARIANTS.len();

impl<'a> CacheProbe<'a> {
    /// `cache_bytes` is the most that the cache can hold. `disk_reads` gives the reads completed by
    /// the files' disk so far, and their size in KiB.
    pub fn new(
        files: &'a FileSet,
        cache_bytes: u64,
        disk_reads: &'a dyn Fn() -> Option<(f64, f64)>,
        stop: &'a AtomicBool,
    ) -> Self {
        Self { files, cache_bytes, disk_reads, gauges: None, stop }
    }

    /// Lets the probe count its own reads, where others read the disk too.
    pub fn with_gauges(self, gauges: &'a dyn Gauges) -> Self {
        Self { gauges: Some(gauges), ..self }
    }

    /// The hot files of all servers together must be a small part of the cache.
    pub const LEAST_CACHE_BYTES: u64 = 16 << 20;

    /// The files that the probe takes from its set: cold, small, large and scanned ones.
    pub fn file_needs(cache_bytes: u64) -> [FileNeed; 4] {
        [
            FileNeed::files(WAYS * (COLD_FILES + ABANDONED_FILES), 600_000..=2_000_000),
            FileNeed::files(WAYS * SMALL_FILES, 1..=4096),
            FileNeed::files(WAYS * HOT_LARGE_FILES, 20_000..=100_000),
            FileNeed::bytes(SCAN_FACTOR.saturating_mul(cache_bytes), 100_000..=u64::MAX),
        ]
    }

    /// The cache must be cold.
    pub fn run(&self) -> Result<Measurement> {
        let (catalog, cache_bytes) = (self.files.catalog(), self.cache_bytes);
        if cache_bytes < Self::LEAST_CACHE_BYTES {
            return Err(Error::input(format!(
                "the cache probe needs a cache of {} or more",
                rounded_size(Self::LEAST_CACHE_BYTES)
            )));
        }
        let chosen = FileNeed::allot(&Self::file_needs(cache_bytes), catalog, "the cache probe")?;
        let (cold, small, large, scanned) = (&chosen[0], &chosen[1], &chosen[2], &chosen[3]);
        let ways = SendMethod::VARIANTS
            .iter()
            .flat_map(|&send| ["kept", "reopened"].map(|descriptor| (send, descriptor)));
        let mut subjects = Vec::new();
        for (way, (send, descriptor)) in ways.enumerate() {
            let share =
                |files: &[usize]| files[way * files.len() / WAYS..][..files.len() / WAYS].to_vec();
            let (client, seen) = self.read_cold(send, descriptor, &share(cold))?;
            subjects.push(Subject { client, small: share(small), large: share(large), seen });
        }

        let hot_sets = subjects.iter().enumerate().flat_map(|(index, subject)| {
            [(index, &subject.small[..]), (index, &subject.large[..])]
        });
        for (subject, file) in interleaved(hot_sets).repeat(HOT_USES) {
            self.check_stop()?;
            subjects[subject].client.fetch(&catalog.files()[file], u64::MAX)?;
        }
        self.scan(scanned)?;
        let mut lost_from_middles = 0;
        for Subject { small, large, seen, .. } in &mut subjects {
            (seen.small_left, seen.large_left) =
                (self.share_cached(small)?, self.share_cached(large)?);
            lost_from_middles += self.holes(large)?;
        }
        lost_from_middles += self.holes(scanned)?;

        let mut seen: Vec<Observation> = subjects.into_iter().map(|subject| subject.seen).collect();
        // A disk merges and splits requests, so all ways must go by the same count.
        if seen.iter().any(|way| way.cold_read_kib.is_none())
            && seen.iter().all(|way| way.own_read_kib.is_some())
        {
            seen.iter_mut().for_each(|way| way.cold_read_kib = way.own_read_kib);
        }
        let mut measurement = measurement(&seen, lost_from_middles);
        if self.share_cached(scanned)? > 0.9 {
            let remedy = "limit the target's memory, or give a guest a `cache`";
            measurement.warn(Warning::invalidating(
                codes::NO_MEMORY_PRESSURE,
                "the scan evicted almost nothing",
                remedy,
            ));
        } else {
            findings::assess(&seen, &mut measurement);
        }
        Ok(measurement)
    }

    fn check_stop(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// Starts a server, and sees how it reads large files that are not cached.
    fn read_cold(
        &self,
        send: SendMethod,
        descriptor: &'static str,
        own: &[usize],
    ) -> Result<(Client, Observation)> {
        let files = self.files.catalog().files();
        let mut client = Client::start(self.files.folder(), send, descriptor == "kept")?;
        let (cold, abandoned) = own.split_at(COLD_FILES);
        // Opening each first keeps reads of directories and inodes out of the count.
        self.share_cached(cold)?;

        let own_requests = || self.gauges.filter(|_| sys::COUNTS_SENT_READS)?.own_requests();
        let (before, own_before) = ((self.disk_reads)(), own_requests());
        cold.iter().try_for_each(|&file| client.fetch(&files[file], u64::MAX))?;
        let cold_kib = cold.iter().map(|&file| files[file].size as f64 / 1024.0).sum::<f64>();
        let cold_read_kib = before
            .zip((self.disk_reads)())
            .map(|(before, after)| (after.0 - before.0, after.1 - before.1))
            .filter(|&(_, kib)| is_of_cold_files(kib, cold_kib))
            .map(|(reads, kib)| kib / reads);
        let own_read_kib =
            own_before.zip(own_requests()).map(|(before, after)| cold_kib / (after - before));

        abandoned.iter().try_for_each(|&file| client.fetch(&files[file], ABANDONED_AFTER))?;
        // One loop serves in order, so after this reply it has let go of those files, and their
        // reads have had time to land.
        cold.iter().try_for_each(|&file| client.fetch(&files[file], u64::MAX))?;
        let mut unused_bytes = 0;
        for &file in abandoned {
            unused_bytes +=
                self.files.residency(file)?.cached_bytes().saturating_sub(ABANDONED_AFTER);
        }
        cold.iter().chain(abandoned).try_for_each(|&file| self.files.drop_from_cache(file))?;

        let seen = Observation {
            send,
            descriptor,
            small_left: 0.0,
            large_left: 0.0,
            cold_read_kib: cold_read_kib.filter(|kib| kib.is_finite()),
            own_read_kib: own_read_kib.filter(|kib| kib.is_finite()),
            unused_kib: unused_bytes as f64 / 1024.0 / ABANDONED_FILES as f64,
        };
        Ok((client, seen))
    }

    /// Reads files that were never used, once each.
    fn scan(&self, files: &[usize]) -> Result<()> {
        let mut buffer = vec![0; 256 << 10];
        for &index in files {
            self.check_stop()?;
            let path = &self.files.catalog().files()[index].path;
            let mut open = std::fs::File::open(self.files.folder().join(path))?;
            while open.read(&mut buffer)? > 0 {}
        }
        Ok(())
    }

    fn share_cached(&self, files: &[usize]) -> Result<f64> {
        let (mut cached, mut total) = (0, 0);
        for &file in files {
            let residency = self.files.residency(file)?;
            (cached, total) = (cached + residency.cached_bytes(), total + residency.total_bytes());
        }
        Ok(cached as f64 / total as f64)
    }

    fn holes(&self, files: &[usize]) -> Result<usize> {
        files.iter().map(|&file| Ok(self.files.residency(file)?.pages_missing_from_middle())).sum()
    }
}

fn is_of_cold_files(disk_kib: f64, cold_kib: f64) -> bool {
    let tolerance = FOREIGN_READS_TOLERATED * cold_kib;
    (-tolerance..tolerance + METADATA_KIB_PER_FILE * COLD_FILES as f64)
        .contains(&(disk_kib - cold_kib))
}

/// Spreads each owner's files evenly over one order. A kernel that evicts the oldest hot pages then
/// takes as much from every set, and age is not mistaken for a send method's or a size's doing.
fn interleaved<'a>(sets: impl Iterator<Item = (usize, &'a [usize])>) -> Vec<(usize, usize)> {
    let mut placed = Vec::new();
    for (owner, files) in sets {
        let place = |rank: usize| (rank as f64 + 0.5) / files.len() as f64;
        placed.extend(files.iter().enumerate().map(|(rank, &file)| (place(rank), (owner, file))));
    }
    placed.sort_by(|a, b| a.0.total_cmp(&b.0));
    placed.into_iter().map(|(_, request)| request).collect()
}

fn measurement(seen: &[Observation], lost_from_middles: usize) -> Measurement {
    let mut measurement = Measurement::default();
    for seen in seen {
        for (name, metric) in [
            ("hot_small_left", Metric::headline(seen.small_left, "share", Better::Higher)),
            ("hot_large_left", Metric::headline(seen.large_left, "share", Better::Higher)),
            (
                "cold_read_kib",
                Metric::headline(seen.cold_read_kib.unwrap_or(f64::NAN), "KiB", Better::Higher),
            ),
            ("unused_read_ahead_kib", Metric::explaining(seen.unused_kib, "KiB", Better::Lower)),
        ] {
            measurement.record(&format!("{name}/{}/{}", seen.send, seen.descriptor), metric);
        }
    }
    let resistance = seen.iter().map(|seen| seen.large_left).fold(0.0, f64::max);
    measurement.record("scan_resistance", Metric::explaining(resistance, "share", Better::Higher));
    measurement.record(
        "pages_lost_from_middles",
        Metric::explaining(lost_from_middles as f64, "pages", Better::Lower),
    );
    measurement
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indirect_blocks_are_not_taken_for_another_reader() {
        let four_files = 4.0 * 600.0;
        assert!(is_of_cold_files(four_files + 4.0 * 64.0, four_files));
        assert!(!is_of_cold_files(1.5 * four_files, four_files));
        assert!(!is_of_cold_files(0.9 * four_files, four_files));
    }

    #[test]
    fn evicting_the_oldest_takes_alike_from_every_hot_set() {
        let sets: Vec<Vec<usize>> =
            [SMALL_FILES, HOT_LARGE_FILES].repeat(8).iter().map(|&n| (0..n).collect()).collect();
        let order = interleaved(sets.iter().map(Vec::as_slice).enumerate());
        assert_eq!(order.len(), sets.concat().len());
        for evicted in 0..order.len() {
            for (set, files) in sets.iter().enumerate() {
                let lost = order[..evicted].iter().filter(|(owner, _)| *owner == set).count();
                let excess = lost as f64 / files.len() as f64 - evicted as f64 / order.len() as f64;
                assert!(excess.abs() < 0.1, "set {set} after {evicted} evictions: {excess}");
            }
        }
    }
}
