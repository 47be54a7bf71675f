use std::ffi::OsString;
use std::path::PathBuf;

use agent::AgentMode;
use trial::Result;

use super::Exit;

/// The fields of [`AgentMode`].
#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[arg(long)]
    limits: bool,
    #[arg(long)]
    delegated: bool,
    #[arg(long)]
    leased: bool,
    #[arg(long)]
    relay: Option<u32>,
    /// Runs the command that follows in the sandbox that this file describes, and serves no requests
    #[arg(long, requires = "command")]
    sandbox: Option<PathBuf>,
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    if let Some(sandbox) = &arguments.sandbox {
        return agent::run_in_sandbox(sandbox, &arguments.command).map(|()| Exit::Fine);
    }
    let mut mode = AgentMode::default();
    (mode.limits, mode.delegated, mode.leased, mode.relay) =
        (arguments.limits, arguments.delegated, arguments.leased, arguments.relay);
    agent::run_agent(mode, crate::stop_flag()?)?;
    Ok(Exit::Fine)
}
