//! Kernels, images, QEMU and ssh: the ways to get agents onto a system in a known state.
//!
//! A [`Provider`] turns a `[[target]]` table into [`Target`]s. [`boot`] starts one, and gives a
//! [`Machine`] that any thread may own, and that stops when it is dropped.

mod artifacts;
mod guest;
mod instructions;
pub mod kernel;
mod machine;
mod platform;
mod ssh;
mod target;

pub use artifacts::Artifacts;
pub use guest::{Devices, Guest, NoKvm, run_if_guest_init, try_kvm, try_qemu, try_tap};
pub use machine::{Host, Machine};
pub use ssh::freebsd_agent::build_freebsd_agent;
pub use target::*;
