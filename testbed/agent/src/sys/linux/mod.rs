mod cgroup;
mod counters;
mod disk;
mod environment;
mod family;
mod gauges;
pub mod guest;
pub mod network;
mod noise;
mod process;
pub mod sandbox;
mod trace;
mod tracer;

use std::path::Path;

pub use cgroup::{Group, Hierarchy, delegated_agent_command};
pub use counters::CounterSources;
pub use disk::{hides_its_cache, require_direct_reads, sync_file_system, write_through};
pub use environment::{available_bytes, describe, kernel, machine, memory_bytes};
pub use gauges::Gauges;
pub use noise::{can_trace, noise};
pub(super) use process::{die_with_parent, refuse_huge_pages};
pub use process::{
    kill_first_for_memory, move_to, pin, run_after_all_others, run_before_all_others,
    running_program, scheduled_times, split_cpus,
};
pub use tracer::Tracer;

/// A file of /proc or /sys, if this kernel has it.
fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

/// The value in a file of `key value` lines.
fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.trim().parse().ok())
}

const PREFIX: &str = "coldserve-";

/// For a control group or trace instance of this process's.
fn own_name() -> String {
    name_of(std::process::id())
}

fn name_of(process: u32) -> String {
    format!("{PREFIX}{process}")
}

/// Removes what processes made under [`own_name`], if they were killed before they could.
fn remove_leftovers(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let owner =
            entry.file_name().to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse().ok());
        let is_alive =
            |id| procfs::process::Process::new(id).is_ok_and(|process| process.is_alive());
        if owner.is_some_and(|id: i32| id as u32 == std::process::id() || !is_alive(id)) {
            // The kernel refuses if it is still in use.
            let _ = std::fs::remove_dir(entry.path());
        }
    }
}
