//! The fixed requests of a trial that counts disk reads, measured out in turnovers of its cache.

use std::ops::Range;

use trial::units::rounded_size;
use trial::{Error, Result};

use crate::{Fetch, Misses, lru_misses};

/// So many requests take an emulated guest hours.
const MOST_REQUESTS: usize = 50_000_000;
/// LRU's misses for drawn requests vary by about half a percent with so many reads, and by 1.3% with
/// the 45,000 that a cache of 256 MiB takes. Drawing the most takes two seconds.
const READS_FOR_TYPICAL: f64 = 300_000.0;
const MOST_FOR_TYPICAL: usize = 5_000_000;

/// A turnover is as many requests as make an LRU cache read its own size.
#[derive(Clone, Debug)]
pub struct Sequence {
    /// They start again after the last, if the stretches need more.
    pub(crate) fetches: Vec<Fetch>,
    cache_bytes: u64,
    /// What LRU misses in each stretch, from a cold start.
    stretches: Vec<Misses>,
    /// LRU's reads and bytes for each request, in all the traffic that this stands for.
    pub(crate) typical: [f64; 2],
}

impl Sequence {
    pub const STRETCHES_IN_A_TURNOVER: usize = 4;
    /// Multi-generational LRU has cycles of three or four turnovers, and a trial warms up for a third.
    pub const STRETCHES: usize = 9 * Self::STRETCHES_IN_A_TURNOVER;

    /// It keeps only as many of `fetches` as the stretches take.
    pub fn new(mut fetches: Vec<Fetch>, cache_bytes: u64) -> Result<Self> {
        let (mut stretches, mut stretch, mut hits) = (Vec::new(), Misses::default(), 0);
        for miss in lru_misses(&fetches, cache_bytes).take(MOST_REQUESTS) {
            stretch = [stretch, miss].into_iter().sum();
            hits = if miss.bytes == 0 { hits + 1 } else { 0 };
            if stretch.bytes * Self::STRETCHES_IN_A_TURNOVER as u64 >= cache_bytes {
                stretches.push(std::mem::take(&mut stretch));
            }
            if stretches.len() == Self::STRETCHES || hits > fetches.len() {
                break;
            }
        }
        if stretches.len() < Self::STRETCHES {
            return Err(Error::input(format!(
                "the requests hardly miss a cache of {}, so there are no disk reads to count; \
                 lower the cache, or enlarge the file set",
                rounded_size(cache_bytes)
            )));
        }
        fetches.truncate(stretches.iter().copied().sum::<Misses>().requests as usize);
        fetches.shrink_to_fit();
        let mut sequence = Self { fetches, cache_bytes, stretches, typical: [0.0; 2] };
        sequence.typical = sequence.own_misses();
        Ok(sequence)
    }

    /// The same, from a source that gives as many requests as it is asked for.
    pub fn drawn(draw: impl Fn(usize) -> Result<Vec<Fetch>>, cache_bytes: u64) -> Result<Self> {
        let mut count = 1 << 12;
        loop {
            let fetches = draw(count)?;
            let read = lru_misses(&fetches, cache_bytes).take(count).sum::<Misses>().bytes;
            let needed = cache_bytes * (Self::STRETCHES / Self::STRETCHES_IN_A_TURNOVER + 1) as u64;
            if read >= needed || count == MOST_REQUESTS {
                let mut sequence = Self::new(fetches, cache_bytes)?;
                let count =
                    ((READS_FOR_TYPICAL / sequence.typical[0]) as usize).min(MOST_FOR_TYPICAL);
                if count > sequence.fetches.len() {
                    let (more, cold) =
                        (draw(count)?, sequence.requests_in(0..Self::STRETCHES_IN_A_TURNOVER));
                    let warm = lru_misses(&more, cache_bytes).take(count).skip(cold as usize);
                    sequence.typical = warm.sum::<Misses>().per_request();
                }
                return Ok(sequence);
            }
            // Early requests miss more than later ones, so this seldom goes far beyond the need.
            let enough = count as f64 * needed as f64 / read.max(1) as f64;
            count = ((1.2 * enough) as usize).min(MOST_REQUESTS);
        }
    }

    /// LRU's reads and bytes for each of its own requests.
    pub fn own_misses(&self) -> [f64; 2] {
        let warm = &self.stretches[Self::STRETCHES_IN_A_TURNOVER..];
        warm.iter().copied().sum::<Misses>().per_request()
    }

    /// Each stretch's requests, and what LRU misses of them.
    pub fn stretches(&self) -> impl Iterator<Item = (Vec<Fetch>, Misses)> {
        let mut fetches = self.fetches.iter().copied().cycle();
        self.stretches
            .iter()
            .map(move |&misses| (fetches.by_ref().take(misses.requests as usize).collect(), misses))
    }

    pub fn requests_in(&self, stretches: Range<usize>) -> u64 {
        self.stretches[stretches].iter().map(|stretch| stretch.requests).sum()
    }

    /// How often the first so many stretches go through the requests.
    pub fn rounds(&self, stretches: usize) -> f64 {
        self.requests_in(0..stretches) as f64 / self.fetches.len() as f64
    }

    pub fn fetches(&self) -> &[Fetch] {
        &self.fetches
    }

    pub fn mean_reply_bytes(&self) -> f64 {
        self.fetches.iter().map(|fetch| fetch.length as f64).sum::<f64>()
            / self.fetches.len() as f64
    }

    pub fn typical_misses(&self) -> [f64; 2] {
        self.typical
    }

    /// Those of the files that [`crate::Recipe::keeping`] keeps, under the numbers that it gives them.
    pub fn keeping(&self, is_kept: &[bool]) -> Result<Self> {
        let numbers = crate::recipe::new_numbers(is_kept);
        let kept = |fetch: &Fetch| Some(Fetch { file: numbers[fetch.file as usize]?, ..*fetch });
        let mut kept = Self::new(self.fetches.iter().filter_map(kept).collect(), self.cache_bytes)?;
        let own = self.own_misses();
        kept.typical = [0, 1].map(|kind| kept.typical[kind] * self.typical[kind] / own[kind]);
        Ok(kept)
    }
}
