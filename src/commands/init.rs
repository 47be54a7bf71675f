use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use trial::{Error, Result};

use super::Exit;
use crate::output::tell;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  coldserve init && coldserve run experiment.toml --dry-run")]
pub(crate) struct Arguments {
    /// It is never overwritten
    #[arg(default_value = "experiment.toml")]
    file: PathBuf,
}

pub(super) fn run(Arguments { file }: &Arguments) -> Result<Exit> {
    let mut new = fs_err::File::create_new(file).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            Error::input(format!("{} exists; name another file", file.display()))
        }
        _ => Error::input(error),
    })?;
    new.write_all(include_bytes!("init.toml"))?;
    tell(format_args!("Wrote {}. Edit it, and give it to `coldserve run`.", file.display()));
    Ok(Exit::Fine)
}
