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
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use nix::sys::resource::{UsageWho, getrusage};
use nix::unistd::{ForkResult, SysconfVar, fork, sysconf};

use crate::scenario::Advice;

#[cfg(target_os = "freebsd")]
pub(crate) use freebsd::*;
#[cfg(target_os = "linux")]
pub(crate) use linux::*;

/// No system has smaller pages, so a step of this touches them all.
const SMALLEST_PAGE: usize = 4096;

pub(crate) fn page_bytes() -> u64 {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().map_or(SMALLEST_PAGE as u64, |bytes| bytes as u64)
}

/// What this process has used so far.
pub(crate) struct Usage {
    /// `None` where the system counts a process's reads but not their size.
    pub(crate) read_kib: Option<f64>,
    pub(crate) major_faults: f64,
    pub(crate) minor_faults: f64,
}

pub(crate) fn usage() -> io::Result<Usage> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok(Usage {
        read_kib: INPUT_BLOCK_KIB.map(|kib| kib * usage.block_reads() as f64),
        major_faults: usage.major_page_faults() as f64,
        minor_faults: usage.minor_page_faults() as f64,
    })
}

/// The range `0..0` is the whole file.
pub(crate) fn fadvise(file: &File, range: Range<u64>, advice: Advice) -> io::Result<()> {
    let advice = match advice {
        Advice::Normal => PosixFadviseAdvice::POSIX_FADV_NORMAL,
        Advice::Random => PosixFadviseAdvice::POSIX_FADV_RANDOM,
        Advice::Sequential => PosixFadviseAdvice::POSIX_FADV_SEQUENTIAL,
        Advice::WillNeed => PosixFadviseAdvice::POSIX_FADV_WILLNEED,
        Advice::DontNeed => PosixFadviseAdvice::POSIX_FADV_DONTNEED,
        Advice::NoReuse => PosixFadviseAdvice::POSIX_FADV_NOREUSE,
    };
    Ok(posix_fadvise(file, range.start as _, (range.end - range.start) as _, advice)?)
}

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

// SAFETY: a mapping belongs to the process, and not to the thread that made it.
unsafe impl Send for Mapping {}

impl Mapping {
    /// `file` must be at least `length` long, and stay so.
    pub(crate) fn of(file: &File, length: usize) -> io::Result<Self> {
        Self::of_file(file, length, MapFlags::MAP_PRIVATE | IN_SMALL_PAGES)
    }

    /// The same, but shared, as a server would map it.
    pub(crate) fn shared(file: &File, length: usize) -> io::Result<Self> {
        Self::of_file(file, length, MapFlags::MAP_SHARED)
    }

    fn of_file(file: &File, length: usize, sharing: MapFlags) -> io::Result<Self> {
        let size = NonZeroUsize::new(length).ok_or(Errno::EINVAL)?;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { mmap(None, size, ProtFlags::PROT_READ, sharing, file, 0) }?;
        Ok(Self { start, length })
    }

    /// Private memory in small pages, all of them present.
    pub(crate) fn written(length: usize) -> io::Result<Self> {
        Self::private(length, true)
    }

    /// The same, in whatever pages the kernel chooses.
    pub(crate) fn anonymous(length: usize) -> io::Result<Self> {
        Self::private(length, false)
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn private(length: usize, is_in_small_pages: bool) -> io::Result<Self> {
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
            if is_in_small_pages {
                let _ = madvise(start, length, MmapAdvise::MADV_NOHUGEPAGE);
            }
            (0..length)
                .step_by(SMALLEST_PAGE)
                .for_each(|offset| start.cast::<u8>().add(offset).write_volatile(1));
            Ok(Self { start, length })
        }
    }

    /// Advises on as much of the range as is mapped.
    pub(crate) fn advise(&self, range: Range<u64>, advice: Advice) -> io::Result<()> {
        let advice = match advice {
            Advice::Normal => MmapAdvise::MADV_NORMAL,
            Advice::Random => MmapAdvise::MADV_RANDOM,
            Advice::Sequential => MmapAdvise::MADV_SEQUENTIAL,
            Advice::WillNeed => MmapAdvise::MADV_WILLNEED,
            Advice::DontNeed => MmapAdvise::MADV_DONTNEED,
            Advice::NoReuse => return Err(io::ErrorKind::InvalidInput.into()),
        };
        let end = range.end.min(self.length as u64) as usize;
        let start = end.min(range.start as usize);
        // SAFETY: the range is inside the mapping, to which there is no reference.
        Ok(unsafe { madvise(self.start.byte_add(start), end - start, advice) }?)
    }

    pub(crate) fn touch(&self) {
        self.touch_within(0..self.length);
    }

    pub(crate) fn touch_within(&self, range: Range<usize>) {
        for offset in (range.start..range.end.min(self.length)).step_by(SMALLEST_PAGE) {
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
