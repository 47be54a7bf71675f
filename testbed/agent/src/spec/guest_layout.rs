//! The names that a guest and its host agree on.

use std::net::Ipv4Addr;

/// The name under which the kernel starts coldserve, as a link to [`PROGRAM`].
pub const INIT: &str = "/coldserve-init";
pub const PROGRAM: &str = "/bin/coldserve";
/// Loaded in the order of their names.
pub const MODULES: &str = "/modules";
pub const FILES: &str = "/files";

/// Marks the console where the trial begins.
pub const READY: &str = "coldserve: the guest is ready";
/// Begins a line on the console that says why the guest cannot go on.
pub const COMPLAINT: &str = "the guest cannot start: ";

pub const TAP: &str = "tap0";
/// From the range that RFC 5737 keeps out of every real network.
pub const GUEST_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
/// Where a guest's sshd answers, on the loopback of its network namespace.
pub const PRIVATE_SSH_PORT: u16 = 2222;
/// A writable disk that is thrown away, for commands.
pub const SCRATCH: &str = "/scratch";
/// Another such disk, with the guest's own file system, for scenarios.
pub const SCENARIO_DISK: &str = "/scenarios";

/// Where the like of that disk is, with another file system.
pub fn other_scenario_disk(file_system: impl std::fmt::Display) -> String {
    format!("{SCENARIO_DISK}-{file_system}")
}

pub const CGROUP_ROOT: &str = "/sys/fs/cgroup";
