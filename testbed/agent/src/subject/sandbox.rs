//! Both ends of the command line that starts a sandbox.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use trial::{Context, Error, Result};

use crate::spec::sandbox::Sandbox;
use crate::sys;

/// A command whose further arguments run in the sandbox. The description goes by a file, since a
/// log's files may need thousands of mounts.
pub(crate) fn command(sandbox: &Sandbox) -> Result<Command> {
    let description = sandbox.work.join("sandbox.json");
    fs_err::write(
        &description,
        serde_json::to_vec(sandbox).context("cannot describe the sandbox")?,
    )?;
    let mut command = crate::process::agent_command()?;
    command.arg("--sandbox").arg(description).arg("--");
    Ok(command)
}

/// Runs `argv` in the sandbox that the file describes, and ends this process as that ends.
pub fn run_in_sandbox(description: &Path, argv: &[OsString]) -> Result<()> {
    let sandbox = serde_json::from_slice(&fs_err::read(description)?)
        .context("cannot read the sandbox's description")?;
    let (program, arguments) =
        argv.split_first().ok_or_else(|| Error::input("there is no command"))?;
    let mut server = Command::new(program);
    server.args(arguments);
    sys::sandbox::run(&sandbox, server)
}
