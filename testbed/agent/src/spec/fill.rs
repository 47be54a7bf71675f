use std::time::Duration;

use fileset::{Catalog, Random};
use serde::{Deserialize, Serialize};
use trial::units::Bandwidth;

/// Enough to show a distribution, and few enough to take no memory from the server.
const SIZES_DRAWN: u64 = 1024;

/// New files to write during a window.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fill {
    pub rate: Bandwidth,
    pub window: Duration,
    /// Taken in turn.
    pub sizes: Vec<u64>,
}

impl Fill {
    /// A cache node fills with what it misses, so the sizes are those of the set's files, whatever
    /// their popularity.
    pub fn new(rate: Bandwidth, window: Duration, catalog: &Catalog, random: Random) -> Self {
        let files = catalog.sizes();
        let size = |draw| files[(random.bits(draw) % files.len() as u64) as usize].max(1);
        Self { rate, window, sizes: (0..SIZES_DRAWN).map(size).collect() }
    }

    pub fn bytes(&self) -> u64 {
        (self.rate.0 as f64 * self.window.as_secs_f64()) as u64
    }

    /// What the files take on a disk, where each has whole blocks.
    pub fn footprint_bytes(&self) -> u64 {
        let sum = |of: fn(u64) -> u64| self.sizes.iter().copied().map(of).sum::<u64>() as f64;
        (self.bytes() as f64 * sum(|size| size.next_multiple_of(4096)) / sum(|size| size)) as u64
    }
}
