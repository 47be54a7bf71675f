//! Programs that a trial runs on its target.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::counters::Readings;

pub const SHELL: &str = "/bin/sh";

/// A line for [`SHELL`], to be timed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShellCommand {
    pub run: String,
    /// The programs that must be there, each with Debian's package.
    pub programs: BTreeMap<String, String>,
    pub timeout: Duration,
}

/// What became of a command.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ran {
    /// Completes "the command …".
    pub failure: Option<String>,
    pub output: String,
    pub wall: Duration,
    pub readings: Readings,
}

/// What a target must have for some trials. A guest takes it along from the host.
#[derive(Clone, Debug, Default)]
pub struct Equipment {
    pub programs: Vec<Program>,
    /// Other files, by their absolute paths.
    pub files: Vec<PathBuf>,
    /// A writable disk for commands, and one for scenarios.
    pub writable_disk: bool,
    pub scenario_disk: bool,
    /// Whether a guest gets such a disk for each other file system too, as far as it can.
    pub other_file_systems: bool,
    /// Bytes that trials write to the file set's own disk.
    pub room_to_write: u64,
    pub kernel_tls: bool,
    /// Whether packets cross a simulated link, so that a guest's clock may skip its waits.
    pub link: bool,
    /// Whether stock commands cannot stand in for an agent.
    pub agent: bool,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub name: String,
    /// Debian's package that has it, if that is known.
    pub package: Option<String>,
}

impl Program {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), package: None }
    }
}

impl Equipment {
    pub fn for_scenarios() -> Self {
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
            all.other_file_systems |= part.other_file_systems;
            all.link |= part.link;
            all.kernel_tls |= part.kernel_tls;
            all.agent |= part.agent;
            all
        })
    }
}
