use serde::{Deserialize, Serialize};

/// A way in which a target is less than its experiment asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shortfall {
    Emulated,
    GeneratorInside,
    NoMemoryLimit,
    NoDiskThrottle,
}
