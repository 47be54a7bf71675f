use testbed::AgentMode;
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
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let mut mode = AgentMode::default();
    (mode.limits, mode.delegated, mode.leased) =
        (arguments.limits, arguments.delegated, arguments.leased);
    testbed::run_agent(mode, &crate::stop_flag()?)?;
    Ok(Exit::Fine)
}
