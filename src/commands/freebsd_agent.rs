use std::path::PathBuf;

use trial::Result;

use super::Exit;

#[derive(clap::Args)]
#[command(
    after_help = "It needs rustup and Python's venv, and takes a few minutes. The agent is put beside this \
program, or at COLDSERVE_FREEBSD_AGENT. Run it again after an upgrade.

Example:
  coldserve freebsd-agent"
)]
pub(crate) struct Arguments {
    /// A checkout of this version [default: the source that this program was built from]
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    // `cargo install` keeps the source that it fetched.
    let source = arguments.source.clone().unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let agent = machines::build_freebsd_agent(&source)?;
    crate::output::tell(format_args!("The agent for FreeBSD is {}", agent.display()));
    Ok(Exit::Fine)
}
