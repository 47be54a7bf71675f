//! The metrics that coldserve's parts share, each described once.
//!
//! The store keeps only a metric's name, unit and direction. The rest is looked up here, so that a
//! trial stored by any release is analysed alike.

use crate::{Better, Measurement, Metric};
use Role::{Chart, Column, FirstClue, Headline, NoCause, ShowsWarming, Timeline, Work};
use Topic::{Disk, Latency, Throughput};

/// The breakdown of requests' outcomes by the size of their file.
pub const OUTCOMES_BY_FILE_SIZE: &str = "outcomes_by_file_size";
/// The breakdown of the cache model's blocks-in by the size of the cache.
pub const MISS_CURVE: &str = "miss_curve";
/// Failed requests read from disk too, and the cache model does not replay them.
const MOST_FAILED_FOR_MODEL: f64 = 0.01;

#[derive(Debug, PartialEq)]
pub struct Description {
    name: &'static str,
    unit: &'static str,
    better: Better,
    roles: &'static [Role],
}

/// What verdicts and reports do with a metric.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Role {
    /// It decides verdicts.
    Headline,
    /// It stands for the work done, which a sweep follows and counters are divided by.
    Work,
    /// It describes the instrument or restates the result, so it explains no change.
    NoCause,
    /// It is told first whenever it changed.
    FirstClue,
    /// Its series shows a cache that is still filling, even while headline metrics hold steady.
    ShowsWarming,
    /// It has this place among the columns of the table that ends a run.
    Column(u8),
    /// The report plots it against the rate, under this topic and with this title.
    Chart(Topic, &'static str),
    /// The report plots it against time too.
    Timeline,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Topic {
    Throughput,
    Disk,
    Latency,
}

macro_rules! describe {
    ($($constant:ident = $name:literal, $unit:literal, $better:ident, $roles:expr;)*) => {
        $(pub const $constant: Description =
            Description { name: $name, unit: $unit, better: Better::$better, roles: &$roles };)*
        const ALL: &[Description] = &[$($constant),*];
    };
}

describe! {
    // The generator's.
    GOODPUT = "goodput_rps", "1/s", Higher, [Headline, Work, Column(1), Timeline, Chart(Throughput, "goodput (requests a second)")];
    THROUGHPUT = "throughput_mbps", "Mbit/s", Higher, [Headline, Column(2), Chart(Throughput, "throughput (Mbit/s)")];
    FAILED_SHARE = "failed_share", "", Lower, [NoCause];
    LATENCY_P50 = "latency_p50_us", "µs", Lower, [NoCause, Chart(Latency, "median latency (µs, log scale)")];
    LATENCY_P90 = "latency_p90_us", "µs", Lower, [NoCause];
    LATENCY_P99 = "latency_p99_us", "µs", Lower, [NoCause, Column(4), Chart(Latency, "99th percentile of latency (µs, log scale)")];
    LATENCY_P999 = "latency_p999_us", "µs", Lower, [NoCause];
    SEND_LAG_P99 = "send_lag_p99_us", "µs", None, [NoCause];
    SCHEDULED = "scheduled_rps", "1/s", None, [NoCause];
    GENERATOR_CPU = "generator_cpu_share", "", None, [NoCause];
    WARMUP_REQUESTS = "warmup_requests", "", None, [NoCause];

    // The system's.
    DISK_BYTES_PER_BYTE_SERVED = "disk_bytes_per_byte_served", "", Lower, [Headline];
    BLOCKS_IN = "blocks_in_per_s", "KiB/s", None, [Column(3), FirstClue, Timeline, Chart(Disk, "blocks-in (KiB a second)")];
    SERVER_BLOCKS_IN = "server_blocks_in_per_s", "KiB/s", None, [];
    DISK_READS = "disk_reads_per_s", "1/s", None, [];
    DISK_READ_KIB = "disk_read_kib_per_s", "KiB/s", None, [ShowsWarming];
    AVG_READ_KIB = "avg_read_kib", "KiB", None, [Chart(Disk, "mean size of a disk read (KiB)")];
    CPU_USER = "cpu_user_share", "", None, [];
    CPU_SYSTEM = "cpu_system_share", "", None, [];
    CPU_IOWAIT = "cpu_iowait_share", "", None, [];
    CPU_STEAL = "cpu_steal_share", "", None, [];
    SERVER_CPU = "server_cpu_cores", "", None, [];
    SERVER_MEMORY = "server_memory_mib", "MiB", None, [];
    CONTEXT_SWITCHES = "context_switches_per_s", "1/s", None, [];
    CACHE_MIB = "cache_mib", "MiB", None, [ShowsWarming];
    EVICTIONS = "evictions_per_s", "pages/s", None, [];
    REFAULTS = "refaults_per_s", "pages/s", None, [];
    IO_STALL = "io_stall_share", "", None, [];
    MEMORY_STALL = "memory_stall_share", "", None, [];
    CPU_STALL = "cpu_stall_share", "", None, [];

    // The server's.
    SENDFILE_CALLS = "sendfile_calls_per_request", "", None, [];
    SHORT_SENDS = "short_sends_per_request", "", None, [];
    DESCRIPTOR_HITS = "descriptor_hits_per_request", "", None, [];
    HANDOFFS = "handoffs_per_request", "", None, [];
    BLOCKED = "blocked_us_per_request", "", None, [];

    // The cache model's, and a trace's.
    MODEL_LRU = "model_lru_blocks_in_per_s", "KiB/s", None, [NoCause];
    MODEL_FIFO = "model_fifo_blocks_in_per_s", "KiB/s", None, [NoCause];
    MODEL_OPTIMAL = "model_optimal_blocks_in_per_s", "KiB/s", None, [NoCause];
    DISK_READS_OVER_LRU = "disk_reads_over_lru", "ratio", Lower, [];

    // A search's, a command's and a guest's.
    HIGHEST_RATE = "highest_rate_rps", "1/s", Higher, [Headline];
    WALL_TIME = "wall_s", "s", Lower, [];
    BOOT_TIME = "boot_s", "s", None, [NoCause];
    HOST_BLOCKS_IN = "host_blocks_in_per_s", "KiB/s", None, [NoCause];
}

impl Description {
    pub fn all() -> &'static [Self] {
        ALL
    }

    pub const fn name(&self) -> &'static str {
        self.name
    }

    pub fn unit(&self) -> &'static str {
        self.unit
    }

    pub fn roles(&self) -> &'static [Role] {
        self.roles
    }

    pub fn with_value(&self, value: f64) -> Metric {
        Metric::new(value, self.unit, self.better, self.roles.contains(&Headline))
    }
}

impl Role {
    /// Whether the metric of that name has this role. A part, as in `latency_p99_us/step 1`, has
    /// the roles of its whole. A user's own metric has none.
    pub fn is_of(self, metric: &str) -> bool {
        let whole = metric.split_once('/').map_or(metric, |(whole, _)| whole);
        ALL.iter().any(|known| known.name == whole && known.roles.contains(&self))
    }
}

/// Whether the cache model replayed enough of what the disk was asked for to be set against it.
pub fn cache_model_holds(measurement: &Measurement) -> bool {
    measurement.get(&FAILED_SHARE).is_some_and(|failed| failed <= MOST_FAILED_FOR_MODEL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_has_the_roles_of_its_whole_and_a_users_metric_has_none() {
        assert!(NoCause.is_of("latency_p99_us/size 1 KiB") && Work.is_of("goodput_rps"));
        assert!(!NoCause.is_of("blocks_in_per_s") && !NoCause.is_of("host_score"));
    }

    #[test]
    fn the_manual_names_every_metric() {
        let page = |name| {
            std::fs::read_to_string(format!("{}/../docs/{name}.md", env!("CARGO_MANIFEST_DIR")))
        };
        let manual = page("metrics").unwrap() + &page("causes").unwrap();
        for Description { name, .. } in ALL {
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }
}
