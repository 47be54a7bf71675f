use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use trial::{Error, Result};

use super::{FileSet, PIECE_BYTES};
use crate::manifest;

/// A file that is not what the recipe says.
#[derive(Debug, PartialEq, Serialize)]
pub struct Damage {
    pub path: String,
    pub problem: String,
}

impl FileSet {
    /// Compares every byte of every file with the recipe.
    pub fn verify(&self, stop: &AtomicBool) -> Result<Vec<Damage>> {
        if !self.catalog.recipe().has_contents() {
            return Err(Error::input(
                "this set's files are never written, so there is nothing to verify",
            ));
        }
        let mut piece = vec![0; PIECE_BYTES];
        let mut damage = Vec::new();
        for (index, file) in self.catalog.files().iter().enumerate() {
            if stop.load(Ordering::Relaxed) {
                return Err(Error::interrupted());
            }
            if let Err(problem) = self.compare(index, &mut piece) {
                damage.push(Damage { path: file.path.clone(), problem: problem.to_string() });
            }
        }
        Ok(damage)
    }

    /// The files that need writing. Only those changed since the manifest was written are read.
    pub(super) fn changed_files(&self) -> Result<Vec<usize>> {
        // Unlike the modification time, the change time cannot be set back.
        let changed_at = |metadata: &std::fs::Metadata| (metadata.ctime(), metadata.ctime_nsec());
        let finished = changed_at(&fs_err::metadata(self.folder.join(manifest::NAME))?);
        let mut piece = vec![0; PIECE_BYTES];
        let files = self.catalog.files();
        let changed = (0..files.len()).filter(|&index| {
            let untouched = self.path(&files[index]).symlink_metadata().is_ok_and(|metadata| {
                metadata.len() == files[index].size && changed_at(&metadata) < finished
            });
            !untouched && self.compare(index, &mut piece).is_err()
        });
        Ok(changed.collect())
    }

    fn compare(&self, index: usize, piece: &mut [u8]) -> io::Result<()> {
        let file = &self.catalog.files()[index];
        let metadata = self.path(file).symlink_metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        if metadata.len() != file.size {
            return Err(io::Error::other(format!("{} bytes, not {}", metadata.len(), file.size)));
        }
        let mut reader = std::fs::File::open(self.path(file))?;
        for offset in (0..file.size).step_by(PIECE_BYTES) {
            let piece = &mut piece[..(file.size - offset).min(PIECE_BYTES as u64) as usize];
            reader.read_exact(piece)?;
            if !self.catalog.content(index).matches(offset, piece) {
                return Err(io::Error::other("wrong contents"));
            }
        }
        Ok(())
    }
}
