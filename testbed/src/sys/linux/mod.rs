mod cgroup;
mod counters;
mod disk;
mod environment;
pub(crate) mod guest;
pub(crate) mod network;
mod process;

use std::path::Path;

pub(crate) use cgroup::{Group, Hierarchy, delegated_agent_command};
pub(crate) use counters::CounterSources;
pub(crate) use disk::{require_direct_reads, sync_file_system};
pub(crate) use environment::{describe, kernel, machine, memory_bytes};
pub(crate) use process::{
    confine, kill_first_for_memory, pass_on, pin, running_program, split_cpus,
};

pub(crate) fn page_bytes() -> f64 {
    procfs::page_size() as f64
}

/// A file of /proc or /sys, if this kernel has it.
fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

/// The value in a file of `key value` lines.
fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.trim().parse().ok())
}
