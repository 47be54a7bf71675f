//! Plain descriptions that the layers share. Nothing here acts on a machine.

mod bases;
mod checkup;
mod command;
pub mod counters;
mod digest;
mod fill;
pub mod freebsd_counters;
#[cfg(any(test, target_os = "freebsd"))]
pub mod freebsd_disks;
mod guest;
pub mod guest_layout;
mod limits;
mod network;
mod place;
pub mod sandbox;
pub mod server;
pub mod shorthand;

pub use bases::Bases;
pub use checkup::Checkup;
pub use command::{Equipment, Program, Ran, SHELL, ShellCommand};
pub use digest::Digest;
pub use fill::{Fill, Writes};
pub use guest::{FileSystem, GuestReady, GuestSetup, Tunables};
pub use limits::{Disk, Limits, OOMD_REMEDY, OWN_MEMORY_SHARE};
pub use network::{Bulk, Crossed, Crossing, Network, Traffic};
pub use place::{Isolation, Place};
