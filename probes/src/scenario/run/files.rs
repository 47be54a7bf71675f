//! A scenario's own files: making them, opening them on demand, and emptying the cache of them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use fileset::Residency;
use trial::units::rounded_size;
use trial::{Context, Error, Result};

use super::Stage;
use crate::scenario::amount::CACHE_GRAIN;
use crate::scenario::limits::{LEAST_CACHE_BYTES, MOST_CACHE_BYTES};
use crate::scenario::pattern::{ALIGNMENT, Advice, Pattern};
use crate::sys::{self, Mapping};

const PIECE_BYTES: u64 = 256 << 10;
/// While the cache is measured, it is looked at each time that this much more has been read.
const MEASURING_STEP: u64 = 2 << 20;
/// A look takes longer as the file grows, so the steps grow to this fraction of it.
const MEASURING_LOOKS: u64 = 64;
/// Pages that are dirty, being read, or held by a socket outlast the first attempt.
const EVICTION_ATTEMPTS: u64 = 5;

/// What files are filled with.
#[repr(align(4096))]
struct Piece([u8; PIECE_BYTES as usize]);

impl Piece {
    fn new() -> Box<Self> {
        Box::new(Self([1; PIECE_BYTES as usize]))
    }
}

/// A file that is opened and mapped when a step first needs that, and removed when it is dropped.
pub(super) struct OwnFile {
    pub(super) path: PathBuf,
    /// This takes in the hole before the data.
    size: u64,
    hole: u64,
    descriptor: Option<File>,
    mapping: Option<Mapping>,
    is_twin: bool,
}

impl OwnFile {
    /// The file does not exist until it grows.
    fn new(path: PathBuf, hole: u64) -> Self {
        Self { path, size: hole, hole, descriptor: None, mapping: None, is_twin: false }
    }

    /// The same file, to be opened a second time.
    fn twin(&self) -> Self {
        let Self { size, hole, .. } = *self;
        Self { path: self.path.clone(), size, hole, descriptor: None, mapping: None, is_twin: true }
    }

    pub(super) fn descriptor(&mut self) -> io::Result<&File> {
        let mut options = File::options();
        let open = || options.read(true).write(true).custom_flags(sys::NO_ATIME).open(&self.path);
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
        let data = self.hole..self.size;
        Ok(Residency::of_part(self.descriptor()?, data)?.cached_bytes())
    }

    /// Writes past the cache. That is several times as fast under emulation, and leaves no dirty
    /// pages to fill a small cache.
    fn grow(&mut self, size: u64, piece: &Piece, stage: &Stage) -> Result<()> {
        let mut options = File::options();
        let file = options.write(true).create(true).custom_flags(libc::O_DIRECT).open(&self.path);
        let file = file.context("cannot make a file; use a folder on a disk, not on tmpfs")?;
        while self.size < size {
            stage.deadline.check()?;
            let bytes = PIECE_BYTES.min((size - self.size).next_multiple_of(ALIGNMENT));
            file.write_all_at(&piece.0[..bytes as usize], self.size)
                .context("cannot write a file")?;
            self.size += bytes;
        }
        if self.size > size {
            file.set_len(size)?;
            self.size = size;
        }
        Ok(())
    }

    /// Drops the file's pages by whatever means the system needs, and leaves it open and mapped.
    pub(super) fn evict(&mut self) -> io::Result<()> {
        self.mapping
            .iter()
            .try_for_each(|mapping| mapping.advise(0..u64::MAX, Advice::DontNeed))?;
        fileset::drop_from_cache(self.descriptor()?)
    }

    fn make_cold(&mut self) -> Result<()> {
        for attempt in 0..EVICTION_ATTEMPTS {
            self.evict()?;
            if self.cached_bytes()? == 0 {
                self.close();
                return Ok(());
            }
            self.descriptor()?.sync_all()?;
            std::thread::sleep(Duration::from_millis(attempt.pow(3) * 10));
        }
        Err(Error::environment("its files cannot be evicted; use a folder on a disk, not on tmpfs"))
    }
}

impl Drop for OwnFile {
    fn drop(&mut self) {
        self.close();
        if !self.is_twin {
            // Whoever gave the folder removes it, with anything that is left.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

/// The files of each group.
pub(super) struct Files(pub(super) Vec<Vec<OwnFile>>);

impl Files {
    pub(super) fn cached_bytes(&mut self) -> io::Result<u64> {
        let files = self.0.iter_mut().flatten().filter(|file| file.size > 0 && !file.is_twin);
        files.map(OwnFile::cached_bytes).sum()
    }

    /// Closes every file, evicts it, and checks that it is gone.
    pub(super) fn make_cold(&mut self, stage: &Stage) -> Result<()> {
        self.0.iter_mut().flatten().for_each(OwnFile::close);
        let mut files = self.0.iter_mut().flatten().filter(|file| file.size > 0 && !file.is_twin);
        files.try_for_each(|file| stage.deadline.check().and_then(|()| file.make_cold()))
    }
}

/// Where files come from. Making one takes longer than many patterns do, so it can serve again.
#[derive(Default)]
pub(super) struct Stock {
    /// By their holes and the sizes of their data.
    spare: BTreeMap<(u64, u64), Vec<OwnFile>>,
    /// Files are numbered through all groups, as the C program numbers them.
    numbered: u64,
}

impl Stock {
    pub(super) fn take(&mut self, pattern: &Pattern, cache: u64, stage: &Stage) -> Result<Files> {
        let mut groups: Vec<Vec<OwnFile>> = Vec::new();
        for group in &pattern.groups {
            let (count, size) = group.shape(cache);
            if let Some(original) = group.twin_of {
                groups.push(groups[original].iter().map(OwnFile::twin).collect());
                self.numbered += count;
                continue;
            }
            let spare = self.spare.entry((group.hole, size)).or_default();
            let mut files = spare.split_off(spare.len().saturating_sub(count as usize));
            let lacking = count - files.len() as u64;
            files.extend(self.make(lacking, group.hole, size, stage)?);
            groups.push(files);
        }
        Ok(Files(groups))
    }

    fn make(&mut self, count: u64, hole: u64, size: u64, stage: &Stage) -> Result<Vec<OwnFile>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        fileset::require_space(stage.folder, count * size.next_multiple_of(ALIGNMENT))?;
        let (piece, first) = (Piece::new(), self.numbered);
        self.numbered += count;
        let make = |number: u64| {
            let mut file = OwnFile::new(stage.folder.join(number.to_string()), hole);
            file.grow(hole + size, &piece, stage)?;
            // Cutting a file to its length brings its last page into the cache.
            if !size.is_multiple_of(ALIGNMENT) {
                file.make_cold()?;
            }
            Ok(file)
        };
        (first..first + count).map(make).collect()
    }

    /// The files must be cold.
    pub(super) fn put_back(&mut self, files: Files) {
        for file in files.0.into_iter().flatten().filter(|file| !file.is_twin) {
            self.spare.entry((file.hole, file.size - file.hole)).or_default().push(file);
        }
    }
}

/// The most that the cache holds of a growing file once eviction has begun. Before that it holds
/// more for a moment, and at the end perhaps far less, since some kernels evict a third at a time.
pub(super) fn measure_cache(stage: &Stage) -> Result<u64> {
    let (mut filler, mut peak) = (OwnFile::new(stage.folder.join("filler"), 0), 0);
    let mut piece = Piece::new();
    while filler.size <= if peak == 0 { MOST_CACHE_BYTES } else { 2 * peak } {
        let step = (filler.size / MEASURING_LOOKS).max(1).next_multiple_of(MEASURING_STEP);
        filler.grow(filler.size + step, &piece, stage)?;
        for _ in 0..step / PIECE_BYTES {
            filler.descriptor()?.read_exact(&mut piece.0)?;
        }
        let cached = filler.cached_bytes()?;
        if cached < filler.size {
            peak = peak.max(cached);
        }
    }
    if (LEAST_CACHE_BYTES..=MOST_CACHE_BYTES).contains(&peak) {
        return Ok(peak - peak % CACHE_GRAIN);
    }
    Err(Error::environment(format!(
        "it needs a cache of {} to {}, and this one holds {}; set the target's `memory` or `cache`",
        rounded_size(LEAST_CACHE_BYTES),
        rounded_size(MOST_CACHE_BYTES),
        if peak == 0 { "more".into() } else { rounded_size(peak) }
    )))
}
