//! Plain descriptions that the layers share. Nothing here acts on a machine.

mod bases;
mod checkup;
mod command;
pub(crate) mod counters;
mod digest;
mod fill;
pub(crate) mod freebsd_counters;
#[cfg(any(test, target_os = "freebsd"))]
pub(crate) mod freebsd_disks;
mod guest;
pub(crate) mod guest_layout;
mod limits;
mod place;
pub(crate) mod sandbox;
pub(crate) mod server;
pub(crate) mod shorthand;

pub(crate) use bases::Bases;
pub use checkup::Checkup;
pub(crate) use command::{Equipment, Program, Ran, SHELL, ShellCommand};
pub(crate) use digest::Digest;
pub(crate) use fill::Fill;
pub(crate) use guest::{FileSystem, GuestReady, GuestSetup, Tunables};
pub(crate) use limits::{Disk, Limits, OOMD_REMEDY, OWN_MEMORY_SHARE};
pub(crate) use place::{Isolation, Place};
