//! What an ideal cache would have read from disk for a sequence of requests.

use std::collections::{BinaryHeap, VecDeque};

use strum::{Display, VariantArray};

use crate::Catalog;
use crate::catalog::footprint_bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Policy {
    /// Evicts what was used longest ago.
    Lru,
    /// Evicts what was read from disk longest ago, as a kernel that records no accesses does.
    Fifo,
    /// Belady's: evicts what will be used last. No cache can read less.
    Optimal,
}

const NEVER: u32 = u32::MAX;

/// Requests for whole files, of which the first only warm the cache.
pub struct Replay {
    sizes: Vec<u64>,
    requests: Vec<u32>,
    warmup: usize,
    /// For each request, the position of the next one for the same file.
    next_use: Vec<u32>,
}

impl Replay {
    /// Requests are indexes into `catalog`, and fewer than 2^32.
    pub fn new(catalog: &Catalog, warmup: &[u32], counted: &[u32]) -> Self {
        Self::of_sizes(
            catalog.sizes().iter().copied().map(footprint_bytes).collect(),
            warmup,
            counted,
        )
    }

    fn of_sizes(sizes: Vec<u64>, warmup: &[u32], counted: &[u32]) -> Self {
        let requests = [warmup, counted].concat();
        let (mut upcoming, mut next_use) = (vec![NEVER; sizes.len()], vec![NEVER; requests.len()]);
        for (position, &file) in requests.iter().enumerate().rev() {
            next_use[position] = std::mem::replace(&mut upcoming[file as usize], position as u32);
        }
        Self { sizes, requests, warmup: warmup.len(), next_use }
    }

    pub fn requests(&self) -> usize {
        self.requests.len()
    }

    /// The bytes that the counted requests miss in a cache of `capacity` bytes.
    pub fn missed_bytes(&self, policy: Policy, capacity: u64) -> u64 {
        let mut missed = 0;
        self.visit_misses(policy, capacity, |bytes| missed += bytes);
        missed
    }

    /// Gives `visit` the bytes that each counted request misses, in turn.
    pub fn visit_misses(&self, policy: Policy, capacity: u64, visit: impl FnMut(u64)) {
        match policy {
            Policy::Lru => self.run(capacity, Recency { replay: self, oldest: 0 }, visit),
            Policy::Fifo => self.run(capacity, Arrival(VecDeque::new()), visit),
            Policy::Optimal => {
                self.run(capacity, Foresight { replay: self, furthest: BinaryHeap::new() }, visit)
            }
        }
    }

    /// Like a page cache, it evicts part of a file when part is enough.
    fn run(&self, capacity: u64, mut order: impl EvictionOrder, mut visit: impl FnMut(u64)) {
        let mut cached = vec![0; self.sizes.len()];
        let mut used = 0;
        for (position, &file) in self.requests.iter().enumerate() {
            let size = self.sizes[file as usize];
            let miss = size - std::mem::replace(&mut cached[file as usize], size);
            used += miss;
            if position >= self.warmup {
                visit(miss);
            }
            order.note(position, file, miss);
            while used > capacity {
                let Some((victim, most)) = order.next(position, used - capacity) else { break };
                let evicted = most.min(cached[victim as usize]);
                cached[victim as usize] -= evicted;
                used -= evicted;
                if cached[victim as usize] == 0 {
                    order.forget_last();
                }
            }
        }
    }
}

trait EvictionOrder {
    /// The request at `position` read `missed` bytes of `file`.
    fn note(&mut self, position: usize, file: u32, missed: u64);
    /// The file to evict from next, and how much of `wanted` to take from it.
    fn next(&mut self, now: usize, wanted: u64) -> Option<(u32, u64)>;
    /// Nothing is left of the file that `next` gave.
    fn forget_last(&mut self) {}
}

/// The least recent file is that of the oldest request that has not been repeated yet.
struct Recency<'a> {
    replay: &'a Replay,
    oldest: usize,
}

impl EvictionOrder for Recency<'_> {
    fn note(&mut self, _: usize, _: u32, _: u64) {}

    fn next(&mut self, now: usize, wanted: u64) -> Option<(u32, u64)> {
        self.oldest =
            (self.oldest..=now).find(|&position| self.replay.next_use[position] as usize > now)?;
        Some((self.replay.requests[self.oldest], wanted))
    }

    fn forget_last(&mut self) {
        self.oldest += 1;
    }
}

/// Each read from disk, oldest first, with the bytes left of it.
struct Arrival(VecDeque<(u32, u64)>);

impl EvictionOrder for Arrival {
    fn note(&mut self, _: usize, file: u32, missed: u64) {
        self.0.extend((missed > 0).then_some((file, missed)));
    }

    fn next(&mut self, _: usize, wanted: u64) -> Option<(u32, u64)> {
        let (file, left) = self.0.pop_front()?;
        if left > wanted {
            self.0.push_front((file, left - wanted));
        }
        Some((file, left.min(wanted)))
    }
}

/// Files by their next use. An entry whose use has passed sinks below all that are still to come.
struct Foresight<'a> {
    replay: &'a Replay,
    furthest: BinaryHeap<(u32, u32)>,
}

impl EvictionOrder for Foresight<'_> {
    fn note(&mut self, position: usize, file: u32, _: u64) {
        if self.furthest.len() > 2 * self.replay.sizes.len() {
            self.furthest.retain(|&(next_use, _)| next_use as usize > position);
        }
        self.furthest.push((self.replay.next_use[position], file));
    }

    fn next(&mut self, _: usize, wanted: u64) -> Option<(u32, u64)> {
        self.furthest.peek().map(|&(_, file)| (file, wanted))
    }

    fn forget_last(&mut self) {
        self.furthest.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Random;

    #[test]
    fn fifo_shows_beladys_anomaly_and_lru_does_not() {
        let replay = Replay::of_sizes(vec![1; 6], &[], &[1, 2, 3, 4, 1, 2, 5, 1, 2, 3, 4, 5]);
        assert_eq!([3, 4].map(|pages| replay.missed_bytes(Policy::Fifo, pages)), [9, 10]);
        assert_eq!([3, 4].map(|pages| replay.missed_bytes(Policy::Lru, pages)), [10, 8]);
    }

    #[test]
    fn the_optimum_keeps_part_of_a_loop_that_defeats_lru() {
        let replay = Replay::of_sizes(vec![10, 10, 10], &[0, 1, 2], &[0, 1, 2].repeat(4));
        assert_eq!(replay.missed_bytes(Policy::Optimal, 25), 20);
        assert_eq!(replay.missed_bytes(Policy::Lru, 15), 120);
        assert_eq!(replay.missed_bytes(Policy::Lru, 30), 0);
    }

    #[test]
    fn lru_agrees_with_a_plain_list_and_nothing_beats_the_optimum() {
        let sizes: Vec<u64> = (0..30).map(|file| 1 + Random::new(1).bits(file) % 9).collect();
        let requests: Vec<u32> =
            (0..3000).map(|n| (Random::new(2).fraction(n).powi(2) * 30.0) as u32).collect();
        let replay = Replay::of_sizes(sizes.clone(), &[], &requests);
        for capacity in [0, 5, 40, 100] {
            let (mut pages, mut missed) = (Vec::new(), 0);
            for &file in &requests {
                let before = pages.len();
                pages.retain(|&owner| owner != file);
                missed += sizes[file as usize] - (before - pages.len()) as u64;
                pages.extend(vec![file; sizes[file as usize] as usize]);
                pages.drain(..pages.len().saturating_sub(capacity as usize));
            }
            assert_eq!(replay.missed_bytes(Policy::Lru, capacity), missed);
            assert!(
                replay.missed_bytes(Policy::Optimal, capacity)
                    <= missed.min(replay.missed_bytes(Policy::Fifo, capacity))
            );
        }
    }
}
