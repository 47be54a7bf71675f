use trial::Result;

use super::Exit;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// systemd made this process's control group for it to divide
    #[arg(long)]
    delegated: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    testbed::run_agent(arguments.delegated, &crate::stop_flag()?)?;
    Ok(Exit::Fine)
}
