//! An agent's part in a FreeBSD guest. The controller's scripts have set that up.

use std::sync::OnceLock;

use trial::{Context, Result};

use super::sysctl;
use crate::spec::{GuestReady, GuestSetup};

const MOST_VNODES: &str = "kern.maxvnodes";

/// Does nothing, since coldserve is the first process only of Linux guests.
pub fn be_init(_agent: std::process::Command, _port: &str) {}

pub fn set_up(_: &GuestSetup) -> Result<(GuestReady, Ballast)> {
    Ok(Default::default())
}

pub fn allocate_files(_: &fileset::Recipe, file_system: crate::spec::FileSystem) -> Result<()> {
    Err(file_system.not_on("FreeBSD"))
}

/// The controller's scripts set a FreeBSD guest's tunables, and its agent sets none.
pub fn takes(_path: &str, _value: &str) -> bool {
    false
}

/// A kernel allows vnodes by its memory, of which ballast leaves the cache a fraction. Scenarios get
/// that fraction of the vnodes, as a machine without ballast would give them.
pub fn ready_scenario_disk(setup: &GuestSetup) -> Result<()> {
    static KERNELS_OWN: OnceLock<Option<u64>> = OnceLock::new();
    let own = *KERNELS_OWN.get_or_init(|| sysctl::number(MOST_VNODES));
    let is_users = setup.tunables.contains_key("/proc/sys/kern/maxvnodes");
    if let Some((own, cache)) = own.zip(setup.cache).filter(|_| !is_users) {
        let share = (own * cache.0 / super::memory_bytes()?).min(own);
        sysctl::set(MOST_VNODES, share).context(format_args!("cannot set {MOST_VNODES}"))?;
    }
    nix::unistd::sync();
    Ok(())
}

#[derive(Default)]
pub struct Ballast {}

impl Ballast {
    pub fn freeze(&mut self) -> Result<()> {
        Ok(())
    }

    pub fn remove(&mut self) -> Result<()> {
        Ok(())
    }
}
