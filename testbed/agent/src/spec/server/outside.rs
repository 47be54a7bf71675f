use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use server_variants::{Tls, Variant};
use trial::{Error, Facts, Result};

use super::launch::{CERTIFICATE, PORT, is_plain};
use super::{Kit, Launch, Preset, Surroundings};
use crate::spec::sandbox;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outside {
    /// Only the variant's settings count, not its architecture.
    Preset {
        preset: Preset,
        program: Option<String>,
        settings: Variant,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        http2: bool,
    },
    /// Here and in a command, `tls` tells how the user has made it listen.
    Configured {
        preset: Preset,
        program: Option<String>,
        /// The configuration's name in the kit.
        name: String,
        tls: Tls,
        /// Which of its own ports takes the load, if the user has said.
        port: Option<u16>,
        digest: String,
        #[serde(default, skip_serializing_if = "Kit::is_empty")]
        kit: Kit,
    },
    Command {
        name: String,
        words: Vec<String>,
        #[serde(default, skip_serializing_if = "Tls::is_off")]
        tls: Tls,
        /// Of its `files`, or of the script that it is, if it has either.
        digest: Option<String>,
        #[serde(default, skip_serializing_if = "Kit::is_empty")]
        kit: Kit,
    },
}

impl Outside {
    /// Where a command's script is, in its home.
    pub const SCRIPT: &str = ".coldserve/script";

    /// Refuses a user's own text that lacks a placeholder, or has one in vain.
    pub fn checked(self) -> Result<Self> {
        match &self {
            Self::Command { .. } if self.mentions(PORT) == Some(false) => {
                Err(Error::input(format!(
                    "the command must listen on {PORT}, and may use {{address}} and {{folder}}"
                )))
            }
            Self::Configured { tls: Tls::Off, .. } if self.mentions(CERTIFICATE) == Some(true) => {
                Err(Error::input(format!(
                    "the configuration uses {CERTIFICATE}; add tls = \"user\" or \"kernel\""
                )))
            }
            Self::Configured { port: Some(_), .. } if self.mentions(PORT) == Some(true) => {
                Err(Error::input(format!("the configuration listens on {PORT}; leave out `port`")))
            }
            _ => Ok(self),
        }
    }

    pub fn kit(&self) -> Option<&Kit> {
        match self {
            Self::Preset { .. } => None,
            Self::Configured { kit, .. } | Self::Command { kit, .. } => Some(kit),
        }
    }

    /// Its home in a sandbox or a guest: its configuration's own folder, unless placeholders could not name that.
    pub fn private_home(&self) -> PathBuf {
        let is_fit = |base: &PathBuf| {
            base.to_str().is_some_and(is_plain) || self.mentions(PORT) == Some(false)
        };
        self.kit().and_then(|kit| kit.base.clone()).filter(is_fit).unwrap_or(sandbox::HOME.into())
    }

    pub fn mentions(&self, placeholder: &str) -> Option<bool> {
        let (words, kit): (&[String], _) = match self {
            Self::Preset { .. } => return None,
            Self::Configured { kit, .. } => (&[], kit),
            Self::Command { words, kit, .. } => (words, kit),
        };
        let has_it =
            |text: &str| text.match_indices(placeholder).any(|(at, _)| !text[..at].ends_with('$'));
        Some(words.iter().map(String::as_str).chain([kit.code().as_str()]).any(has_it))
    }

    pub(super) fn parameters(&self) -> Facts {
        let (arch, own, tls) = match self {
            Self::Preset { preset, settings, .. } => return preset.parameters(settings),
            Self::Configured { preset, name, tls, port, digest, .. } => {
                let own = vec![
                    ("config", Some(format!("{name}#{digest:.6}"))),
                    ("port", port.map(|port| port.to_string())),
                ];
                (preset.to_string(), own, tls)
            }
            Self::Command { name, words, tls, digest, .. } => (
                name.clone(),
                vec![("command", Some(words.join(" "))), ("files", digest.clone())],
                tls,
            ),
        };
        let all = own
            .into_iter()
            .chain([("arch", Some(arch)), ("tls", (!tls.is_off()).then(|| tls.to_string()))]);
        all.filter_map(|(key, value)| Some((key.into(), value?))).collect()
    }

    pub(super) fn programs(&self) -> Vec<String> {
        let (program, others): (Option<&str>, Vec<String>) = match self {
            Self::Preset { preset, program, .. } => {
                (program.as_deref().or(Some(preset.program())), preset.modules())
            }
            Self::Configured { preset, program, kit, .. } => (
                program.as_deref().or(Some(preset.program())),
                kit.programs.iter().cloned().collect(),
            ),
            Self::Command { words, kit, .. } => {
                ((!has_script(kit)).then_some(&words[0]), kit.programs.iter().cloned().collect())
            }
        };
        program.map(String::from).into_iter().chain(others).collect()
    }

    /// Debian's name for the package that has the program, if that is known.
    pub fn package(&self) -> Option<&'static str> {
        match self {
            Self::Preset { preset, .. } | Self::Configured { preset, .. } => Some(preset.package()),
            Self::Command { .. } => None,
        }
    }

    pub fn launch(&self, surroundings: &Surroundings) -> Result<Launch> {
        let launch = Launch::with_files(surroundings, self.kit().unwrap_or(&Kit::default()))?;
        Ok(match self {
            Self::Preset { preset, program, settings, http2 } => {
                let program = program.as_deref().unwrap_or(preset.program());
                preset.launch(program, settings, *http2, surroundings, launch)
            }
            Self::Configured { preset, program, name, kit, .. } => {
                let program = program.as_deref().unwrap_or(preset.program());
                let is_self_contained = self.mentions(PORT) == Some(true);
                preset.run_configuration(
                    (program, name),
                    (kit, is_self_contained),
                    surroundings,
                    launch,
                )
            }
            Self::Command { words, digest, kit, .. } => Launch {
                words: words.iter().map(|word| surroundings.fill_word(word)).collect(),
                spare_program: has_script(kit)
                    .then(|| format!("{}/{}", surroundings.home, Self::SCRIPT)),
                runs_at_home: digest.is_some(),
                ..launch
            },
        })
    }
}

fn has_script(kit: &Kit) -> bool {
    kit.tree.files.contains_key(std::path::Path::new(Outside::SCRIPT))
}
