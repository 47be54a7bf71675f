//! Machines that are reached by ssh, with an agent or without.

pub(crate) mod agentless;
pub(crate) mod freebsd_agent;
mod link;
mod login;
mod reboot;
mod survey;

use std::time::Duration;

pub(crate) use link::{ANY_HOST_KEY, Link, quote};
pub(crate) use login::Login;
pub(crate) use reboot::{await_boot, switch};
pub(crate) use survey::Survey;

/// Making a file set may take as long as a very slow disk would.
pub(crate) fn time_to_write(bytes: u64) -> Duration {
    const SLOWEST_DISK_BYTES_PER_S: u64 = 1 << 20;
    Duration::from_secs(bytes / SLOWEST_DISK_BYTES_PER_S)
}
