use std::fs::File;
use std::io;
use std::num::NonZeroUsize;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::mman::{MapFlags, MsFlags, msync};

/// By default `mincore` sees only what the caller has mapped. This maps all that is cached, without
/// reading anything or marking it as used.
pub(super) const SHOWS_CACHE: MapFlags = MapFlags::from_bits_retain(libc::MAP_PREFAULT_READ);

/// There is no call for one file system, and this one may return before the disk has it all.
pub(crate) fn sync_file_system(any_file_on_it: &File) -> io::Result<()> {
    nix::unistd::sync();
    any_file_on_it.sync_all()
}

/// The advice only lets go of the file's buffers and ages its pages. Invalidating frees them.
pub fn drop_from_cache(file: &File) -> io::Result<()> {
    let Some(length) = NonZeroUsize::new(file.metadata()?.len() as usize) else { return Ok(()) };
    file.sync_all()?;
    posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
    // SAFETY: the range is the mapping, to which there is no reference.
    Ok(super::with_mapping(file, length, |start| unsafe {
        msync(start, length.get(), MsFlags::MS_INVALIDATE)
    })??)
}

/// Packets let go of a file's pages as soon as they are acknowledged.
pub(crate) fn release_sent_pages() {}
