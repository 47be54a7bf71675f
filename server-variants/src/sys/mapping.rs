//! A mapped file that only the kernel ever reads. So when the file is truncated, a send fails with
//! `EFAULT`, where reading it here would kill the process with `SIGBUS`.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::net::TcpStream;
use std::num::NonZeroUsize;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap, munmap};

use crate::Advice;
use crate::transfer::CHECKED_BYTES;

const SMALLEST_PAGE: usize = 4096;

#[derive(Debug)]
pub(crate) struct Mapping {
    start: NonNull<c_void>,
    length: usize,
}

// SAFETY: the address is never dereferenced, and is only handed to the kernel.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(crate) fn new(file: &File, size: u64, advice: Advice) -> io::Result<Self> {
        let length = usize::try_from(size).ok().and_then(NonZeroUsize::new).ok_or(Errno::EINVAL)?;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start =
            unsafe { mmap(None, length, ProtFlags::PROT_READ, MapFlags::MAP_SHARED, file, 0) }?;
        let mapping = Self { start, length: length.get() };
        let advice = match advice {
            Advice::Sequential => MmapAdvise::MADV_SEQUENTIAL,
            Advice::Random => MmapAdvise::MADV_RANDOM,
            Advice::Normal | Advice::Willneed | Advice::Noreuse => return Ok(mapping),
        };
        // SAFETY: this advice changes no contents.
        unsafe { madvise(start, length.get(), advice) }?;
        Ok(mapping)
    }

    fn address(&self, offset: usize, length: usize) -> *mut c_void {
        assert!(offset + length <= self.length, "a transfer stays inside its file");
        self.start.as_ptr().wrapping_byte_add(offset)
    }

    pub(crate) fn send(
        &self,
        socket: &TcpStream,
        head: &[u8],
        offset: u64,
        length: usize,
    ) -> io::Result<usize> {
        let mut parts = [
            libc::iovec { iov_base: head.as_ptr().cast_mut().cast(), iov_len: head.len() },
            libc::iovec { iov_base: self.address(offset as usize, length), iov_len: length },
        ];
        // SAFETY: all zeros is a valid `msghdr`. The kernel only reads both parts, and checks them.
        let sent = unsafe {
            let mut message: libc::msghdr = std::mem::zeroed();
            (message.msg_iov, message.msg_iovlen) = (parts.as_mut_ptr(), 2);
            libc::sendmsg(socket.as_raw_fd(), &raw const message, libc::MSG_NOSIGNAL)
        };
        Ok(Errno::result(sent)? as usize)
    }

    /// False for more than [`CHECKED_BYTES`].
    pub(crate) fn is_resident(&self, offset: u64, length: usize) -> bool {
        let (page_bytes, mut pages) =
            (page_bytes(), [0_u8; CHECKED_BYTES as usize / SMALLEST_PAGE + 1]);
        let lead = offset as usize % page_bytes;
        let Some(pages) = pages.get_mut(..(lead + length).div_ceil(page_bytes)) else {
            return false;
        };
        let start = self.address(offset as usize - lead, lead + length);
        // SAFETY: `pages` has a byte for each page of the range.
        let result = unsafe { libc::mincore(start, lead + length, pages.as_mut_ptr().cast()) };
        result == 0 && pages.iter().all(|page| page & 1 == 1)
    }
}

fn page_bytes() -> usize {
    // SAFETY: it takes no pointer, and this name is always known.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this owns the mapping, and has lent no reference into it.
        let _ = unsafe { munmap(self.start, self.length) };
    }
}
