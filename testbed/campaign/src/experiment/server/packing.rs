//! Gathering the files of a user's own server into a kit.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use agent::spec::server::{Access, Carried, Kit};
use agent::spec::{Bases, Digest};
use trial::{Error, Result};

/// They reach a guest over its serial port, and stay in its memory.
const MOST_BYTES: u64 = 16 << 20;
const MOST_FILES: usize = 10_000;

pub(super) struct Packing {
    pub(super) kit: Kit,
    /// The folder that the server's home stands for.
    pub(super) base: PathBuf,
    /// Of the files as the user wrote them, wherever they lie.
    pub(super) digest: Digest,
    bytes: u64,
}

/// An absolute path without `.` and `..`. Links stay, since other files go by their names.
pub(super) fn tidy(path: &Path) -> Result<PathBuf> {
    let mut tidy = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        if part == Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    Ok(tidy)
}

/// The file itself, or all the files under the folder.
pub(super) fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    let entries = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let files =
        entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| !entry.file_type().is_file()));
    files.take(MOST_FILES + 1).map(|entry| Ok(entry.map_err(Error::input)?.into_path())).collect()
}

pub(super) fn is_compiled(path: &Path) -> bool {
    let mut magic = [0; 4];
    let mut read = || std::fs::File::open(path)?.read_exact(&mut magic);
    path.is_file() && read().is_ok() && magic == *b"\x7fELF"
}

impl Packing {
    pub(super) fn new(base: &Path) -> Result<Self> {
        Ok(Self { kit: Kit::default(), base: tidy(base)?, digest: Digest::default(), bytes: 0 })
    }

    pub(super) fn of_configuration(base: &Path) -> Result<Self> {
        let mut packing = Self::new(base)?;
        packing.kit.base = Some(packing.base.clone());
        // Workers are another user, and must reach what a configuration in a private folder keeps beside it.
        for folder in packing.base.ancestors().filter(|folder| folder.parent().is_some()) {
            let own = Access::of(&fs_err::metadata(folder)?);
            packing
                .kit
                .tree
                .folders
                .insert(folder.into(), Access { mode: own.mode | 0o111, ..own });
        }
        Ok(packing)
    }

    /// The place in the kit of what is at this tidy path.
    pub(super) fn place_of(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.base).unwrap_or(path).into()
    }

    pub(super) fn read(path: &Path) -> Result<Carried> {
        let bytes = input::read_bytes(path, MOST_BYTES)?;
        Ok(Carried { bytes, is_template: false, access: Access::of(&fs_err::metadata(path)?) })
    }

    pub(super) fn copy(&mut self, path: &Path, place: PathBuf) -> Result<()> {
        let file = Self::read(path)?;
        self.digest.add(&file.bytes);
        self.add(place, file)
    }

    pub(super) fn add(&mut self, place: PathBuf, file: Carried) -> Result<()> {
        let tree = &mut self.kit.tree;
        // A template stays one, however else it is named.
        if !file.is_template && tree.files.contains_key(&place) {
            return Ok(());
        }
        self.bytes += file.bytes.len() as u64;
        if self.bytes > MOST_BYTES || tree.files.len() >= MOST_FILES || place.to_str().is_none() {
            return Err(Error::input(format!(
                "{} cannot go along: a server may have 16 MiB in {MOST_FILES} files, named in UTF-8",
                place.display()
            )));
        }
        // A key may be kept secret by its folder alone.
        for folder in place.ancestors().skip(1).filter(|folder| folder.file_name().is_some()) {
            if let Ok(original) = self.base.join(folder).metadata() {
                tree.folders.entry(folder.into()).or_insert(Access::of(&original));
            }
        }
        tree.files.insert(place, file);
        Ok(())
    }

    /// Adds a table's `files`. An absolute path stays what it is, and a program there gets its libraries.
    pub(super) fn add_listed(&mut self, names: &[PathBuf], bases: &Bases) -> Result<()> {
        for name in names {
            let missing = || Error::input(format!("there is no {}; mend `files`", name.display()));
            let found = tidy(&bases.find(name).ok_or_else(missing)?)?;
            let place = match found.strip_prefix(&self.base) {
                _ if name.is_absolute() => found.clone(),
                Ok(beside) => beside.into(),
                Err(_) => {
                    name.components().filter(|part| matches!(part, Component::Normal(_))).collect()
                }
            };
            self.digest.add(name.as_os_str().as_encoded_bytes());
            if found.is_dir() {
                self.kit.tree.folders.insert(place.clone(), Access::of(&fs_err::metadata(&found)?));
            } else if name.is_absolute() && is_compiled(&found) {
                self.kit.programs.insert(found.display().to_string());
                continue;
            }
            for file in files_at(&found)? {
                let within = file.strip_prefix(&found).unwrap_or(&file);
                self.copy(&file, place.iter().chain(within).collect())?;
            }
        }
        Ok(())
    }
}
