//! Guests: their kernels, QEMU, the initramfs and init.

mod abilities;
mod artifacts;
mod bootable;
pub(crate) mod console;
mod cpu_wait;
pub(crate) mod disk_image;
pub(crate) mod freebsd;
mod image;
mod initramfs;
pub(crate) mod kernel;
mod kvm;
mod monitor;
mod payload;
mod platform;
pub(crate) mod qemu;

use std::path::Path;
use std::sync::atomic::AtomicBool;

use trial::{Error, ErrorKind, Result};

pub(crate) use abilities::{Abilities, try_kvm, try_qemu, try_tap};
pub(crate) use artifacts::Artifacts;
pub(crate) use bootable::{Bootable, Hardware};
pub(crate) use cpu_wait::CpuWait;
pub(crate) use image::Image;
pub(crate) use kvm::NoKvm;
pub(crate) use monitor::Monitor;
pub(crate) use payload::Payload;
use platform::PLATFORM;

use crate::agent::requests::MakeTap;
use crate::agent::{self, Agent, Call};
use crate::spec::guest_layout::{INIT, PROGRAM};
use crate::sys;

/// Returns at once unless a guest's kernel started this process.
///
/// Call it before parsing arguments: the kernel hands its first process all that it doesn't know.
pub fn run_if_guest_init() {
    if std::process::id() == 1 && std::env::args_os().next().is_some_and(|name| name == INIT) {
        sys::guest::be_init(agent::command(Path::new(PROGRAM)), PLATFORM.agent_port);
    }
}

/// Starts an agent in a network namespace of its own, which holds a tap device and ends with it.
pub(crate) fn start_tap_owner(stop: &AtomicBool) -> Result<Agent<'_>> {
    sys::require_linux("tap devices")?;
    let started =
        agent::start_isolated(stop).and_then(|agent| agent.call(MakeTap {}).map(|()| agent));
    let explain = |error: Error| match sys::network::ban_on_user_namespaces() {
        Some(ban) => Error::environment(format!("{error}; {ban}")),
        None => error,
    };
    started.map_err(|error| error.if_of(ErrorKind::Environment, explain))
}
