use clap::CommandFactory;
use clap_complete::{Generator, Shell};
use trial::{Context, Result};

use super::Exit;
use crate::output::Stdout;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  coldserve completions bash > ~/.local/share/bash-completion/completions/coldserve
  coldserve completions fish > ~/.config/fish/completions/coldserve.fish")]
pub(crate) struct Arguments {
    shell: Shell,
}

pub(super) fn run(Arguments { shell }: &Arguments) -> Result<Exit> {
    let mut command = crate::Arguments::command().bin_name("coldserve");
    command.build();
    shell.try_generate(&command, &mut Stdout).context("cannot write the completions")?;
    Ok(Exit::Fine)
}
