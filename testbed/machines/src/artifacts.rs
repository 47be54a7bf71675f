//! Things that are slow to make, kept in the work folder under the digest of what they come from.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use agent::Stop;
use trial::Result;

#[derive(Clone)]
pub struct Artifacts {
    pub root: PathBuf,
    pub stop: Stop,
    /// Builds of kernels add to this, so that another thread can show their progress.
    pub files_compiled: Arc<AtomicUsize>,
}

impl Artifacts {
    pub fn new(root: PathBuf, stop: Stop) -> Self {
        Self { root, stop, files_compiled: Arc::default() }
    }

    /// The folder `kind/key`, which `fill` makes if it is not there. A folder that was only
    /// partly filled is never returned.
    pub fn folder(
        &self,
        kind: &str,
        key: &str,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let parent = self.root.join(kind);
        let (folder, draft) = (parent.join(key), parent.join("partial"));
        if folder.exists() {
            return Ok(folder);
        }
        let _lock = self.lock(&parent)?;
        if !folder.exists() {
            if draft.exists() {
                fs_err::remove_dir_all(&draft)?;
            }
            fs_err::create_dir(&draft)?;
            fill(&draft).inspect_err(|_| drop(std::fs::remove_dir_all(&draft)))?;
            agent::sys::sync_file_system(&draft)?;
            fs_err::rename(&draft, &folder)?;
        }
        Ok(folder)
    }

    /// Makes `folder` if need be, and keeps other processes out of it until the result is dropped.
    pub fn lock(&self, folder: &Path) -> Result<std::fs::File> {
        fs_err::create_dir_all(folder)?;
        let file = fs_err::File::open(folder)?.into_file();
        agent::wait::await_release(folder, self.stop, || {}, || file.try_lock()).map(|()| file)
    }
}
