use std::path::PathBuf;

use trial::{Error, Result};

use crate::agent::SHELL;
use crate::experiment::{Hooks, TargetSettings};
use crate::server::Server;
use crate::{Experiment, tool};

/// What a guest takes along from the host. Everything keeps its path.
#[derive(Default)]
pub(super) struct Cargo {
    /// They come with their libraries.
    pub(super) programs: Vec<PathBuf>,
    pub(super) files: Vec<PathBuf>,
    pub(super) has_commands: bool,
}

impl Cargo {
    pub(super) fn new(settings: &TargetSettings, experiment: &Experiment) -> Result<Self> {
        let (servers, commands) = (&experiment.settings.servers, &experiment.settings.commands);
        let locate = |name: String| {
            // A server's modules are not executable.
            let module =
                Some(PathBuf::from(&name)).filter(|path| path.is_absolute() && path.is_file());
            module.or_else(|| tool::locate(&name)).ok_or_else(|| {
                Error::environment(format!(
                    "the program {name} is not installed here, so it cannot go into the guest"
                ))
            })
        };
        let names = settings
            .programs
            .iter()
            .flatten()
            .cloned()
            .chain(servers.iter().flat_map(Server::programs));
        let mut programs = names.map(locate).collect::<Result<Vec<_>>>()?;
        for command in commands {
            programs.extend(command.locate_programs()?);
        }
        let has_commands = !commands.is_empty();
        programs
            .extend((has_commands || settings.hooks() != Hooks::default()).then(|| SHELL.into()));
        let files: Vec<PathBuf> =
            commands.iter().flat_map(|command| command.files.clone()).collect();
        match files.iter().find(|file| !file.is_absolute() || !file.is_file()) {
            Some(file) => Err(Error::input(format!(
                "{} is not a file's absolute path, so it cannot go into the guest",
                file.display()
            ))),
            None => Ok(Self { programs, files, has_commands }),
        }
    }
}
