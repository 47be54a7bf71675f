//! Sets whose files have a place on a disk, and no contents.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use trial::{Context, Result};

use super::FileSet;
use crate::manifest::Manifest;
use crate::{Catalog, Recipe};

const PAGE_BYTES: usize = 4096;
/// From this size on, bypassing the page cache is the faster way.
const LEAST_DIRECT_BYTES: u64 = 128 << 10;
const ZEROS_BYTES: usize = 16 << 20;

impl FileSet {
    /// The folder gets only the manifest, from which disk images are made.
    pub(super) fn describe(folder: &Path, catalog: Catalog) -> Result<Self> {
        fs_err::create_dir_all(folder)?;
        Manifest::write(folder, &catalog, true)?;
        Ok(Self { folder: folder.to_owned(), catalog, _lock: None })
    }

    /// Writes the files as zeros, for a disk that discards those. A file system answers reads of
    /// space that is only reserved without going to its disk, so reserving would not do.
    pub fn allocate(folder: &Path, recipe: &Recipe) -> Result<()> {
        let set = Self::describe(folder, Catalog::new(recipe)?)?;
        let buffer = vec![0; ZEROS_BYTES + PAGE_BYTES];
        let zeros = &buffer[buffer.as_ptr().align_offset(PAGE_BYTES)..][..ZEROS_BYTES];
        for (file, &size) in set.catalog.sizes().iter().enumerate() {
            let path = folder.join(set.catalog.path(file));
            set.make_folder(path.parent().unwrap_or(folder))?;
            write_zeros(&path, size, zeros)
                .context(format_args!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

fn write_zeros(path: &Path, size: u64, zeros: &[u8]) -> io::Result<()> {
    let file = std::fs::File::create_new(path)?;
    file.set_permissions(Permissions::from_mode(0o644))?;
    let mut whole_pages = 0;
    if size >= LEAST_DIRECT_BYTES {
        // This keeps the last page next to the others.
        nix::fcntl::posix_fallocate(&file, 0, size as i64)?;
        whole_pages = size - size % PAGE_BYTES as u64;
        let direct =
            std::fs::File::options().write(true).custom_flags(libc::O_DIRECT).open(path)?;
        for offset in (0..whole_pages).step_by(zeros.len()) {
            direct
                .write_all_at(&zeros[..zeros.len().min((whole_pages - offset) as usize)], offset)?;
        }
    }
    file.write_all_at(&zeros[..(size - whole_pages) as usize], whole_pages)
}
