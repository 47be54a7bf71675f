use std::time::Duration;

use fileset::{Catalog, Random};
use serde::{Deserialize, Serialize};
use trial::units::{Bandwidth, Size};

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

/// Bytes for new files, and for a log.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Writes {
    pub fill: Size,
    pub log: Size,
}

impl Writes {
    pub fn total(self) -> u64 {
        self.fill.0.saturating_add(self.log.0)
    }

    pub fn times(self, count: u64) -> Self {
        Self { fill: Size(self.fill.0 * count), log: Size(self.log.0 * count) }
    }
}

impl Fill {
    /// A cache node fills with what it misses, so the sizes are those of the set's files, whatever
    /// their popularity.
    pub fn sizes(catalog: &Catalog, random: Random) -> Vec<u64> {
        let files = catalog.sizes();
        let size = |draw| files[(random.bits(draw) % files.len() as u64) as usize].max(1);
        (0..SIZES_DRAWN).map(size).collect()
    }

    pub fn bytes(&self) -> u64 {
        (self.rate.0 as f64 * self.window.as_secs_f64()) as u64
    }

    /// What so many bytes take on a disk in files of these sizes, where each has whole blocks.
    pub fn footprint_bytes(bytes: u64, sizes: &[u64]) -> u64 {
        let sum = |of: fn(u64) -> u64| sizes.iter().copied().map(of).sum::<u64>() as f64;
        (bytes as f64 * sum(|size| size.next_multiple_of(4096)) / sum(|size| size)) as u64
    }
}
