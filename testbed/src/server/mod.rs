//! The server of a web trial: one of coldserve's own, or any other program.

mod outside;
mod presets;

use serde::{Deserialize, Serialize};
use server_variants::Variant;
use trial::Facts;

pub(crate) use outside::{Launch, Outside};
pub(crate) use presets::Preset;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Server {
    Own(Variant),
    Outside(Outside),
}

impl Server {
    pub(crate) fn parameters(&self) -> Facts {
        match self {
            Self::Own(variant) => variant.parameters(),
            Self::Outside(outside) => outside.parameters(),
        }
    }

    /// Such as `event/read-write`. Others may differ from it in their settings.
    pub(crate) fn family(&self) -> String {
        let parameters = self.parameters();
        let parts: Vec<_> =
            ["arch", "send"].iter().filter_map(|&key| parameters.get(key).cloned()).collect();
        parts.join("/")
    }

    /// What a guest needs of the host's to run it.
    pub(crate) fn programs(&self) -> Vec<String> {
        match self {
            Self::Own(_) => Vec::new(),
            Self::Outside(outside) => outside.programs(),
        }
    }
}
