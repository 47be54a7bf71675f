use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// What goes along with a user's own server, to any target.
///
/// A relative path is in the server's home. An absolute one is made only in a guest: any other
/// system is left as it is found, and must have it already.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Kit {
    pub(crate) files: BTreeMap<PathBuf, Carried>,
    pub(crate) folders: BTreeSet<PathBuf>,
    /// Interpreters and modules, which a Linux guest gets with their libraries.
    pub(crate) programs: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Carried {
    /// Text in which placeholders are filled.
    Template(String),
    Bytes(#[serde(serialize_with = "encode", deserialize_with = "decode")] Vec<u8>),
}

impl Kit {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn templates(&self) -> impl Iterator<Item = &String> {
        self.files.values().filter_map(|file| match file {
            Carried::Template(text) => Some(text),
            Carried::Bytes(_) => None,
        })
    }
}

/// A list of numbers would be three times as long on a guest's serial port.
fn encode<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn decode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)
}
