//! A coldserve for FreeBSD, which is kept beside this one.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use trial::{Context, Error, Result};

const NAME: &str = "coldserve-freebsd";
const SCRIPT: &str = "scripts/build-for-freebsd";
/// Names an agent that is kept elsewhere.
const VARIABLE: &str = "COLDSERVE_FREEBSD_AGENT";

fn place() -> Result<PathBuf> {
    match std::env::var_os(VARIABLE) {
        Some(path) => Ok(std::path::absolute(path)?),
        None => Ok(agent::process::own_program()?.with_file_name(NAME)),
    }
}

pub(crate) fn find() -> Result<PathBuf> {
    let path = place()?;
    if path.is_file() {
        return Ok(path);
    }
    Err(Error::environment(format!(
        "there is no agent for FreeBSD at {}; run `coldserve freebsd-agent` once to build it, or set `agent = false`",
        path.display()
    )))
}

/// Builds the agent for FreeBSD from coldserve's `source`, and returns where it put it. The
/// compiler's messages go to standard error.
pub fn build_freebsd_agent(source: &Path) -> Result<PathBuf> {
    let (script, path) = (source.join(SCRIPT), place()?);
    if !script.is_file() {
        return Err(Error::input(format!(
            "{} does not hold coldserve's source; give a checkout of this version as --source",
            source.display()
        )));
    }
    // A place that cannot be written is found out now, and not after the build.
    let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).context(
        format_args!("cannot write {}; name another file in {VARIABLE}", path.display()),
    )?;
    let built = Command::new(&script).arg("--release").stderr(Stdio::inherit()).output();
    let built = built.context(format_args!("cannot start {}", script.display()))?;
    if !built.status.success() {
        return Err(Error::environment("the build failed; it needs rustup, and Python with venv"));
    }
    fs_err::copy(source.join(String::from_utf8_lossy(&built.stdout).trim()), draft.path())?;
    draft.persist(&path).context(format_args!("cannot write {}", path.display()))?;
    Ok(path)
}
