use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Limits;

/// Where a server runs, as its agent sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) folder: PathBuf,
    pub(crate) address: IpAddr,
    /// The port to listen on, or 0 for any that is free.
    pub(crate) port: u16,
    /// The CPUs that it may use; empty for all.
    pub(crate) cpus: Vec<usize>,
    pub(crate) limits: Limits,
    pub(crate) isolation: Isolation,
}

/// What keeps a user's own server from changing the machine that it runs on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Isolation {
    /// Nothing does, as the user has allowed.
    None,
    /// The machine is a guest that is thrown away after the trial.
    Guest,
    /// A sandbox on the machine's own network, where the server listens for real.
    Sandbox,
    /// A sandbox in the network namespace of this process, which is the generator.
    SandboxBeside(u32),
}
