//! The files that go along with a user's own server.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Preflight;

/// A relative path is in the server's home. An absolute one is made only in a sandbox or a guest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kit {
    pub tree: Tree,
    /// The folder that the configuration is in.
    pub base: Option<PathBuf>,
    /// A script's interpreters and the programs in `files`, which a Linux guest gets with their libraries.
    pub programs: BTreeSet<String>,
    /// The folders of a proxy's caches, which must start empty and be on the disk that is measured.
    pub caches: BTreeSet<PathBuf>,
    /// Given if the server has been tried on this machine.
    pub preflight: Option<Box<Preflight>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    pub folders: BTreeMap<PathBuf, Access>,
    pub files: BTreeMap<PathBuf, Carried>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Carried {
    #[serde(serialize_with = "encode", deserialize_with = "decode")]
    pub bytes: Vec<u8>,
    /// Whether it is a configuration or a script, in which placeholders are filled.
    pub is_template: bool,
    pub access: Access,
}

/// A copy keeps its original's, so that it is no easier to read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub mode: u32,
    /// The user and the group. Without them, it belongs to whoever makes it.
    pub owner: Option<(u32, u32)>,
}

impl Access {
    pub const fn with_mode(mode: u32) -> Self {
        Self { mode, owner: None }
    }

    /// Whoever makes a folder must be able to fill it and to remove it.
    pub fn of(original: &Metadata) -> Self {
        let mode = match original.is_dir() {
            true => original.mode() & 0o1777 | 0o700,
            false => original.mode() & 0o777 | 0o600,
        };
        Self { mode, owner: Some((original.uid(), original.gid())) }
    }
}

impl Carried {
    pub fn new(bytes: impl Into<Vec<u8>>, mode: u32) -> Self {
        Self { bytes: bytes.into(), is_template: false, access: Access::with_mode(mode) }
    }
}

impl Kit {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The lines of its configuration or script, without their comments.
    pub fn code(&self) -> String {
        let templates = self.tree.files.values().filter(|file| file.is_template);
        templates.map(|file| super::text::without_comments(&file.bytes) + "\n").collect()
    }
}

/// A list of numbers would be three times as long on a guest's serial port.
fn encode<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn decode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)
}
