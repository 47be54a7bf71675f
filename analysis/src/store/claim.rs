//! Which runs are still running, and which labels they are about to store. The store cannot say,
//! since a killed run leaves no word.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use trial::{Context, Error, Result};

use super::{RunId, Store};

/// A process that only asks about a claim holds its lock for far less than these tries take.
const TRIES: u32 = 10;
const PAUSE: Duration = Duration::from_millis(10);

/// While it lives, its run or label cannot be claimed again, nor its run forgotten. It is a lock on a
/// file beside the store, which the system lifts however the process ends.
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

impl Claim {
    /// `None` if it is claimed already.
    fn take(path: &Path) -> Result<Option<Self>> {
        let failure = format!("cannot lock {}", path.display());
        for _ in 0..TRIES {
            // NFS locks a file only in the ways that it is open for.
            let opened = File::options().read(true).append(true).create(true).open(path);
            let file = opened.context(&failure)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(PAUSE),
                locked => {
                    locked.context(&failure)?;
                    // The last holder may have removed the file since it was opened here.
                    let inode = file.metadata().context(&failure)?.ino();
                    if path.metadata().is_ok_and(|named| named.ino() == inode) {
                        return Ok(Some(Self { path: path.into(), _locked: file }));
                    }
                }
            }
        }
        Ok(None)
    }
}

impl Store {
    pub fn claim(&self, run: RunId) -> Result<Claim> {
        self.require_writable()?;
        Claim::take(&self.claim_path(&format!("run-{run}"))?)?.ok_or_else(|| {
            Error::input(format!(
                "another coldserve is working on run {run} of {}; wait for it, or stop it",
                self.path.display()
            ))
        })
    }

    /// Whether a live process, which may be this one, has claimed the run.
    pub fn is_claimed(&self, run: RunId) -> Result<bool> {
        let path = self.claim_path(&format!("run-{run}"))?;
        Ok(path.exists() && Claim::take(&path)?.is_none())
    }

    /// Holds a label that has no trial yet. `None` if another coldserve does.
    pub fn claim_label(&self, name: &str) -> Result<Option<Claim>> {
        self.require_writable()?;
        Claim::take(&self.claim_path(&format!("label-{:.16}", blake3::hash(name.as_bytes())))?)
    }

    fn claim_path(&self, what: &str) -> Result<PathBuf> {
        let mut path = self.path.canonicalize().context("cannot find the store")?.into_os_string();
        path.push(format!("-{what}.lock"));
        Ok(path.into())
    }
}
