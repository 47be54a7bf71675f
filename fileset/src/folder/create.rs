use std::fs::Permissions;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use trial::units::rounded_size;
use trial::{Context, Error, Result};

use super::{FileSet, PIECE_BYTES, lock};
use crate::manifest::{self, Manifest};
use crate::{Catalog, Recipe, sys};

/// What [`FileSet::create`] had to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Creation {
    Created,
    Repaired,
    Reused,
}

impl FileSet {
    /// Makes `folder` hold the set, writing only what is not there yet.
    ///
    /// The folder must be new, empty or an earlier file set. No other process can create a set
    /// in it until the result is dropped.
    pub fn create(folder: &Path, recipe: &Recipe, stop: &AtomicBool) -> Result<(Self, Creation)> {
        let catalog = Catalog::new(recipe)?;
        if !recipe.has_contents() {
            return Self::describe(folder, catalog).map(|set| (set, Creation::Created));
        } else if !folder.exists() {
            require_space(folder, catalog.footprint_bytes())?;
            fs_err::create_dir_all(folder)?;
            fs_err::set_permissions(folder, Permissions::from_mode(0o755))?;
        } else if !folder.is_dir() {
            return Err(foreign(folder));
        }
        let set = Self { folder: folder.to_owned(), catalog, _lock: Some(lock(folder)?) };

        let earlier = Manifest::read(folder)?;
        if earlier.as_ref().is_some_and(|earlier| earlier.complete && earlier.recipe == *recipe) {
            let changed = set.changed_files()?;
            if changed.is_empty() {
                return Ok((set, Creation::Reused));
            }
            let sizes = changed.iter().map(|&index| set.catalog.files()[index].footprint_bytes());
            require_space(folder, sizes.sum())?;
            set.write(changed, stop)?;
            return Ok((set, Creation::Repaired));
        }
        match earlier {
            Some(earlier) => set.clear(&Catalog::new(&earlier.recipe)?)?,
            None if is_empty(folder)? => require_space(folder, set.catalog.footprint_bytes())?,
            None => return Err(foreign(folder)),
        }
        set.write(0..set.catalog.files().len(), stop)?;
        Ok((set, Creation::Created))
    }

    /// Removes an earlier set's files, once it is clear that this set will fit in their place.
    fn clear(&self, earlier: &Catalog) -> Result<()> {
        let present = earlier.files().iter().filter(|file| self.path(file).exists());
        let freed: u64 = present.map(|file| file.footprint_bytes()).sum();
        require_space(&self.folder, self.catalog.footprint_bytes().saturating_sub(freed))?;
        Manifest::write(&self.folder, earlier, false)?;
        for file in earlier.files() {
            let path = self.path(file);
            self.vacate(&path)?;
            // Fails, as it should, while the directory holds anything else.
            path.parent().map(std::fs::remove_dir);
        }
        Ok(())
    }

    /// Removes one of the set's files without following a link to something outside the set.
    fn vacate(&self, path: &Path) -> Result<()> {
        let mut directories = path.ancestors().skip(1).take_while(|&parent| parent != self.folder);
        if let Some(link) = directories.find(|directory| directory.is_symlink()) {
            return Err(Error::input(format!(
                "{} is a symbolic link that coldserve did not make; remove it",
                link.display()
            )));
        }
        match fs_err::remove_file(path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// A server's workers are another user, so the set is for all to read, whatever the umask.
    pub(super) fn make_folder(&self, folder: &Path) -> Result<()> {
        if !folder.is_dir() {
            folder.parent().map(|parent| self.make_folder(parent)).transpose()?;
            fs_err::create_dir(folder)?;
            fs_err::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
        Ok(())
    }

    fn write(&self, files: impl IntoIterator<Item = usize>, stop: &AtomicBool) -> Result<()> {
        Manifest::write(&self.folder, &self.catalog, false)?;
        let mut piece = vec![0; PIECE_BYTES];
        for index in files {
            let file = &self.catalog.files()[index];
            let path = self.path(file);
            self.vacate(&path)?;
            self.make_folder(path.parent().unwrap_or(&self.folder))?;
            let mut writer = fs_err::File::create_new(&path)?;
            writer.set_permissions(Permissions::from_mode(0o644))?;
            for offset in (0..file.size).step_by(PIECE_BYTES) {
                if stop.load(Ordering::Relaxed) {
                    return Err(Error::interrupted());
                }
                let piece = &mut piece[..(file.size - offset).min(PIECE_BYTES as u64) as usize];
                self.catalog.content(index).fill(offset, piece);
                writer.write_all(piece)?;
            }
        }
        sys::sync_file_system(fs_err::File::open(&self.folder)?.file())
            .context("cannot flush the file set to the disk")?;
        Manifest::write(&self.folder, &self.catalog, true)
    }
}

fn is_empty(folder: &Path) -> Result<bool> {
    let is_draft = |entry: fs_err::DirEntry| entry.file_name() == manifest::DRAFT_NAME;
    Ok(fs_err::read_dir(folder)?.all(|entry| entry.is_ok_and(is_draft)))
}

fn foreign(folder: &Path) -> Error {
    Error::input(format!(
        "{} exists and is not a file set, so it is left alone; name a new or empty folder",
        folder.display()
    ))
}

/// Fails unless `folder`, which need not exist yet, has room for `needed` bytes of a file set.
pub fn require_space(folder: &Path, needed: u64) -> Result<()> {
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    let stats = nix::sys::statvfs::statvfs(existing)
        .context(format_args!("cannot read the free space in {}", existing.display()))?;
    let free = u128::from(stats.blocks_available()) * u128::from(stats.fragment_size());
    if u128::from(needed) > free {
        return Err(Error::environment(format!(
            "the files need {} and {} has {} free; make room, or choose a smaller size",
            rounded_size(needed),
            existing.display(),
            rounded_size(free as u64)
        )));
    }
    Ok(())
}
