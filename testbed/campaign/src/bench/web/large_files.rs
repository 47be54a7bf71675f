//! Files that are too large for a target to cache, or to send in time.

use machines::Outline;
use trial::units::rounded_size;
use trial::{Warning, codes};

use super::Workload;

/// Linux splits a disk's reads at this size, unless it is told otherwise.
const LARGEST_READ_BYTES: f64 = (1280 << 10) as f64;

impl Workload {
    pub(crate) fn doubts_about_sizes(&self, target: &Outline) -> Vec<Warning> {
        // A video is asked for in ranges, and a count waits for any file.
        if self.servers.is_empty() || self.load.is_video() || self.counts_disk_reads() {
            return Vec::new();
        }
        let by_requests = target.disk.iops.map(|iops| f64::from(iops.get()) * LARGEST_READ_BYTES);
        let by_bytes = target.disk.bandwidth.map(|bandwidth| bandwidth.0 as f64);
        let limits = [by_requests, by_bytes, Some(target.typical_bytes_per_s)];
        let fastest = limits.into_iter().flatten().fold(f64::INFINITY, f64::min);
        let timeout = self.load.timeout;
        let doubts = [
            self.doubt(target, target.cache_bytes, "cannot fit in the cache", "enlarge the cache"),
            self.doubt(
                target,
                (fastest * timeout.0.as_secs_f64()) as u64,
                &format!("cannot be read and sent within the timeout of {timeout}"),
                "raise the `timeout` or the disk's limits",
            ),
        ];
        doubts.into_iter().flatten().collect()
    }

    fn doubt(&self, target: &Outline, limit: u64, fate: &str, remedy: &str) -> Option<Warning> {
        let (sizes, weights) = (self.catalog.sizes(), self.catalog.weights());
        let over =
            || sizes.iter().zip(weights).filter(|&(&size, &weight)| size > limit && weight > 0.0);
        let largest = over().map(|(&size, _)| size).max()?;
        let share = over().map(|(_, weight)| weight).sum::<f64>() / weights.iter().sum::<f64>();
        let message = format!(
            "files over {} {fate} on {}: there are {}, of up to {}, with {:.2}% of the requests",
            rounded_size(limit),
            target.description,
            over().count(),
            rounded_size(largest),
            100.0 * share
        );
        let remedy = format!("leave them out with `largest` in [fileset], or {remedy}");
        Some(Warning::new(codes::FILES_TOO_LARGE, message, remedy))
    }
}
