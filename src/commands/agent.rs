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
    #[arg(long)]
    relay: Option<u32>,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let mut mode = AgentMode::default();
    (mode.limits, mode.delegated, mode.leased, mode.relay) =
        (arguments.limits, arguments.delegated, arguments.leased, arguments.relay);
    testbed::run_agent(mode, &crate::stop_flag()?)?;
    Ok(Exit::Fine)
}
