//! What a user's server was seen to need when it was tried in an empty sandbox, before any trial.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Tree;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Preflight {
    /// What it used of this machine's files, other than those of its kit and of the system.
    pub tree: Tree,
    /// Programs, libraries and the like. They hold no secret, so they may go into a cached initramfs.
    pub system_files: BTreeSet<PathBuf>,
    pub logs: BTreeSet<PathBuf>,
    pub site: Site,
}

/// How the server is asked for the file set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// Where it listens, unless that is on `{port}`.
    pub listener: Option<SocketAddr>,
    pub is_tls: bool,
    /// The Host of requests that have none of their own.
    pub host: Option<String>,
    /// Each path at which it looks for files, with the part of the set that belongs there.
    pub roots: BTreeMap<PathBuf, PathBuf>,
}

/// How a server used a path. Each of the first three gives way to a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PathUse {
    Folder,
    /// It only asked whether the file is there.
    Seen,
    /// It read the file to answer a request.
    ReadLater,
    ReadAtStart,
    Log,
    /// It made the file or folder itself.
    Made,
}

/// An agent's account of a preflight.
#[derive(Debug, Serialize, Deserialize)]
pub struct Observed {
    /// What the server logged or was denied, which may explain a failure.
    pub clues: String,
    pub paths: BTreeMap<PathBuf, PathUse>,
    pub hosts_file: String,
    pub site: Site,
    pub unserved: Vec<Unserved>,
}

/// The files beneath one folder that the server did not send from the set.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unserved {
    /// Such as `/api/…`. The rest of a path may be a token.
    pub prefix: String,
    /// What became of a request for the first of them.
    pub outcome: String,
    /// Their places among the URLs that were tried.
    pub urls: Vec<usize>,
}
