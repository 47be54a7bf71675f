//! Which runs are still running. The store cannot say, since a killed run leaves no word.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::ErrorKind;
use std::path::PathBuf;

use trial::{Context, Result};

use super::{RunId, Store};

/// While it lives, its run cannot be forgotten. It is a lock on a file beside the store, which the
/// system lifts however the process ends.
#[derive(Debug)]
pub struct Claim {
    path: PathBuf,
    _locked: File,
}

impl Drop for Claim {
    fn drop(&mut self) {
        // One that is left behind is unlocked, and so claims nothing.
        let _ = std::fs::remove_file(&self.path);
    }
}

impl Store {
    pub fn claim(&self, run: RunId) -> Result<Claim> {
        let path = self.claim_path(run)?;
        let locked =
            options().create(true).open(&path).and_then(|file| file.lock_shared().map(|()| file));
        let _locked = locked.context(format!("cannot lock {}", path.display()))?;
        Ok(Claim { path, _locked })
    }

    pub(super) fn is_claimed(&self, run: RunId) -> Result<bool> {
        let path = self.claim_path(run)?;
        let file = match options().open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            file => file.context(format!("cannot open {}", path.display()))?,
        };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(true),
            locked => locked.context(format!("cannot lock {}", path.display()))?,
        }
        drop(Claim { path, _locked: file });
        Ok(false)
    }

    fn claim_path(&self, run: RunId) -> Result<PathBuf> {
        let mut path = self.path.canonicalize().context("cannot find the store")?.into_os_string();
        path.push(format!("-run-{run}.lock"));
        Ok(path.into())
    }
}

/// NFS locks a file only in the ways that it is open for.
fn options() -> OpenOptions {
    File::options().read(true).write(true).clone()
}
