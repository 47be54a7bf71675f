//! Programs that a trial runs on its target.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::counters::Readings;

pub(crate) const SHELL: &str = "/bin/sh";

/// A line for [`SHELL`], to be timed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ShellCommand {
    pub(crate) run: String,
    /// The programs that must be there, each with Debian's package.
    pub(crate) programs: BTreeMap<String, String>,
    pub(crate) timeout: Duration,
}

/// What became of a command.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ran {
    /// Completes "the command …".
    pub(crate) failure: Option<String>,
    pub(crate) output: String,
    pub(crate) wall: Duration,
    pub(crate) readings: Readings,
}

/// What a target must have for some trials. A guest takes it along from the host.
#[derive(Clone, Debug, Default)]
pub(crate) struct Equipment {
    pub(crate) programs: Vec<Program>,
    /// Other files, by their absolute paths.
    pub(crate) files: Vec<PathBuf>,
    /// A writable disk for commands, and one for scenarios.
    pub(crate) writable_disk: bool,
    pub(crate) scenario_disk: bool,
    /// Bytes that trials write to the file set's own disk.
    pub(crate) room_to_write: u64,
    pub(crate) kernel_tls: bool,
    /// Whether stock commands cannot stand in for an agent.
    pub(crate) agent: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub(crate) name: String,
    /// Debian's package that has it, if that is known.
    pub(crate) package: Option<String>,
}

impl Program {
    pub(crate) fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), package: None }
    }
}

impl Equipment {
    pub(crate) fn for_scenarios() -> Self {
        Self { agent: true, scenario_disk: true, ..Self::default() }
    }
}

impl FromIterator<Self> for Equipment {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        parts.into_iter().fold(Self::default(), |mut all, part| {
            all.programs.extend(part.programs);
            all.files.extend(part.files);
            all.writable_disk |= part.writable_disk;
            all.scenario_disk |= part.scenario_disk;
            all.room_to_write = all.room_to_write.max(part.room_to_write);
            all.kernel_tls |= part.kernel_tls;
            all.agent |= part.agent;
            all
        })
    }
}
