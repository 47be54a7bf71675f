//! What a user's own server sees of the file system.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// coldserve's own folder in a sandbox, and what it holds.
pub const OWN: &str = "/coldserve-server";
pub const HOME: &str = "/coldserve-server/home";
pub const FILES: &str = "/coldserve-server/files";
pub const SCRATCH: &str = "/coldserve-server/scratch";
/// The value of `{port}` on a private network. Configurations are unlikely to use it themselves.
pub const PORT: u16 = 61_080;
pub const REMEDY: &str =
    "use a `vm` target, or let the server change this machine with `sandbox = false`";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sandbox {
    /// The folder that becomes the root. It takes all writes.
    pub root: PathBuf,
    /// A folder for overlays' own files, on the same file system.
    pub work: PathBuf,
    /// Whether the machine's own files show through, where the root has none.
    pub sees_host: bool,
    /// Whether it gets a network with nothing in it, in place of its parent's.
    pub has_own_network: bool,
    pub mounts: Vec<Mount>,
    /// The folder in which the server starts.
    pub start: PathBuf,
}

/// A file or folder of the machine's, at another path in the sandbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mount {
    pub from: PathBuf,
    pub to: PathBuf,
    pub writes: Writes,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Writes {
    Refused,
    /// They go to a layer that is thrown away. Reads then pay for an overlay.
    Private,
    Allowed,
}

/// A system call that is about to use a path.
pub struct Lookup {
    /// Absolute in the sandbox, but it may have `..` in it.
    pub path: PathBuf,
    pub intent: Intent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Intent {
    Look,
    Read,
    Run,
    Append,
    Make,
}
