//! The server of a web trial: one of coldserve's own, or any other program.

mod configured;
mod kit;
mod launch;
mod outside;
mod preflight;
mod presets;
pub mod text;

use serde::{Deserialize, Serialize};
use server_variants::{Tls, Variant};
use trial::Facts;

pub use kit::{Access, Carried, Kit, Tree};
pub use launch::{Launch, Provisions, Surroundings};
pub use outside::Outside;
pub use preflight::{Observed, PathUse, Preflight, Site, Unserved};
pub use presets::Preset;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Server {
    Own(Variant),
    Outside(Outside),
}

impl Server {
    pub fn parameters(&self) -> Facts {
        match self {
            Self::Own(variant) => variant.parameters(),
            Self::Outside(outside) => outside.parameters(),
        }
    }

    /// Its name, such as `event/read-write` or `nginx/tls=kernel`. Others may differ from it in their settings.
    pub fn family(&self) -> String {
        let parameters = self.parameters();
        let parts = ["arch", "send"].iter().filter_map(|&key| parameters.get(key).cloned());
        Vec::from_iter(parts.chain(parameters.get("tls").map(|tls| format!("tls={tls}")))).join("/")
    }

    pub fn tls(&self) -> Tls {
        match self {
            Self::Own(settings) | Self::Outside(Outside::Preset { settings, .. }) => settings.tls,
            Self::Outside(Outside::Configured { tls, .. } | Outside::Command { tls, .. }) => *tls,
        }
    }

    /// Whether the user's own text for it has this placeholder. `None` if it has no such text.
    pub fn mentions(&self, placeholder: &str) -> Option<bool> {
        match self {
            Self::Own(_) => None,
            Self::Outside(outside) => outside.mentions(placeholder),
        }
    }

    /// `None` unless it is a user's own configuration or command.
    pub fn kit(&self) -> Option<&Kit> {
        match self {
            Self::Own(_) => None,
            Self::Outside(outside) => outside.kit(),
        }
    }

    pub fn preflight(&self) -> Option<&Preflight> {
        self.kit()?.preflight.as_deref()
    }

    /// Whether it listens where its configuration says, which it may do only on a private network.
    pub fn has_own_ports(&self) -> bool {
        self.mentions(launch::PORT) == Some(false)
    }

    /// Whether it writes to the file set's disk.
    pub fn writes(&self) -> bool {
        self.mentions(launch::SCRATCH) == Some(true)
            || self.kit().is_some_and(|kit| !kit.caches.is_empty())
    }

    /// Whether it shows the certificate that the testbed makes, and not one of the user's.
    pub fn shows_our_certificate(&self) -> bool {
        !self.tls().is_off() && self.mentions(launch::CERTIFICATE) != Some(false)
    }

    /// Whether it may turn out to be unable to run on a target, in a way that can be checked.
    pub fn is_worth_checking(&self) -> bool {
        self.tls() == Tls::Kernel || self.is_configured() && self.preflight().is_none()
    }

    /// Whether it runs a configuration of the user's.
    pub fn is_configured(&self) -> bool {
        matches!(self, Self::Outside(Outside::Configured { .. }))
    }

    /// The program that takes the place of a preset's usual one.
    pub fn chosen_program(&self) -> Option<&str> {
        match self {
            Self::Outside(
                Outside::Preset { preset, program, .. }
                | Outside::Configured { preset, program, .. },
            ) => program.as_deref().filter(|&name| name != preset.program()),
            _ => None,
        }
    }

    /// What a guest needs of the host's to run it.
    pub fn programs(&self) -> Vec<String> {
        match self {
            Self::Own(_) => Vec::new(),
            Self::Outside(outside) => outside.programs(),
        }
    }
}
