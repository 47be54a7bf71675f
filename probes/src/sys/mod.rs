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
use std::ptr::NonNull;

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use nix::unistd::{ForkResult, fork};

#[cfg(target_os = "freebsd")]
pub(crate) use freebsd::*;
#[cfg(target_os = "linux")]
pub(crate) use linux::*;

/// No system has smaller pages, so a step of this touches them all.
const SMALLEST_PAGE: usize = 4096;

pub(crate) fn gettimeofday() -> io::Result<libc::timeval> {
    let mut time = libc::timeval { tv_sec: 0, tv_usec: 0 };
    // SAFETY: `time` is valid for the write, and the time zone may be null.
    Errno::result(unsafe { libc::gettimeofday(&raw mut time, std::ptr::null_mut()) })?;
    Ok(time)
}

pub(crate) fn fork_and_wait() -> io::Result<()> {
    // SAFETY: the child calls only `_exit`, which is safe after a fork with other threads.
    match unsafe { fork() }? {
        // SAFETY: as above.
        ForkResult::Child => unsafe { libc::_exit(0) },
        ForkResult::Parent { child } => Ok(nix::sys::wait::waitpid(child, None).map(drop)?),
    }
}

pub(crate) struct Mapping {
    start: NonNull<c_void>,
    length: usize,
}

impl Mapping {
    /// `file` must be at least `length` long, and stay so.
    pub(crate) fn of(file: &File, length: usize) -> io::Result<Self> {
        let size = NonZeroUsize::new(length).ok_or(Errno::EINVAL)?;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start =
            unsafe { mmap(None, size, ProtFlags::PROT_READ, MapFlags::MAP_PRIVATE, file, 0) }?;
        Ok(Self { start, length })
    }

    /// Private memory in small pages, all of them present.
    pub(crate) fn written(length: usize) -> io::Result<Self> {
        let size = NonZeroUsize::new(length).ok_or(Errno::EINVAL)?;
        // SAFETY: the mapping is new and writable, and every offset is inside it.
        unsafe {
            let start = mmap_anonymous(
                None,
                size,
                ProtFlags::PROT_READ | ProtFlags::PROT_WRITE,
                MapFlags::MAP_PRIVATE,
            )?;
            #[cfg(target_os = "linux")]
            let _ =
                nix::sys::mman::madvise(start, length, nix::sys::mman::MmapAdvise::MADV_NOHUGEPAGE);
            (0..length)
                .step_by(SMALLEST_PAGE)
                .for_each(|offset| start.cast::<u8>().add(offset).write_volatile(1));
            Ok(Self { start, length })
        }
    }

    pub(crate) fn touch(&self) {
        for offset in (0..self.length).step_by(SMALLEST_PAGE) {
            // SAFETY: the offset is inside a readable mapping.
            unsafe { self.start.cast::<u8>().add(offset).read_volatile() };
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this owns the mapping, and has lent no reference into it.
        let _ = unsafe { munmap(self.start, self.length) };
    }
}
