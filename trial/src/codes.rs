//! The codes of warnings and findings. Scripts match on them, so none ever changes.

// The load generator's.
pub const CLIENT_LIMIT: &str = "client-limit";
pub const CLOSED_LOOP: &str = "closed-loop";
pub const CONTENT_ENCODING: &str = "content-encoding";
pub const FEW_SAMPLES: &str = "few-samples";
pub const GENERATOR_BUSY: &str = "generator-busy";
pub const GENERATOR_LAG: &str = "generator-lag";
pub const HELD_FOR_HANDSHAKES: &str = "held-for-handshakes";
pub const HOST_BUSY: &str = "host-busy";
pub const LAG_IN_LATENCY: &str = "lag-in-latency";
pub const MOSTLY_REDIRECTS: &str = "mostly-redirects";
pub const NO_GOODPUT: &str = "no-goodput";
pub const REQUIREMENT_MISSED: &str = "requirement-missed";
pub const REQUIREMENT_UNPROVEN: &str = "requirement-unproven";
pub const SIZE_BIAS: &str = "size-bias";
pub const THREADS_CAPPED: &str = "threads-capped";
pub const TOO_MUCH_FOR_HTTPERF: &str = "too-much-for-httperf";
pub const UNACCOUNTED_REQUESTS: &str = "unaccounted-requests";

// A trial's.
pub const CACHE_TAKEN: &str = "cache-taken";
pub const DOES_NOT_FIT: &str = "does-not-fit";
pub const EMULATED_CPU_BOUND: &str = "emulated-cpu-bound";
pub const FILES_TOO_LARGE: &str = "files-too-large";
pub const FILL_BEHIND: &str = "fill-behind";
pub const GUEST_BUSY: &str = "guest-busy";
pub const NOT_ASSESSED: &str = "not-assessed";
pub const NOTHING_ASSESSED: &str = "nothing-assessed";
pub const NOT_RECOVERED: &str = "not-recovered";
pub const NOT_SETTLED: &str = "not-settled";
pub const NO_DISK_TRACE: &str = "no-disk-trace";
pub const NO_MEMORY_PRESSURE: &str = "no-memory-pressure";
pub const NO_SHORT_SENDS: &str = "no-short-sends";
pub const NO_TRACEFS: &str = "no-tracefs";
pub const OTHER_DISK_READS: &str = "other-disk-reads";
pub const PARTIAL_REPLAY: &str = "partial-replay";
pub const PARTLY_ASSESSED: &str = "partly-assessed";
pub const REPEATED: &str = "repeated";
pub const SEARCH_CUT_SHORT: &str = "search-cut-short";
pub const SHORT_LOG: &str = "short-log";
pub const TOO_LITTLE_MEMORY: &str = "too-little-memory";
pub const TRACE_LOST: &str = "trace-lost";
pub const WORSE_THAN_LRU: &str = "worse-than-lru";
pub const WRITEBACK_NOT_THROTTLED: &str = "writeback-not-throttled";

/// The faults that the cache probe tests for itself, without a scenario.
pub const CACHE_PROBE_FINDINGS: [&str; 3] =
    ["small-file-eviction", "readahead-lost", "accesses-not-recorded"];

// A target's.
pub const CLIENT_LOST: &str = "client-lost";
pub const KERNEL_WARNING: &str = "kernel-warning";
pub const NOT_A_KERNEL: &str = "not-a-kernel";
pub const NOT_KNOWN_COLD: &str = "not-known-cold";
pub const OUT_OF_MEMORY: &str = "out-of-memory";
pub const SHARED_CPU: &str = "shared-cpu";
pub const UNKNOWN_BOOT_ARGUMENT: &str = "unknown-boot-argument";

// A verdict's, and an import's.
pub const COPY_ROUTINE: &str = "copy-routine";
pub const DIFFERENT_DEVICES: &str = "different-devices";
pub const EMULATED: &str = "emulated";
pub const FAILED_REQUESTS: &str = "failed-requests";
pub const FAILED_TRIALS: &str = "failed-trials";
pub const INVALID_TRIALS: &str = "invalid-trials";
pub const LONGER_TAIL: &str = "longer-tail";
pub const MISSING_BENCHMARK: &str = "missing-benchmark";
pub const MISSING_TRIALS: &str = "missing-trials";
pub const MISSING_VALUES: &str = "missing-values";
pub const NOT_INTERLEAVED: &str = "not-interleaved";
pub const OTHER_MEANING: &str = "other-meaning";
pub const SIMILAR_NAMES: &str = "similar-names";
pub const UNFINISHED_RUN: &str = "unfinished-run";
