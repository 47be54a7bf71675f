//! What a user's own server sees of the file system.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// coldserve's own folder in a sandbox, and what it holds.
pub(crate) const OWN: &str = "/coldserve-server";
pub(crate) const HOME: &str = "/coldserve-server/home";
pub(crate) const FILES: &str = "/coldserve-server/files";
pub(crate) const SCRATCH: &str = "/coldserve-server/scratch";
/// The value of `{port}` on a private network. Configurations are unlikely to use it themselves.
pub(crate) const PORT: u16 = 61_080;
pub(crate) const REMEDY: &str =
    "use a `vm` target, or let the server change this machine with `sandbox = false`";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sandbox {
    /// The folder that becomes the root. It takes all writes.
    pub(crate) root: PathBuf,
    /// A folder for overlays' own files, on the same file system.
    pub(crate) work: PathBuf,
    /// Whether the machine's own files show through, where the root has none.
    pub(crate) sees_host: bool,
    /// Whether it gets a network with nothing in it, in place of its parent's.
    pub(crate) has_own_network: bool,
    pub(crate) mounts: Vec<Mount>,
    /// The folder in which the server starts.
    pub(crate) start: PathBuf,
}

/// A file or folder of the machine's, at another path in the sandbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mount {
    pub(crate) from: PathBuf,
    pub(crate) to: PathBuf,
    pub(crate) writes: Writes,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Writes {
    Refused,
    /// They go to a layer that is thrown away. Reads then pay for an overlay.
    Private,
    Allowed,
}

/// A system call that is about to use a path.
pub(crate) struct Lookup {
    /// Absolute in the sandbox, but it may have `..` in it.
    pub(crate) path: PathBuf,
    pub(crate) intent: Intent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Intent {
    Look,
    Read,
    Run,
    Append,
    Make,
}
