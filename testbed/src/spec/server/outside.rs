use serde::{Deserialize, Serialize};
use server_variants::{Tls, Variant};
use trial::{Error, Facts, Result};

use super::launch::{CERTIFICATE, PORT};
use super::{Kit, Launch, Preset, Site};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Outside {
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
    pub(crate) const SCRIPT: &str = ".coldserve/script";

    /// Refuses a user's own text that lacks a placeholder, or has one in vain.
    pub(crate) fn checked(self) -> Result<Self> {
        let (what, tls) = match &self {
            Self::Preset { .. } => return Ok(self),
            Self::Configured { tls, .. } => ("configuration", tls),
            Self::Command { tls, .. } => ("command", tls),
        };
        if self.mentions(PORT) == Some(false) {
            return Err(Error::input(format!(
                "the {what} must listen on {PORT}, and may use {{address}} and {{folder}}"
            )));
        } else if tls.is_off()
            && matches!(self, Self::Configured { .. })
            && self.mentions(CERTIFICATE) == Some(true)
        {
            return Err(Error::input(format!(
                "the {what} uses {CERTIFICATE}; add tls = \"user\" or \"kernel\""
            )));
        }
        Ok(self)
    }

    pub(super) fn mentions(&self, placeholder: &str) -> Option<bool> {
        let (words, kit): (&[String], _) = match self {
            Self::Preset { .. } => return None,
            Self::Configured { kit, .. } => (&[], kit),
            Self::Command { words, kit, .. } => (words, kit),
        };
        let lines = kit.templates().flat_map(|text| text.lines());
        let code = lines
            .filter(|line| !line.trim_start().starts_with('#'))
            .filter_map(|line| line.split(" #").next());
        let has_it =
            |text: &str| text.match_indices(placeholder).any(|(at, _)| !text[..at].ends_with('$'));
        Some(words.iter().map(String::as_str).chain(code).any(has_it))
    }

    pub(super) fn parameters(&self) -> Facts {
        let (arch, own, tls) = match self {
            Self::Preset { preset, settings, .. } => return preset.parameters(settings),
            Self::Configured { preset, name, tls, digest, .. } => {
                (preset.to_string(), vec![("config", Some(format!("{name}#{digest:.6}")))], tls)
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

    /// Whether any files of the user's go along with it.
    pub(crate) fn has_files(&self) -> bool {
        matches!(self, Self::Configured { kit, .. } | Self::Command { kit, .. } if !kit.files.is_empty())
    }

    /// Debian's name for the package that has the program, if that is known.
    pub(crate) fn package(&self) -> Option<&'static str> {
        match self {
            Self::Preset { preset, .. } | Self::Configured { preset, .. } => Some(preset.package()),
            Self::Command { .. } => None,
        }
    }

    pub(crate) fn launch(&self, site: &Site) -> Result<Launch> {
        Ok(match self {
            Self::Preset { preset, program, settings, http2 } => {
                let program = program.as_deref().unwrap_or(preset.program());
                preset.launch(
                    program,
                    settings,
                    *http2,
                    site,
                    Launch::furnished(site, &Kit::default())?,
                )
            }
            Self::Configured { preset, program, name, kit, .. } => {
                let program = program.as_deref().unwrap_or(preset.program());
                preset.run_configuration(program, name, site, Launch::furnished(site, kit)?)
            }
            Self::Command { words, digest, kit, .. } => Launch {
                words: words.iter().map(|word| site.fill_word(word)).collect(),
                spare_program: has_script(kit).then(|| format!("{}/{}", site.home, Self::SCRIPT)),
                runs_at_home: digest.is_some(),
                ..Launch::furnished(site, kit)?
            },
        })
    }
}

fn has_script(kit: &Kit) -> bool {
    kit.files.contains_key(std::path::Path::new(Outside::SCRIPT))
}
