//! Child processes, and the memory that they share with their parent.

use std::io;
use std::net::TcpListener;
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, FromRawFd};

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use nix::unistd::{ForkResult, Pid, fork, getppid};

use super::{close_from, die_with_parent};
use crate::site::Board;

const FIRST_AFTER_STANDARD_STREAMS: i32 = 3;

pub(crate) fn shared_board() -> io::Result<&'static Board> {
    let length = NonZeroUsize::new(size_of::<Board>()).ok_or(Errno::EINVAL)?;
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: the mapping is new, page-aligned, zeroed and never removed; a board is atomics alone.
    Ok(unsafe { mmap_anonymous(None, length, access, MapFlags::MAP_SHARED)?.cast().as_ref() })
}

/// Runs `serve` in a child that has no other descriptor but the standard streams, and that dies
/// with the calling thread. `serve` must take no lock that another thread might hold.
pub(crate) fn fork_with(
    listener: TcpListener,
    serve: impl FnOnce(TcpListener) -> io::Result<()>,
) -> io::Result<Pid> {
    let parent = Pid::this();
    // SAFETY: the child shares no lock with its parent's threads but the allocator's, which the C
    // library hands over whole. It never returns, so it drops nothing whose descriptor it closed.
    unsafe {
        if let ForkResult::Parent { child } = fork()? {
            return Ok(child);
        }
        let own = libc::dup2(listener.as_raw_fd(), FIRST_AFTER_STANDARD_STREAMS);
        if own >= 0 && die_with_parent().is_ok() && getppid() == parent {
            close_from(own + 1);
            let _ = serve(TcpListener::from_raw_fd(own));
        }
        libc::_exit(1)
    }
}
