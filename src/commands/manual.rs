use std::path::PathBuf;

use clap::CommandFactory;
use trial::{Context, Result};

use super::Exit;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  coldserve manual ~/.local/share/man/man1 && man coldserve-load"
)]
pub(crate) struct Arguments {
    /// It gets coldserve.1, and a page for each command
    dir: PathBuf,
}

pub(super) fn run(Arguments { dir }: &Arguments) -> Result<Exit> {
    fs_err::create_dir_all(dir)?;
    clap_mangen::generate_to(crate::Arguments::command(), dir)
        .context(format_args!("cannot write the pages in {}", dir.display()))?;
    Ok(Exit::Fine)
}
