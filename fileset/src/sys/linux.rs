use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, UdpSocket};

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::mman::MapFlags;
use nix::unistd::Pid;

pub(super) const SHOWS_CACHE: MapFlags = MapFlags::empty();

pub(crate) fn sync_file_system(any_file_on_it: &File) -> io::Result<()> {
    Ok(nix::unistd::syncfs(any_file_on_it)?)
}

/// Asks the kernel to evict a file, without checking that it did. Dirty pages may stay.
pub fn drop_from_cache(file: &File) -> io::Result<()> {
    Ok(posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?)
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
