use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use server_variants::Variant;
use trial::{Error, Facts, Result};

use super::Preset;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Outside {
    /// Only the variant's settings count, not its architecture.
    Preset {
        preset: Preset,
        program: Option<String>,
        settings: Variant,
    },
    Command {
        name: String,
        words: Vec<String>,
    },
}

/// How to start a server in the foreground, in a folder of its own that has a link `files`.
#[derive(Debug)]
pub(crate) struct Launch {
    pub(crate) words: Vec<String>,
    /// The text of a file that the words refer to.
    pub(crate) configuration: String,
    /// Prints the program's version.
    pub(crate) version: Option<Vec<String>>,
}

impl Launch {
    pub(crate) const CONFIGURATION: &str = "server.conf";
    pub(crate) const FILES: &str = "files";
}

impl Outside {
    pub(crate) fn command(line: &str, name: Option<String>) -> Result<Self> {
        let words = shlex::split(line).filter(|words| !words.is_empty());
        let words = words.ok_or_else(|| {
            Error::input("the command is empty, or has a quote that is never closed")
        })?;
        if !line.contains("{port}") {
            return Err(Error::input(
                "the command must listen on {port}, and may use {address} and {folder}",
            ));
        }
        let name = name.unwrap_or(words[0].rsplit('/').next().unwrap_or_default().to_owned());
        Ok(Self::Command { name, words })
    }

    pub(super) fn parameters(&self) -> Facts {
        match self {
            Self::Preset { preset, settings, .. } => preset.parameters(settings),
            Self::Command { name, words } => {
                [("arch".into(), name.clone()), ("command".into(), words.join(" "))].into()
            }
        }
    }

    pub(super) fn programs(&self) -> Vec<String> {
        match self {
            Self::Preset { preset, program, .. } => {
                let program = program.as_deref().unwrap_or(preset.program());
                [program].iter().chain(preset.modules()).map(ToString::to_string).collect()
            }
            Self::Command { words, .. } => words[..1].to_vec(),
        }
    }

    /// Debian's name for the package that has the program, if that is known.
    pub(crate) fn package(&self) -> Option<&'static str> {
        match self {
            Self::Preset { preset, .. } => Some(preset.package()),
            Self::Command { .. } => None,
        }
    }

    /// `roots_group` is given if it will be started by root.
    pub(crate) fn launch(
        &self,
        folder: &str,
        address: SocketAddr,
        roots_group: Option<&str>,
    ) -> Launch {
        match self {
            Self::Preset { preset, program, settings } => preset.launch(
                program.as_deref().unwrap_or(preset.program()),
                settings,
                address,
                roots_group,
            ),
            Self::Command { words, .. } => {
                let (host, port) = (address.ip().to_string(), address.port().to_string());
                // The folder goes in last, so that nothing in its name is taken for a placeholder.
                let fill = |word: &String| {
                    word.replace("{address}", &host)
                        .replace("{port}", &port)
                        .replace("{folder}", folder)
                };
                Launch {
                    words: words.iter().map(fill).collect(),
                    configuration: String::new(),
                    version: None,
                }
            }
        }
    }
}
