//! What a program that maps a large file reads from disk, while other files stream through the cache.
//!
//! It stands for a cache's store, a database or a search index beside a web server. Such a program
//! keeps its index hot, looks up cold records, and now and then scans.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};

use fileset::{FileSet, Random};
use trial::{Error, Measurement, Result, metrics};

use crate::scenario::Advice;
use crate::sys::{self, Mapping};
use crate::{FileNeed, Gauges};

/// In each round, so large a share of the cache is streamed. Together they turn it over three times.
const ROUNDS: u64 = 24;
const STREAMED_SHARE: u64 = 8;
const LOOKUPS_IN_A_ROUND: u64 = 12;
/// The index, and the scan, are these shares of the cache.
const INDEX_SHARE: u64 = 64;
const SCANNED_SHARE: u64 = 8;
const BLOCK_BYTES: usize = 1 << 20;

pub struct MappingsProbe<'a> {
    pub files: &'a FileSet,
    pub cache_bytes: u64,
    pub gauges: &'a dyn Gauges,
    pub stop: &'a AtomicBool,
}

impl MappingsProbe<'_> {
    pub const LEAST_CACHE_BYTES: u64 = 16 << 20;
    /// A stream, and a store for each kind of advice.
    pub const FILES: usize = 3;

    pub fn file_bytes(cache_bytes: u64) -> u64 {
        cache_bytes.saturating_mul(2)
    }

    pub fn file_need(cache_bytes: u64) -> FileNeed {
        let need = FileNeed::files(Self::FILES, Self::file_bytes(cache_bytes)..=u64::MAX);
        need.met_by("give [fileset] such files, with `sizes = \"fixed:size=SIZE\"`")
    }

    /// The cache must be cold.
    pub fn run(&self) -> Result<Measurement> {
        let (catalog, need) = (self.files.catalog(), [Self::file_need(self.cache_bytes)]);
        let chosen = FileNeed::allot(&need, catalog, "the probe of mappings")?.concat();
        let open = |place: usize| {
            fs_err::File::open(self.files.folder().join(catalog.path(chosen[place])))
        };
        let (stream, mut measurement) = (open(0)?, Measurement::default());
        let length = Self::file_bytes(self.cache_bytes);
        for (place, name, advice) in [(1, "plain", Advice::Normal), (2, "random", Advice::Random)] {
            let file = open(place)?;
            let store = Mapping::shared(file.file(), length as usize)?;
            store.advise(0..length, advice)?;
            let each = self.look_up(&store, stream.file())?;
            let metric = metrics::LOOKUP_READ_KIB;
            measurement.record(&format!("{}/{name}", metric.name()), metric.with_value(each));
            if advice == Advice::Normal {
                measurement.set(&metrics::SCAN_READS, self.scan(&store));
            }
            drop(store);
            sys::fadvise(file.file(), 0..0, Advice::DontNeed)?;
        }
        Ok(measurement)
    }

    /// Returns the KiB that were read for each lookup, with those of the index. Records are in the store's first half.
    fn look_up(&self, store: &Mapping, stream: &File) -> Result<f64> {
        let (cache, page) = (self.cache_bytes, sys::page_bytes());
        let read_kib = || Ok::<_, Error>(sys::usage()?.read_kib.unwrap_or(f64::NAN));
        let (mut block, mut kib) = (vec![0; BLOCK_BYTES], 0.0);
        let mut offsets =
            (0..Self::file_bytes(cache) - BLOCK_BYTES as u64).step_by(BLOCK_BYTES).cycle();
        for round in 0..ROUNDS {
            if self.stop.load(Ordering::Relaxed) {
                return Err(Error::interrupted());
            }
            let before = read_kib()?;
            touch(store, 0..cache / INDEX_SHARE);
            for lookup in 0..LOOKUPS_IN_A_ROUND {
                let record = Random::new(round).bits(lookup) % (cache / page) * page;
                touch(store, record..record + 1);
            }
            kib += read_kib()? - before;
            for offset in offsets.by_ref().take((cache / STREAMED_SHARE) as usize / BLOCK_BYTES) {
                stream.read_exact_at(&mut block, offset)?;
            }
        }
        Ok(kib / (ROUNDS * LOOKUPS_IN_A_ROUND) as f64)
    }

    /// Returns the disk's reads for each MiB. It begins where no lookup has been.
    fn scan(&self, store: &Mapping) -> f64 {
        let (start, length) = (self.cache_bytes * 3 / 2, self.cache_bytes / SCANNED_SHARE);
        let reads = || self.gauges.disk_reads().map_or(f64::NAN, |(reads, _)| reads);
        let before = reads();
        touch(store, start..start + length);
        (reads() - before) / (length as f64 / f64::from(1 << 20))
    }
}

fn touch(store: &Mapping, Range { start, end }: Range<u64>) {
    store.touch_within(start as usize..end as usize);
}
