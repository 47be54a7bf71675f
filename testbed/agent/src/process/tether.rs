//! Cleaning up after `kill -9`, which no destructor and no parent-death signal can do for a
//! folder or for grandchildren.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use trial::{Context, Result};

use super::Process;
use crate::spec::{SHELL, guest_layout};

/// A shell that waits on a pipe from this process, and acts if that closes before it is dropped.
pub struct Tether(Option<Child>);

impl Tether {
    /// Kills the process's group.
    pub fn of_group(process: &Process) -> Result<Self> {
        Self::new(r#"kill -s KILL -- "-$1""#, process.id().to_string().as_ref())
    }

    /// Removes the folder. It tries twice, since what wrote there may take a moment to die.
    pub fn of_folder(folder: &Path) -> Result<Self> {
        Self::new(r#"rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#, folder.as_ref())
    }

    fn new(action: &str, subject: &OsStr) -> Result<Self> {
        // A guest has no shell unless one was asked for, and ends with its agent.
        if Path::new(guest_layout::INIT).exists() {
            return Ok(Self(None));
        }
        let mut command = Command::new(SHELL);
        command
            .args(["-c", &format!("read -r line; {action}"), SHELL])
            .arg(subject)
            .process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(Some(command.spawn().context(format_args!("cannot start {SHELL}"))?)))
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        if let Some(shell) = &mut self.0 {
            // Either fails only if it has already ended.
            let _ = shell.kill().and_then(|()| shell.wait());
        }
    }
}

/// A temporary folder that goes however this process ends.
pub struct Scratch {
    folder: TempDir,
    _tether: Tether,
}

impl Scratch {
    pub fn new(prefix: &str, parent: &Path) -> Result<Self> {
        let folder = TempDir::with_prefix_in(prefix, parent)?;
        Ok(Self { _tether: Tether::of_folder(folder.path())?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}
