use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Limits;

/// Where a server runs, as its agent sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    pub folder: PathBuf,
    pub address: IpAddr,
    /// The port to listen on, or 0 for any that is free.
    pub port: u16,
    /// The CPUs that it may use; empty for all.
    pub cpus: Vec<usize>,
    pub limits: Limits,
    pub isolation: Isolation,
}

/// What keeps a user's own server from changing the machine that it runs on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Isolation {
    /// Nothing does, as the user has allowed.
    None,
    /// The machine is a guest that is thrown away after the trial.
    Guest,
    /// A sandbox on the machine's own network, where the server listens for real.
    Sandbox,
    /// A sandbox in the network namespace of this process, which is the generator.
    SandboxBeside(u32),
}
