//! Viewers who fetch one video in paced ranges, and mostly leave before its end.

use fileset::{Catalog, Random};

use crate::Nanos;

/// 10 s of video at 419 kbit/s.
const RANGE_BYTES: u64 = 512 << 10;
/// A player fills its buffer with these before it starts.
const UNPACED_RANGES: u32 = 3;
/// After each range. Half are gone within a minute, and one in twelve sees the median video out.
const LEAVING_CHANCE: f64 = 0.125;

#[derive(Debug)]
pub(super) struct Viewers {
    sizes: Vec<u64>,
    pause: Nanos,
    pub(super) mean_requests: f64,
}

fn ranges(size: u64) -> u32 {
    size.div_ceil(RANGE_BYTES).max(1) as u32
}

impl Viewers {
    pub(super) fn new(catalog: &Catalog, pause: Nanos) -> Self {
        let (sizes, weights) = (catalog.sizes(), catalog.weights());
        let mean =
            |size| (1.0 - libm::pow(1.0 - LEAVING_CHANCE, ranges(size).into())) / LEAVING_CHANCE;
        let weighted: f64 =
            sizes.iter().zip(weights).map(|(&size, weight)| weight * mean(size)).sum();
        Self { sizes: sizes.into(), pause, mean_requests: weighted / weights.iter().sum::<f64>() }
    }

    pub(super) fn length(&self, file: usize, random: Random) -> u32 {
        let stays = |&range: &u32| random.fraction(range.into()) >= LEAVING_CHANCE;
        1 + (1..ranges(self.sizes[file])).take_while(stays).count() as u32
    }

    pub(super) fn pause_before(&self, range: u32) -> Nanos {
        if range < UNPACED_RANGES { 0 } else { self.pause }
    }

    pub(super) fn range(&self, file: usize, number: u32) -> Option<(u64, u64)> {
        let offset = u64::from(number) * RANGE_BYTES;
        (offset < self.sizes[file]).then(|| (offset, RANGE_BYTES.min(self.sizes[file] - offset)))
    }

    pub(super) fn longest(&self) -> Nanos {
        self.pause
            .saturating_mul(self.sizes.iter().map(|&size| ranges(size)).max().unwrap_or(0).into())
    }
}
