//! A model of a log, for a cache that is smaller than its server's.
//!
//! A hash picks the same share of the files as the model has of the cache, each with all its
//! requests. That keeps the ratio of cache to working set, and the mix of sizes (Waldspurger and
//! others, "Efficient MRC Construction with SHARDS").

use std::collections::HashMap;

use trial::units::{figure, rounded_size};
use trial::{Error, Result};

use crate::recipe::Row;
use crate::{Fetch, Misses, Random, Sequence};

/// Branches 0 to 9 of a seed are taken by contents, sizes, the generator and the testbed.
const SAMPLES_BRANCH: u64 = 10;
/// A larger file would be too much of the model's cache to pick or leave as a whole. Smaller pieces
/// would cut read-ahead short.
const PIECES_IN_THE_CACHE: u64 = 16;
/// By this much, a sample's LRU misses may differ from its share of the whole log's.
const TOLERANCE: f64 = 0.05;
/// A sample that caught one of the hottest files would take longer, and tell no more.
const MOST_EXCESS_REQUESTS: f64 = 2.0;
const MOST_DRAWS: u64 = 60;
/// Steps of this share of a circle spread evenly, however many are taken.
const GOLDEN_SHARE: f64 = 0.618_034;

/// What a log is to be scaled to.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub server_cache_bytes: u64,
    /// It is at most the server's.
    pub cache_bytes: u64,
    pub samples: usize,
}

impl Scale {
    pub fn share(self) -> f64 {
        self.cache_bytes as f64 / self.server_cache_bytes as f64
    }
}

pub(crate) struct Scaled {
    /// Each sample has files of its own, which lie together as the server's do.
    pub(crate) rows: Vec<Row>,
    /// For each of those, the log's file that it is, or is a piece of.
    pub(crate) origins: Vec<u32>,
    pub(crate) samples: Vec<Sequence>,
    pub(crate) notes: Vec<String>,
}

/// A log's requests in their order, and what its server's cache would miss under LRU.
struct Log<'a> {
    files: &'a [Row],
    fetches: &'a [Fetch],
    misses: Misses,
    scale: Scale,
    piece_bytes: u64,
}

/// Its requests' files are places in `pieces`.
#[derive(Default)]
struct Sample {
    /// Each is a file of the log and the number of a piece of it, which is 0 for a whole one.
    pieces: Vec<(u32, u64)>,
    fetches: Vec<Fetch>,
}

pub(crate) fn scale(files: &[Row], fetches: &[Fetch], scale: Scale, seed: u64) -> Result<Scaled> {
    let server_cache = rounded_size(scale.server_cache_bytes);
    let misses = Misses::when_warm(fetches, scale.server_cache_bytes).ok_or_else(|| {
        Error::input(format!(
            "all that the log asks for fits in {server_cache} of cache, so there are no disk reads to count; \
             give a longer log, or check `server_cache`"
        ))
    })?;
    let piece_bytes = match scale.share() {
        ..1.0 => 1 << (scale.cache_bytes / PIECES_IN_THE_CACHE).max(1 << 20).ilog2(),
        _ => u64::MAX,
    };
    let log = Log { files, fetches, misses, scale, piece_bytes };
    let mut scaled =
        Scaled { rows: Vec::new(), origins: Vec::new(), samples: Vec::new(), notes: Vec::new() };
    let mut worst = 0.0_f64;
    for number in 0..scale.samples {
        let random = Random::new(seed).branch(SAMPLES_BRANCH).branch(number as u64);
        let (mut sample, error) = log.sound_sample(random)?;
        worst = worst.max(error);
        // A trial plays only a part of a long log, so each begins at another time.
        let start = sample.fetches.len() as f64 * (number as f64 * GOLDEN_SHARE).fract();
        sample.fetches.rotate_left(start as usize);
        scaled.add(sample, &log)?;
    }
    let [reads, bytes] = misses.per_request();
    scaled.notes.push(format!(
        "with {server_cache} of cache, LRU would make {} disk reads and read {} KiB for each request of the log",
        figure(reads),
        figure(bytes / 1024.0)
    ));
    scaled.notes.extend((scale.share() < 1.0).then(|| {
        format!(
            "the model has {} of cache and {}% of the files, another sample for each repeat; \
             its LRU misses are within {:.1}% of the log's",
            rounded_size(scale.cache_bytes),
            figure(100.0 * scale.share()),
            100.0 * worst
        )
    }));
    Ok(scaled)
}

impl Log<'_> {
    /// The first sample that misses as the whole log does, and by how much it is off.
    fn sound_sample(&self, random: Random) -> Result<(Sample, f64)> {
        let (share, mut least) = (self.scale.share(), f64::INFINITY);
        for draw in 0..MOST_DRAWS {
            let (sample, all_requests) = self.sample(random.branch(draw));
            if sample.fetches.len() as f64 > MOST_EXCESS_REQUESTS * share * all_requests as f64 {
                continue;
            }
            // Its own count of requests is left aside, since a few hot files decide that.
            let own = match share {
                ..1.0 => {
                    Misses::when_warm(&sample.fetches, self.scale.cache_bytes).unwrap_or_default()
                }
                _ => self.misses,
            };
            let off = |own: u64, whole: u64| (own as f64 / (share * whole as f64) - 1.0).abs();
            let error = off(own.reads, self.misses.reads).max(off(own.bytes, self.misses.bytes));
            if error <= TOLERANCE {
                return Ok((sample, error));
            }
            least = least.min(error);
        }
        Err(Error::input(format!(
            "the log has too few files for a model with {} of cache: of {MOST_DRAWS} samples, none missed within {:.0}% \
             of what the whole log does, and the nearest was {:.0}% off; raise the targets' `cache`, or give a longer log",
            rounded_size(self.scale.cache_bytes),
            100.0 * TOLERANCE,
            100.0 * least.min(1.0)
        )))
    }

    /// It also gives the number of requests that the whole log has, once they are cut into pieces.
    fn sample(&self, random: Random) -> (Sample, u64) {
        let (mut sample, mut places, mut all) = (Sample::default(), HashMap::new(), 0);
        let (share, piece_bytes) = (self.scale.share(), self.piece_bytes);
        for &Fetch { file, offset, length } in self.fetches {
            let end = offset + length;
            for piece in offset / piece_bytes..=end.saturating_sub(1) / piece_bytes {
                all += 1;
                if random.branch(file.into()).fraction(piece) >= share {
                    continue;
                }
                let file = *places.entry((file, piece)).or_insert_with(|| {
                    sample.pieces.push((file, piece));
                    sample.pieces.len() as u32 - 1
                });
                let start = piece * piece_bytes;
                let (offset, end) = (offset.saturating_sub(start), (end - start).min(piece_bytes));
                sample.fetches.push(Fetch { file, offset, length: end - offset });
            }
        }
        (sample, all)
    }
}

impl Scaled {
    /// Only the files that a trial can reach are made.
    fn add(&mut self, Sample { pieces, fetches }: Sample, log: &Log) -> Result<()> {
        let mut sequence = Sequence::new(fetches, log.scale.cache_bytes)?;
        sequence.typical = log.misses.per_request();
        let mut rows = vec![None; pieces.len()];
        for fetch in &mut sequence.fetches {
            let (file, piece) = pieces[fetch.file as usize];
            fetch.file = *rows[fetch.file as usize].get_or_insert_with(|| {
                let size =
                    (log.files[file as usize].size - piece * log.piece_bytes).min(log.piece_bytes);
                self.rows.push(Row { size, count: 1, weight: 0.0 });
                self.origins.push(file);
                self.rows.len() as u32 - 1
            });
            self.rows[fetch.file as usize].weight += 1.0;
        }
        self.samples.push(sequence);
        Ok(())
    }
}
