//! A scenario's memory control groups, which last for one run.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use trial::{Context, Error, Result};

use crate::scenario::pattern::Cgroup;

/// The groups hang from the root itself, since a parent without protection would cancel theirs.
pub(super) struct Cgroups<'a> {
    root: &'a Path,
    folders: Vec<PathBuf>,
}

impl<'a> Cgroups<'a> {
    pub(super) fn create(root: &'a Path, groups: &[Cgroup], cache: u64) -> Result<Self> {
        let mut made = Self { root, folders: Vec::new() };
        for Cgroup { path, limits } in groups {
            let folder = root.join(format!("scenario-{path}"));
            std::fs::write(folder.with_file_name("cgroup.subtree_control"), "+memory")
                .context("it needs control groups of version 2, and CONFIG_MEMCG")?;
            fs_err::create_dir(&folder)?;
            made.folders.push(folder.clone());
            for (name, limit) in limits {
                fs_err::write(
                    folder.join(format!("memory.{name}")),
                    limit.bytes(cache).to_string(),
                )?;
            }
        }
        Ok(made)
    }

    pub(super) fn enter(&self, group: usize) -> Result<()> {
        Ok(join(&self.folders[group])?)
    }

    pub(super) fn reclaim(&self, bytes: u64) -> Result<()> {
        let file = self.root.join("memory.reclaim");
        if !file.exists() {
            return Err(Error::environment("this kernel has no memory.reclaim"));
        }
        match fs_err::write(file, bytes.to_string()) {
            // That is how the kernel says that it found less to reclaim.
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            result => Ok(result?),
        }
    }
}

fn join(folder: &Path) -> std::io::Result<()> {
    fs_err::write(folder.join("cgroup.procs"), "0")
}

impl Drop for Cgroups<'_> {
    fn drop(&mut self) {
        // A group that stays makes the next run fail, with its name.
        let _ = join(self.root);
        for folder in self.folders.iter().rev() {
            let _ = std::fs::remove_dir(folder);
        }
    }
}
