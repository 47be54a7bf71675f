//! A scenario's own files: making them, opening them on demand, and emptying the cache of them.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use fileset::Residency;
use trial::units::rounded_size;
use trial::{Context, Error, Result};

use super::Stage;
use crate::scenario::amount::CACHE_GRAIN;
use crate::scenario::limits::{LEAST_CACHE_BYTES, MOST_CACHE_BYTES};
use crate::scenario::pattern::{Advice, Pattern};
use crate::sys::{self, Mapping};

const PIECE: [u8; 64 << 10] = [1; _];
/// Files grow by this much between waits for the disk, so that dirty pages never fill a small cache.
const GROWTH_BYTES: u64 = 2 << 20;
/// Pages that are being read, or that a socket still holds, outlast the first attempt.
const EVICTION_ATTEMPTS: u32 = 5;

/// A file that is opened and mapped when a step first needs that, and removed when it is dropped.
pub(super) struct OwnFile {
    pub(super) path: PathBuf,
    pub(super) size: u64,
    descriptor: Option<File>,
    mapping: Option<Mapping>,
}

impl OwnFile {
    fn create(path: PathBuf) -> io::Result<Self> {
        let file = fs_err::File::options().read(true).write(true).create_new(true).open(&path)?;
        Ok(Self { path, size: 0, descriptor: Some(file.into_file()), mapping: None })
    }

    pub(super) fn descriptor(&mut self) -> io::Result<&File> {
        let open = || File::options().read(true).write(true).open(&self.path);
        let file = self.descriptor.take().map_or_else(open, Ok)?;
        Ok(self.descriptor.insert(file))
    }

    pub(super) fn mapping(&mut self) -> io::Result<&Mapping> {
        let (size, known) = (self.size as usize, self.mapping.take());
        let mapping = known.map_or_else(|| Mapping::shared(self.descriptor()?, size), Ok)?;
        Ok(self.mapping.insert(mapping))
    }

    pub(super) fn close(&mut self) {
        self.mapping = None;
        self.descriptor = None;
    }

    pub(super) fn cached_bytes(&mut self) -> io::Result<u64> {
        let size = self.size;
        Ok(Residency::of(self.descriptor()?, size)?.cached_bytes())
    }

    fn grow(&mut self, size: u64, stage: &Stage) -> Result<()> {
        while self.size < size {
            stage.check_time()?;
            let piece = &PIECE[..PIECE.len().min((size - self.size) as usize)];
            self.descriptor()?.write_all(piece).context("cannot write the scenario's files")?;
            self.size += piece.len() as u64;
            if self.size.is_multiple_of(GROWTH_BYTES) {
                self.descriptor()?.sync_all()?;
            }
        }
        Ok(())
    }

    fn evict(&mut self) -> Result<()> {
        self.close();
        for attempt in 0..EVICTION_ATTEMPTS {
            self.descriptor()?.sync_all()?;
            fileset::drop_from_cache(self.descriptor()?)?;
            if self.cached_bytes()? == 0 {
                self.close();
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(20 << attempt));
        }
        Err(Error::environment("its files cannot be evicted; use a folder on a disk, not on tmpfs"))
    }
}

impl Drop for OwnFile {
    fn drop(&mut self) {
        self.close();
        // Whoever gave the folder removes it, with anything that is left.
        let _ = std::fs::remove_file(&self.path);
    }
}

/// The files of each group.
pub(super) struct Files(pub(super) Vec<Vec<OwnFile>>);

impl Files {
    /// The files are numbered through all groups, as the C program numbers them.
    pub(super) fn create(pattern: &Pattern, cache: u64, stage: &Stage) -> Result<Self> {
        fileset::require_space(stage.folder, pattern.disk_bytes(cache))?;
        let (mut groups, mut names) = (Vec::new(), (0..).map(|number: u64| number.to_string()));
        for (count, size) in pattern.groups.iter().map(|group| group.shape(cache)) {
            let create = |name| {
                let mut file = OwnFile::create(stage.folder.join(name))?;
                file.grow(size, stage)?;
                // This starts the write without a wait, which for each small file would be slow.
                sys::fadvise(file.descriptor()?, Advice::DontNeed)?;
                file.close();
                Ok(file)
            };
            groups.push(names.by_ref().take(count as usize).map(create).collect::<Result<_>>()?);
        }
        Ok(Self(groups))
    }

    /// Closes every file, evicts it, and checks that it is gone.
    pub(super) fn make_cold(&mut self, stage: &Stage) -> Result<()> {
        self.0
            .iter_mut()
            .flatten()
            .try_for_each(|file| stage.check_time().and_then(|()| file.evict()))
    }
}

/// The most that the cache ever holds of a file that outgrows it. What is left at the end would
/// be too little, since some kernels evict a third of the cache at a time.
pub(super) fn measure_cache(stage: &Stage) -> Result<u64> {
    let (mut filler, mut peak) = (OwnFile::create(stage.folder.join("filler"))?, 0);
    while filler.size <= peak + peak / 2 + LEAST_CACHE_BYTES && peak <= MOST_CACHE_BYTES {
        filler.grow(filler.size + GROWTH_BYTES, stage)?;
        peak = peak.max(filler.cached_bytes()?);
    }
    if (LEAST_CACHE_BYTES..=MOST_CACHE_BYTES).contains(&peak) {
        return Ok(peak - peak % CACHE_GRAIN);
    }
    Err(Error::environment(format!(
        "it needs a cache of {} to {}, and this one holds {}; set the target's `memory` or `cache`",
        rounded_size(LEAST_CACHE_BYTES),
        rounded_size(MOST_CACHE_BYTES),
        if peak > MOST_CACHE_BYTES { "more".into() } else { rounded_size(peak) }
    )))
}
