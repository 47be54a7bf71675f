//! A file set on a disk.

mod allocate;
mod check;
mod create;

use std::fs::TryLockError;
use std::path::{Path, PathBuf};

use trial::{Context, Error, Result};

pub use check::Damage;
pub use create::{Creation, require_space};

use crate::manifest::{self, Manifest};
use crate::{Catalog, File};

/// Files are written and checked in pieces of this size.
const PIECE_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct FileSet {
    folder: PathBuf,
    catalog: Catalog,
    _lock: Option<std::fs::File>,
}

impl FileSet {
    /// Opens a set whose creation finished. [`FileSet::verify`] checks that it is still intact.
    pub fn open(folder: &Path) -> Result<Self> {
        let name = folder.display();
        match Manifest::read(folder)? {
            Some(Manifest { complete: true, recipe, .. }) => {
                Ok(Self { folder: folder.to_owned(), catalog: Catalog::new(&recipe)?, _lock: None })
            }
            Some(_) => Err(Error::input(format!(
                "the file set in {name} is incomplete: its creation was interrupted; \
                 run `coldserve fileset create` on it again"
            ))),
            None => Err(Error::input(format!(
                "{name} is not a file set: it has no {}; make one with `coldserve fileset create`",
                manifest::NAME
            ))),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(crate) fn path(&self, file: &File) -> PathBuf {
        self.folder.join(&file.path)
    }
}

fn lock(folder: &Path) -> Result<std::fs::File> {
    let directory = fs_err::File::open(folder)?.into_file();
    match directory.try_lock() {
        Ok(()) => Ok(directory),
        Err(TryLockError::WouldBlock) => Err(Error::environment(format!(
            "another coldserve is using the file set in {}; wait for it to finish",
            folder.display()
        ))),
        Err(error) => Err(error).context(format_args!("cannot lock {}", folder.display())),
    }
}
