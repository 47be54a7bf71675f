use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd};

use nix::errno::Errno;
use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
use nix::sys::mman::MapFlags;

/// `mmap` itself maps this many resident pages, so touching them is no fault.
pub(crate) const PAGES_MAPPED_AT_ONCE: usize = 96;
/// Left to itself, `mmap` aligns a mapping for superpages. Whether memory happens to have any free
/// then changes the cost of a fault tenfold. Asking for a page's alignment turns that off.
pub(super) const IN_SMALL_PAGES: MapFlags = MapFlags::from_bits_retain(libc::MAP_ALIGNED(12));
/// sendfile reads through the vnode pager, which leaves the caller's `ru_inblock` alone.
pub(crate) const COUNTS_SENT_READS: bool = false;
/// Only a mount can turn access times off.
pub(crate) const NO_ATIME: i32 = 0;
/// `ru_inblock` counts requests, whatever their size.
pub(super) const INPUT_BLOCK_KIB: Option<f64> = None;

/// Makes one call, and returns the bytes that it sent. A call that is cut short also reports an error.
pub(crate) fn sendfile(
    socket: impl AsFd,
    file: &File,
    offset: u64,
    length: usize,
) -> io::Result<u64> {
    let flags = nix::sys::sendfile::SfFlags::empty();
    match nix::sys::sendfile::sendfile(
        file,
        socket,
        offset as i64,
        Some(length),
        None,
        None,
        flags,
        0,
    ) {
        (Err(error), 0) => Err(error.into()),
        (_, sent) => Ok(sent as u64),
    }
}

pub(crate) fn read_uncached(_: &File, _: &mut [u8], _offset: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn write_uncached(_: &File, _: &[u8], _offset: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Only Linux has io_uring.
pub(crate) enum Ring {}

impl Ring {
    pub(crate) fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn read(&mut self, _: &File, _: &mut [u8], _offset: u64) -> io::Result<()> {
        match *self {}
    }
}

/// Writes do not lengthen such a file.
pub(crate) fn memory_file(length: usize) -> io::Result<File> {
    // SAFETY: `SHM_ANON` stands in for a path, and the result is a new descriptor.
    let file = unsafe {
        File::from_raw_fd(Errno::result(libc::shm_open(libc::SHM_ANON, libc::O_RDWR, 0o600))?)
    };
    file.set_len(length as u64).map(|()| file)
}

/// Counting cycles takes the hwpmc module and its library, so there is none.
pub(crate) enum CycleCounter {}

impl CycleCounter {
    pub(crate) fn open() -> Option<Self> {
        None
    }

    pub(crate) fn read(&mut self) -> Option<u64> {
        match *self {}
    }
}

/// Level-triggered, so that each wait reports every descriptor.
pub(crate) struct LevelPoll(Kqueue, Vec<KEvent>);

const AT_ONCE: Option<libc::timespec> = Some(libc::timespec { tv_sec: 0, tv_nsec: 0 });

impl LevelPoll {
    pub(crate) const NAME: &str = "kqueue";

    pub(crate) fn of(writable: &[impl AsFd]) -> io::Result<Self> {
        let descriptors = writable.iter().map(|socket| socket.as_fd().as_raw_fd() as usize);
        let add = |descriptor| {
            KEvent::new(
                descriptor,
                EventFilter::EVFILT_WRITE,
                EvFlags::EV_ADD,
                FilterFlag::empty(),
                0,
                0,
            )
        };
        let (queue, events): (_, Vec<_>) = (Kqueue::new()?, descriptors.map(add).collect());
        queue.kevent(&events, &mut [], AT_ONCE)?;
        Ok(Self(queue, events))
    }

    pub(crate) fn wait(&mut self) -> io::Result<usize> {
        Ok(self.0.kevent(&[], &mut self.1, AT_ONCE)?)
    }
}

/// FreeBSD samples stacks only with hardware counters, which an emulated CPU lacks.
pub(crate) enum StackSampler {}

impl StackSampler {
    pub(crate) fn open(_periods: &[u64], _buffer_bytes: usize) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn enable(&mut self) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn disable(&mut self) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn drain(self, _visit: impl FnMut(crate::Sample)) {
        match self {}
    }
}
