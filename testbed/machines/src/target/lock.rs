//! How coldserves share one machine, whoever starts them and from wherever.
//!
//! Commands that time something take turns. One that only counts waits for no one, but shows that it
//! is there, so that timed trials can keep out of its way.

use std::fs::File;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use agent::Stop;
use agent::wait::await_release;
use trial::{Context, Result};

/// Its locks hold until it is dropped or the process ends, however it does.
pub(super) struct Lock {
    /// Only a command that times has a turn.
    turn: Option<File>,
    /// Each command that only counts holds a shared lock on this.
    counting: File,
    counting_path: PathBuf,
}

fn path() -> PathBuf {
    // A service may have a /tmp of its own.
    let is_open_to_all = |folder: &&str| {
        Path::new(folder).metadata().is_ok_and(|folder| folder.permissions().mode() & 0o002 != 0)
    };
    let folder = Some("/run/lock").filter(is_open_to_all).unwrap_or("/tmp");
    std::env::var_os("COLDSERVE_LOCK")
        .map_or_else(|| Path::new(folder).join("coldserve.lock"), Into::into)
}

fn open(path: &Path) -> Result<File> {
    if let Ok(new) = File::create_new(path) {
        new.set_permissions(PermissionsExt::from_mode(0o644))?;
    }
    // Locking needs no right to write, so the file may be another user's.
    let file =
        File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    file.context(format_args!("cannot open {}; set COLDSERVE_LOCK to another path", path.display()))
}

impl Lock {
    pub(super) fn take(is_timed: bool, on_wait: impl FnOnce(), stop: Stop) -> Result<Self> {
        let path = path();
        let mut counting_path = path.clone();
        counting_path.as_mut_os_string().push(".counting");
        let (turn, counting) = (is_timed.then(|| open(&path)).transpose()?, open(&counting_path)?);
        match &turn {
            Some(turn) => await_release(&path, stop, on_wait, || turn.try_lock())?,
            None => await_release(&counting_path, stop, || {}, || counting.try_lock_shared())?,
        }
        Ok(Self { turn, counting, counting_path })
    }

    /// A command that only counts has no use for quiet, and is never kept waiting.
    fn try_quiet(&self) -> Result<(), std::fs::TryLockError> {
        if self.turn.is_some() {
            self.counting.try_lock()?;
            self.counting.unlock().map_err(std::fs::TryLockError::Error)?;
        }
        Ok(())
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.try_quiet().is_ok()
    }

    pub(super) fn await_quiet(&self, on_wait: impl FnOnce(), stop: Stop) -> Result<()> {
        await_release(&self.counting_path, stop, on_wait, || self.try_quiet())
    }
}
