use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::num::NonZeroUsize;

use nix::errno::Errno;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::unistd::{Pid, SysconfVar, sysconf};

use crate::Residency;

pub(crate) fn sync_file_system(any_file_on_it: &File) -> io::Result<()> {
    Ok(nix::unistd::syncfs(any_file_on_it)?)
}

pub(crate) fn drop_from_cache(file: &File) -> io::Result<()> {
    Ok(posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?)
}

/// Linux reports every page as cached unless the caller owns the file or may write to it.
pub(crate) fn residency(file: &File, size: u64) -> io::Result<Residency> {
    let Some(length) = NonZeroUsize::new(size as usize) else { return Ok(Residency::default()) };
    let page_bytes = sysconf(SysconfVar::PAGE_SIZE)?.ok_or(Errno::EINVAL)? as usize;
    let mut pages = vec![0_u8; length.get().div_ceil(page_bytes)];
    // SAFETY: the mapping is new, is never dereferenced, and is removed before this returns.
    // `pages` has one byte for each of its pages, as mincore requires.
    unsafe {
        let start = mmap(None, length, ProtFlags::PROT_NONE, MapFlags::MAP_SHARED, file, 0)?;
        let result = Errno::result(libc::mincore(start.as_ptr(), length.get(), pages.as_mut_ptr()));
        munmap(start, length.get())?;
        result?;
    }
    Ok(Residency {
        page_bytes: page_bytes as u64,
        pages: pages.iter().map(|page| page & 1 == 1).collect(),
    })
}

/// A packet from sendfile holds the file's pages, and once read it is handed back to the CPU that
/// made it, which frees it only when it next receives one. So each CPU is sent a datagram.
pub(crate) fn release_sent_pages() {
    let receive_on = |cpu| -> io::Result<()> {
        let mut only = CpuSet::new();
        only.set(cpu)?;
        sched_setaffinity(Pid::from_raw(0), &only)?;
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.send_to(&[], socket.local_addr()?).map(drop)
    };
    // On a thread of its own, which spares the caller's affinity. Absent CPUs simply fail.
    std::thread::scope(|scope| {
        scope.spawn(|| (0..CpuSet::count()).for_each(|cpu| drop(receive_on(cpu))));
    });
}
