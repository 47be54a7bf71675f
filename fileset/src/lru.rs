//! What an LRU cache of pages misses, for requests of any part of any file.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::Range;

use serde::{Deserialize, Serialize};

const PAGE_BYTES: u64 = 4096;
/// The model reads what it misses in pieces of the usual read-ahead.
const READ_BYTES: u64 = 128 << 10;

/// A request for some or all of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(u32, u64, u64)", into = "(u32, u64, u64)")]
pub struct Fetch {
    pub file: u32,
    pub offset: u64,
    pub length: u64,
}

impl From<(u32, u64, u64)> for Fetch {
    fn from((file, offset, length): (u32, u64, u64)) -> Self {
        Self { file, offset, length }
    }
}

impl From<Fetch> for (u32, u64, u64) {
    fn from(fetch: Fetch) -> Self {
        (fetch.file, fetch.offset, fetch.length)
    }
}

impl Fetch {
    /// Its pages, in one numbering for all files. No file has 2^32 of them.
    fn pages(self) -> Range<u64> {
        let (base, end) = (u64::from(self.file) << 32, self.offset + self.length);
        base + self.offset / PAGE_BYTES..base + end.div_ceil(PAGE_BYTES)
    }
}

/// What the model read from disk for some requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Misses {
    pub requests: u64,
    pub reads: u64,
    pub bytes: u64,
}

impl Sum for Misses {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            requests: sum.requests + part.requests,
            reads: sum.reads + part.reads,
            bytes: sum.bytes + part.bytes,
        })
    }
}

impl Misses {
    /// Those of one round of `fetches`, once the cache is full. `None` if it never is.
    pub fn when_warm(fetches: &[Fetch], cache_bytes: u64) -> Option<Self> {
        let (mut misses, mut read) = (lru_misses(fetches, cache_bytes), 0);
        misses.by_ref().take(fetches.len()).find(|miss| {
            read += miss.bytes;
            read > cache_bytes
        })?;
        Some(misses.take(fetches.len()).sum())
    }

    /// The reads and the bytes.
    pub fn per_request(self) -> [f64; 2] {
        [self.reads, self.bytes].map(|amount| amount as f64 / self.requests as f64)
    }
}

/// What each of `fetches` misses in a cache that starts empty. After the last they start again.
pub fn lru_misses(fetches: &[Fetch], cache_bytes: u64) -> impl Iterator<Item = Misses> {
    let mut cache = Cache { runs: BTreeMap::new(), pages: 0 };
    let mut oldest = 0;
    fetches.iter().cycle().enumerate().map(move |(now, fetch)| {
        let bytes = cache.touch(fetch.pages(), now) * PAGE_BYTES;
        while let excess @ 1.. = cache.pages.saturating_sub(cache_bytes / PAGE_BYTES) {
            let evicted = cache.evict(fetches[oldest % fetches.len()].pages(), oldest, excess);
            oldest += usize::from(evicted == 0);
        }
        Misses { requests: 1, reads: bytes.div_ceil(READ_BYTES), bytes }
    })
}

/// It keeps runs of pages, so that a gigabyte's request takes no longer than a page's.
struct Cache {
    /// By its first page, each run's end and the number of the request that last used it.
    runs: BTreeMap<u64, (u64, usize)>,
    pages: u64,
}

impl Cache {
    /// Returns how many of the pages were missing.
    fn touch(&mut self, Range { start, end }: Range<u64>, now: usize) -> u64 {
        let mut missing = end - start;
        while missing > 0
            && let Some((&first, run)) = self.runs.range_mut(..end).next_back()
            && run.0 > start
        {
            if (first, run.0) == (start, end) {
                run.1 = now;
                return 0;
            }
            let (last, used) = *run;
            missing -= last.min(end) - first.max(start);
            match first < start {
                true => run.0 = start,
                false => drop(self.runs.remove(&first)),
            }
            self.runs.extend((last > end).then_some((end, (last, used))));
        }
        self.runs.extend((end > start).then_some((start, (end, now))));
        self.pages += missing;
        missing
    }

    /// Evicts up to `most` pages that request `number` was the last to use, and returns how many.
    fn evict(&mut self, pages: Range<u64>, number: usize, most: u64) -> u64 {
        let own = self.runs.range(pages).find(|(_, (_, used))| *used == number);
        let Some((&first, &(end, _))) = own else { return 0 };
        let evicted = most.min(end - first);
        self.runs.remove(&first);
        self.runs.extend((first + evicted < end).then_some((first + evicted, (end, number))));
        self.pages -= evicted;
        evicted
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Random;

    #[test]
    fn runs_of_pages_miss_what_a_plain_list_of_pages_does() {
        let fetch = |number| {
            let random = Random::new(1).branch(number);
            let [file, offset, length] =
                [(0, 5), (1, 90_000), (2, 40_000)].map(|(n, most)| random.bits(n) % most);
            Fetch { file: file as u32, offset, length }
        };
        let fetches = Vec::from_iter((0..1500).map(fetch));
        for pages in [0, 3, 40, 120, 1000] {
            let mut list = Vec::new();
            let plain = fetches.iter().cycle().take(4000).map(|fetch| {
                let before = list.len();
                list.retain(|page| !fetch.pages().contains(page));
                list.extend(fetch.pages());
                let missed = list.len() - before;
                list.drain(..list.len().saturating_sub(pages));
                missed as u64 * PAGE_BYTES
            });
            let misses = lru_misses(&fetches, pages as u64 * PAGE_BYTES).take(4000);
            assert!(plain.eq(misses.map(|miss| miss.bytes)), "{pages} pages");
        }
    }

    #[test]
    fn a_warm_cache_is_charged_for_no_first_use_that_it_could_have_kept() {
        let fetches = [0, 1, 0, 2, 0, 3].map(|file| Fetch { file, offset: 0, length: 1 << 20 });
        let misses = Misses { requests: 6, reads: 3 * 8, bytes: 3 << 20 };
        assert_eq!(Misses::when_warm(&fetches, 2 << 20), Some(misses));
        assert_eq!(Misses::when_warm(&fetches, 4 << 20), None);
    }
}
