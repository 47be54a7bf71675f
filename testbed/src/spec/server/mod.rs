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

    /// Its name, such as `event/read-write`. Others may differ from it in their settings.
    pub(crate) fn family(&self) -> String {
        let parameters = self.parameters();
        let parts: Vec<_> =
            ["arch", "send"].iter().filter_map(|&key| parameters.get(key).cloned()).collect();
        parts.join("/")
    }

    /// The program that takes the place of a preset's usual one.
    pub(crate) fn chosen_program(&self) -> Option<&str> {
        match self {
            Self::Outside(Outside::Preset { preset, program, .. }) => {
                program.as_deref().filter(|&name| name != preset.program())
            }
            _ => None,
        }
    }

    /// What a guest needs of the host's to run it.
    pub(crate) fn programs(&self) -> Vec<String> {
        match self {
            Self::Own(_) => Vec::new(),
            Self::Outside(outside) => outside.programs(),
        }
    }
}
