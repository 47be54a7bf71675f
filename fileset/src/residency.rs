//! What the page cache holds of a file set.

use std::fs::File;
use std::io;
use std::time::Duration;

use trial::units::rounded_size;
use trial::{Context, Error, Result};

use crate::{FileSet, sys};

/// Pages that are dirty, being read, or held by sent packets stay through the first attempt.
const EVICTION_ATTEMPTS: u32 = 5;

/// Which pages of one file are cached.
#[derive(Debug)]
pub struct Residency {
    page_bytes: u64,
    pages: Vec<bool>,
}

impl Residency {
    /// Looks at a part of a file, which must start on a page. Looking does not count as a use.
    pub fn of_part(file: &File, part: std::ops::Range<u64>) -> io::Result<Self> {
        sys::cached_pages(file, part).map(|(page_bytes, pages)| Self { page_bytes, pages })
    }

    pub fn cached_bytes(&self) -> u64 {
        self.pages.iter().filter(|&&cached| cached).count() as u64 * self.page_bytes
    }

    pub fn total_bytes(&self) -> u64 {
        self.pages.len() as u64 * self.page_bytes
    }

    /// Such a hole costs a disk read of its own, however small it is.
    pub fn pages_missing_from_middle(&self) -> usize {
        let ends = self
            .pages
            .iter()
            .position(|&cached| cached)
            .zip(self.pages.iter().rposition(|&cached| cached));
        ends.map_or(0, |(first, last)| {
            self.pages[first..last].iter().filter(|&&cached| !cached).count()
        })
    }
}

impl FileSet {
    /// Looking does not count as a use. `file` is an index into the catalog.
    pub fn residency(&self, file: usize) -> Result<Residency> {
        let file = &self.catalog().files()[file];
        Residency::of_part(fs_err::File::open(self.path(file))?.file(), 0..file.size)
            .context(format_args!("cannot see what is cached of {}", file.path))
    }

    /// Asks the kernel to evict one file, without checking that it did.
    pub fn drop_from_cache(&self, file: usize) -> Result<()> {
        let file = &self.catalog().files()[file];
        sys::drop_from_cache(fs_err::File::open(self.path(file))?.file())
            .context(format_args!("cannot evict {}", file.path))
    }

    /// Empties the page cache of this set, and checks that it is empty.
    ///
    /// A page stays charged to the control group that first read it, so a page left behind would
    /// be free cache for a server under a limit.
    pub fn evict(&self) -> Result<()> {
        let mut cached = 0;
        for attempt in 0..EVICTION_ATTEMPTS {
            if attempt > 0 {
                sys::release_sent_pages();
                sys::sync_file_system(fs_err::File::open(self.folder())?.file())?;
                std::thread::sleep(Duration::from_millis(50 << attempt));
            }
            cached = 0;
            for file in 0..self.catalog().files().len() {
                self.drop_from_cache(file)?;
                cached += self.residency(file)?.cached_bytes();
            }
            if cached == 0 {
                return Ok(());
            }
        }
        Err(Error::environment(format!(
            "{} of the file set in {} cannot be evicted from memory; keep the set on a disk \
             (not tmpfs), owned by you and used by nothing else",
            rounded_size(cached),
            self.folder().display()
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pages_between_cached_ones_are_missing_from_the_middle() {
        let residency =
            Residency { page_bytes: 10, pages: [0, 1, 0, 0, 1, 0].map(|page| page == 1).into() };
        assert_eq!((residency.cached_bytes(), residency.pages_missing_from_middle()), (20, 2));
    }
}
