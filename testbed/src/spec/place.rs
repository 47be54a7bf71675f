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
}
