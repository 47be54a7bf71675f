//! What differs by operating system.
#![allow(unsafe_code)]

#[cfg(target_os = "freebsd")]
mod freebsd;
#[cfg(target_os = "linux")]
mod linux;

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::NonNull;

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::unistd::{SysconfVar, sysconf};

#[cfg(target_os = "freebsd")]
pub use freebsd::*;
#[cfg(target_os = "linux")]
pub use linux::*;

/// Hands `use_it` the start of a mapping that lasts for the call, and must not be read.
fn with_mapping<T>(
    file: &File,
    length: NonZeroUsize,
    use_it: impl FnOnce(NonNull<c_void>) -> T,
) -> io::Result<T> {
    // SAFETY: the mapping is new, and is removed before this returns.
    unsafe {
        let start =
            mmap(None, length, ProtFlags::PROT_READ, MapFlags::MAP_SHARED | SHOWS_CACHE, file, 0)?;
        let result = use_it(start);
        Ok(munmap(start, length.get()).map(|()| result)?)
    }
}

/// The size of a page, and whether each page of `part` is cached.
///
/// Linux reports every page as cached unless the caller owns the file or may write to it.
pub(crate) fn cached_pages(file: &File, part: Range<u64>) -> io::Result<(u64, Vec<bool>)> {
    let Some(length) = NonZeroUsize::new(part.end as usize) else {
        return Ok(Default::default());
    };
    let skipped = length.get().min(part.start as usize);
    let page_bytes = sysconf(SysconfVar::PAGE_SIZE)?.ok_or(Errno::EINVAL)? as usize;
    let mut pages = vec![0_u8; (length.get() - skipped).div_ceil(page_bytes)];
    with_mapping(file, length, |start| {
        // SAFETY: the part is inside the mapping, and `pages` has a byte for each of its pages, as
        // mincore requires.
        Errno::result(unsafe {
            libc::mincore(
                start.byte_add(skipped).as_ptr(),
                length.get() - skipped,
                pages.as_mut_ptr().cast(),
            )
        })
    })??;
    Ok((page_bytes as u64, pages.iter().map(|page| page & 1 == 1).collect()))
}
