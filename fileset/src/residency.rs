//! What the page cache holds of a file set.

use std::time::Duration;

use trial::units::rounded_size;
use trial::{Context, Error, Result};

use crate::{FileSet, sys};

/// Pages that are dirty, being read, or held by sent packets stay through the first attempt.
const EVICTION_ATTEMPTS: u32 = 5;

impl FileSet {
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
            for file in self.catalog().files() {
                let open = fs_err::File::open(self.path(file))?;
                cached += sys::drop_from_cache(open.file())
                    .and_then(|()| sys::cached_bytes(open.file(), file.size))
                    .context(format_args!("cannot evict {}", open.path().display()))?;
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
