//! The metrics that coldserve's parts share, each described once.
//!
//! The store keeps only a metric's name, unit and direction. The rest is looked up here, so that a
//! trial stored by any release is analysed alike.

use crate::{Better, Measurement, Metric};
use Role::{
    Chart, Column, Cost, FirstClue, FollowsRate, GivesWayTo, Headline, NoCause, Percentile, Row,
    ShowsWarming, Timeline, WholeMachine, Work,
};
use Topic::{Disk, Latency, Throughput};

/// The breakdown of requests' outcomes by the size of their file.
pub const OUTCOMES_BY_FILE_SIZE: &str = "outcomes_by_file_size";
/// The breakdown of the cache model's blocks-in by the size of the cache.
pub const MISS_CURVE: &str = "miss_curve";
/// The part of a metric that was counted before a trial's writers began.
pub const WITHOUT_WRITERS: &str = "without-writers";
/// A request that failed may have read from disk, and served nothing for it.
const MOST_FAILED: f64 = 0.01;
const NEGLIGIBLE_COST: f64 = 0.005;

#[derive(Debug, PartialEq)]
pub struct Description {
    name: &'static str,
    unit: &'static str,
    better: Better,
    roles: &'static [Role],
}

/// What verdicts and reports do with a metric.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// It counts what replies cost, and not how fast they came. It holds on an emulated CPU, but
    /// not where replies were cut off; and a saving in it makes up for no lost work in an index.
    Cost,
    /// Its series rises and falls with the rate of the schedule.
    FollowsRate,
    /// It counts the work of every process, and not only the server's.
    WholeMachine,
    /// Where this other metric is known, tables and charts show that one in its place.
    GivesWayTo(&'static str),
    /// It is the latency that this share of the requests exceed.
    Percentile(f64),
    /// Only some web trials have it. For those, it gets a row beneath the table that ends a run.
    Row,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Throughput,
    Disk,
    Latency,
}

const SERVER_BLOCKS_IN_NAME: &str = "server_blocks_in_per_s";

macro_rules! describe {
    ($($constant:ident = $name:expr, $unit:literal, $better:ident, $roles:expr;)*) => {
        $(pub const $constant: Description =
            Description { name: $name, unit: $unit, better: Better::$better, roles: &$roles };)*
        const ALL: &[Description] = &[$($constant),*];
    };
}

describe! {
    // The generator's.
    GOODPUT = "goodput_rps", "1/s", Higher, [Headline, Work, FollowsRate, Column(1), Timeline, Chart(Throughput, "goodput (requests a second)")];
    THROUGHPUT = "throughput_mbps", "Mbit/s", Higher, [Headline, FollowsRate, Column(2), Chart(Throughput, "throughput (Mbit/s)")];
    FAILED_SHARE = "failed_share", "", Lower, [NoCause];
    TIMEOUT_SHARE = "timeout_share", "", Lower, [NoCause];
    LATENCY_P50 = "latency_p50_us", "µs", Lower, [NoCause, Percentile(0.5), Chart(Latency, "median latency (µs, log scale)")];
    LATENCY_P90 = "latency_p90_us", "µs", Lower, [NoCause, Percentile(0.1)];
    LATENCY_P99 = "latency_p99_us", "µs", Lower, [NoCause, Percentile(0.01), Column(4), Chart(Latency, "99th percentile of latency (µs, log scale)")];
    LATENCY_P999 = "latency_p999_us", "µs", Lower, [NoCause, Percentile(0.001)];
    LATENCY_P9999 = "latency_p9999_us", "µs", Lower, [NoCause, Percentile(0.0001)];
    FIRST_BYTE_P99 = "first_byte_p99_us", "µs", Lower, [NoCause];
    HANDSHAKE_P50 = "handshake_p50_us", "µs", Lower, [NoCause];
    SEND_LAG_P99 = "send_lag_p99_us", "µs", None, [NoCause];
    SCHEDULED = "scheduled_rps", "1/s", None, [NoCause];
    PLANNED = "planned_rps", "1/s", None, [NoCause];
    GENERATOR_CPU = "generator_cpu_share", "", None, [NoCause];
    GENERATOR_CPU_WAIT = "generator_cpu_wait_share", "", None, [NoCause];
    WARMUP_REQUESTS = "warmup_requests", "", None, [NoCause];

    // The system's.
    DISK_BYTES_PER_BYTE_SERVED = "disk_bytes_per_byte_served", "", Lower, [Headline, Cost];
    BLOCKS_IN = "blocks_in_per_s", "KiB/s", None, [WholeMachine, GivesWayTo(SERVER_BLOCKS_IN_NAME), Column(3), FirstClue, Timeline, Chart(Disk, "the machine's blocks-in (KiB a second)")];
    SERVER_BLOCKS_IN = SERVER_BLOCKS_IN_NAME, "KiB/s", None, [Column(3), FirstClue, Timeline, Chart(Disk, "the server's blocks-in (KiB a second)")];
    DISK_READS = "disk_reads_per_s", "1/s", None, [WholeMachine];
    DISK_READ_KIB = "disk_read_kib_per_s", "KiB/s", None, [WholeMachine, ShowsWarming, FollowsRate];
    AVG_READ_KIB = "avg_read_kib", "KiB", None, [WholeMachine, Chart(Disk, "mean size of a disk read (KiB)")];
    BLOCKS_OUT = "blocks_out_per_s", "KiB/s", None, [WholeMachine, Row, Timeline];
    DIRTY = "dirty_mib", "MiB", None, [];
    WRITEBACK = "writeback_mib", "MiB", None, [];
    FILL = "fill_kib_per_s", "KiB/s", None, [Row];
    KERNEL_TLS = "kernel_tls_connections", "", None, [NoCause];
    CPU_USER = "cpu_user_share", "", None, [];
    CPU_SYSTEM = "cpu_system_share", "", None, [];
    CPU_IOWAIT = "cpu_iowait_share", "", None, [];
    CPU_STEAL = "cpu_steal_share", "", None, [];
    SERVER_CPU = "server_cpu_cores", "", None, [];
    SERVER_MEMORY = "server_memory_mib", "MiB", None, [];
    CONTEXT_SWITCHES = "context_switches_per_s", "1/s", None, [];
    CACHE_MIB = "cache_mib", "MiB", None, [ShowsWarming];
    ARC_MIB = "arc_mib", "MiB", None, [];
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

    // Those of a load that drifts.
    RECOVERY = "recovery_s", "s", Lower, [Row];
    RECOVERY_READS = "recovery_read_mib", "MiB", Lower, [Row];
    MODEL_RECOVERY = "model_recovery_s", "s", None, [NoCause, Row];
    MODEL_RECOVERY_READS = "model_recovery_read_mib", "MiB", None, [NoCause, Row];

    // A search's, a command's and a guest's.
    CAPACITY = "capacity_rps", "1/s", Higher, [Headline, Row, Chart(Throughput, "capacity (requests a second)")];
    CAPACITY_READS = "capacity_reads_per_request", "ratio", Lower, [];
    CAPACITY_READ_KIB = "capacity_read_kib_per_request", "KiB", Lower, [];
    CAPACITY_CPU = "capacity_cpu_share", "ratio", None, [NoCause];
    CAPACITY_CPU_TIME = "capacity_cpu_us_per_request", "µs", Lower, [];
    HIGHEST_RATE = "highest_rate_rps", "1/s", Higher, [Headline];
    WALL_TIME = "wall_s", "s", Lower, [];
    BOOT_TIME = "boot_s", "s", None, [NoCause];
    HOST_BLOCKS_IN = "host_blocks_in_per_s", "KiB/s", None, [NoCause];
    QEMU_CPU_WAIT = "qemu_cpu_wait_share", "", None, [NoCause];

    // Those of a guest whose clock counts instructions.
    REQUEST_INSTRUCTIONS = "instructions_per_request", "instructions", Lower, [Headline];
    REQUEST_KERNEL_INSTRUCTIONS = "kernel_instructions_per_request", "instructions", Lower, [NoCause];
    REQUEST_SERVER_INSTRUCTIONS = "server_instructions_per_request", "instructions", Lower, [NoCause];
    CONNECTION_INSTRUCTIONS = "instructions_per_connection", "instructions", Lower, [Headline];
    CONNECTION_KERNEL_INSTRUCTIONS = "kernel_instructions_per_connection", "instructions", Lower, [NoCause];
    CONNECTION_SERVER_INSTRUCTIONS = "server_instructions_per_connection", "instructions", Lower, [NoCause];
    COLD_REQUEST_INSTRUCTIONS = "instructions_per_cold_request", "instructions", Lower, [Headline];
    SMALL_REQUEST_INSTRUCTIONS = "instructions_per_small_request", "instructions", Lower, [NoCause];
    REFAULT_INSTRUCTIONS = "instructions_per_evicted_request", "instructions", Lower, [Headline];
    WRITE_INSTRUCTIONS = "instructions_per_written_mib", "instructions", Lower, [Headline];
    FULL_WRITE_INSTRUCTIONS = "instructions_per_written_mib_at_limit", "instructions", Lower, [Headline];
    INSTRUCTIONS = "instructions", "instructions", Lower, [Headline];

    // Those of a count of disk reads.
    REQUEST_READS = "disk_reads_per_request", "ratio", Lower, [Headline];
    REQUEST_READ_KIB = "disk_kib_per_request", "KiB", Lower, [Headline];
    WORKED_OUT_CAPACITY = "worked_out_capacity_rps", "1/s", Higher, [Headline, NoCause];
    COUNTED_REQUESTS = "counted_requests", "", None, [NoCause];
    COUNTED_READS = "counted_disk_reads", "", None, [NoCause];
    RECLAIM_STALLS = "reclaim_stalls_per_request", "ratio", Lower, [];
    CONNECTION_MEMORY = "memory_per_connection_kib", "KiB", Lower, [Headline];
    FILE_MEMORY = "memory_per_file_kib", "KiB", Lower, [Headline];

    // Those of the probe of mappings.
    LOOKUP_READ_KIB = "disk_kib_per_lookup", "KiB", Lower, [Headline];
    SCAN_READS = "disk_reads_per_scanned_mib", "ratio", Lower, [Headline];

    // Those of a count with writers.
    REQUEST_WRITES = "disk_writes_per_request", "ratio", Lower, [];
    REQUEST_WRITTEN_KIB = "disk_written_kib_per_request", "KiB", Lower, [Headline];
    WRITERS_READ_COST = "reads_over_no_writers", "ratio", Lower, [Headline];
    WRITE_AMPLIFICATION = "dirtied_bytes_per_byte_written", "ratio", Lower, [Headline];
    HIT_RATIO_LOST = "hit_ratio_lost", "ratio", Lower, [];
    DIRTY_PEAK = "dirty_peak_mib", "MiB", None, [];
    WRITER_STALLS = "writer_stalls_per_mib", "ratio", Lower, [];
    OOM_KILLS = "oom_kills", "", Lower, [];

    // Those of a trial over a distant network. Each has parts, and all times are the guest's own.
    FIRST_BYTE = "first_byte_ms", "ms", Lower, [NoCause];
    LAST_BYTE = "last_byte_ms", "ms", Lower, [Headline];
    RECEIVE_TIME = "receive_ms", "ms", Lower, [Headline];
    SEND_TIME = "send_ms", "ms", Lower, [Headline];
    RETRANSMISSIONS = "retransmissions", "segments", Lower, [];
    REPLY_KIB = "reply_kib", "KiB", None, [NoCause];
    VIRTUAL_TIME = "virtual_time_s", "s", None, [NoCause];

    // Those of a trial that went wrong.
    SERVED_FOR = "served_for_s", "s", None, [NoCause];
    INVALID_ATTEMPTS = "invalid_attempts", "", None, [NoCause];
}

impl Description {
    pub fn all() -> &'static [Self] {
        ALL
    }

    /// The description of a metric, or of the whole that it is a part of.
    pub fn of(metric: &str) -> Option<&'static Self> {
        let whole = metric.split_once('/').map_or(metric, |(whole, _)| whole);
        ALL.iter().find(|known| known.name == whole)
    }

    /// Whether tables and charts show another metric in its place. `is_known` tells which there are.
    pub fn gives_way(&self, is_known: impl Fn(&str) -> bool) -> bool {
        self.roles.iter().any(|role| matches!(role, GivesWayTo(other) if is_known(other)))
    }

    /// Whether it is a percentile that only tells the timeout, where this share of requests failed.
    pub fn is_at_timeout(&self, failed_share: f64) -> bool {
        self.roles.iter().any(|role| matches!(role, Percentile(tail) if failed_share > *tail))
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
        Description::of(metric).is_some_and(|known| known.roles.contains(&self))
    }
}

/// Whether the cache model replayed enough of what the disk was asked for to be set against it.
pub fn cache_model_holds(measurement: &Measurement) -> bool {
    measurement.get(&FAILED_SHARE).is_some_and(|failed| failed <= MOST_FAILED)
}

/// Whether so few replies were cut off that a [`Role::Cost`] is that of the replies that arrived.
pub fn costs_hold(measurement: &Measurement) -> bool {
    // Trials of format 1 do not tell timeouts from other failures.
    let cut_off = measurement.get(&TIMEOUT_SHARE).or(measurement.get(&FAILED_SHARE));
    cut_off.is_none_or(|share| share <= MOST_FAILED)
}

/// Whether these are all costs so near zero that a stray read would pass for a great change.
pub fn are_negligible<'a>(metric: &str, values: impl IntoIterator<Item = &'a f64>) -> bool {
    Cost.is_of(metric) && values.into_iter().all(|&value| value < NEGLIGIBLE_COST)
}

/// Whether a metric with this unit counts an emulated CPU's instructions.
pub fn counts_instructions(unit: &str) -> bool {
    unit == INSTRUCTIONS.unit
}

/// The name of the series that has a metric's value in each stretch of a count.
pub fn by_stretch(metric: &str) -> String {
    format!("stretches/{metric}")
}

pub fn is_latency(metric: &str) -> bool {
    Description::of(metric)
        .is_some_and(|known| known.roles.iter().any(|role| matches!(role, Percentile(_))))
}

/// A metric's full name, where `p99` stands for `latency_p99_us` as it does in a requirement.
pub fn full_name(metric: &str) -> String {
    let latency = format!("latency_{}_us", metric.to_lowercase().replace('.', ""));
    if Description::of(&latency).is_some() { latency } else { metric.to_owned() }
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
