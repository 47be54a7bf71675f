//! An agent's part in a FreeBSD guest. The controller's scripts have set that up.

use trial::Result;

use crate::spec::{GuestReady, GuestSetup};

/// Does nothing, since coldserve is the first process only of Linux guests.
pub(crate) fn be_init(_agent: std::process::Command, _port: &str) {}

pub(crate) fn set_up(_: &GuestSetup) -> Result<(GuestReady, Ballast)> {
    Ok(Default::default())
}

pub(crate) fn ready_scenario_disk(_: &GuestSetup) -> Result<()> {
    nix::unistd::sync();
    Ok(())
}

#[derive(Default)]
pub(crate) struct Ballast {}

impl Ballast {
    pub(crate) fn freeze(&mut self) -> Result<()> {
        Ok(())
    }

    pub(crate) fn remove(&mut self) -> Result<()> {
        Ok(())
    }
}
