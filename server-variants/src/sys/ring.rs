//! io_uring behind a safe face: an operation owns its buffer until it has ended.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::Duration;

use io_uring::types::{Fd, Timespec};
use io_uring::{IoUring, opcode, squeue};
use slab::Slab;

const SUBMISSIONS: u32 = 1024;
/// The kernel keeps any more aside, at some cost.
const COMPLETIONS: u32 = 8192;

/// An operation that has ended, with the caller's key.
pub(crate) enum Done {
    Timer(usize),
    Accepted(io::Result<TcpStream>),
    Received(usize, Vec<u8>),
    Read(usize, Vec<u8>),
    /// With the number of bytes that were sent.
    Sent(usize, Vec<u8>, usize),
    /// An error, or an end of file.
    Failed(usize),
}

enum Pending {
    Timer(usize, #[allow(dead_code, reason = "the kernel reads it")] Box<Timespec>),
    Accept,
    Receive(usize, Vec<u8>),
    Read(usize, Vec<u8>),
    Send(usize, Vec<u8>),
}

pub(crate) struct Ring {
    ring: IoUring,
    /// Never freed: the kernel may use a buffer even after the ring is closed.
    pending: ManuallyDrop<Slab<Pending>>,
    unsubmitted: Vec<squeue::Entry>,
}

impl Ring {
    pub(crate) fn new() -> io::Result<Self> {
        let mut builder = IoUring::builder();
        builder.setup_cqsize(COMPLETIONS);
        // From Linux 6.1 on, completions can wait for this thread's next call instead of interrupting it.
        let ring = builder.clone().setup_single_issuer().setup_defer_taskrun().build(SUBMISSIONS);
        let ring: IoUring = ring.or_else(|_| builder.build(SUBMISSIONS))?;
        if !ring.params().is_feature_fast_poll() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(Self { ring, pending: ManuallyDrop::default(), unsubmitted: Vec::new() })
    }

    /// `entry` may point only into heap memory that `pending` owns.
    fn queue(&mut self, entry: squeue::Entry, pending: Pending) {
        self.unsubmitted.push(entry.user_data(self.pending.insert(pending) as u64));
    }

    pub(crate) fn timer(&mut self, key: usize, delay: Duration) {
        let delay = Box::new(Timespec::from(delay));
        self.queue(opcode::Timeout::new(&raw const *delay).build(), Pending::Timer(key, delay));
    }

    pub(crate) fn accept(&mut self, listener: &TcpListener) {
        let accept = opcode::Accept::new(
            Fd(listener.as_raw_fd()),
            std::ptr::null_mut(),
            std::ptr::null_mut(),
        );
        self.queue(accept.flags(libc::SOCK_CLOEXEC).build(), Pending::Accept);
    }

    /// Adds to `buffer`, which gets room for at least `least` bytes.
    pub(crate) fn receive(
        &mut self,
        key: usize,
        socket: &TcpStream,
        mut buffer: Vec<u8>,
        least: usize,
    ) {
        buffer.reserve(least);
        let room = buffer.spare_capacity_mut();
        let receive =
            opcode::Recv::new(Fd(socket.as_raw_fd()), room.as_mut_ptr().cast(), room.len() as u32);
        self.queue(receive.build(), Pending::Receive(key, buffer));
    }

    /// Adds up to `length` bytes to `buffer`.
    pub(crate) fn read(
        &mut self,
        key: usize,
        file: &File,
        mut buffer: Vec<u8>,
        offset: u64,
        length: usize,
    ) {
        buffer.reserve_exact(length);
        let read = opcode::Read::new(
            Fd(file.as_raw_fd()),
            buffer.spare_capacity_mut().as_mut_ptr().cast(),
            length as u32,
        );
        self.queue(read.offset(offset).build(), Pending::Read(key, buffer));
    }

    pub(crate) fn send(&mut self, key: usize, socket: &TcpStream, buffer: Vec<u8>) {
        let send = opcode::Send::new(Fd(socket.as_raw_fd()), buffer.as_ptr(), buffer.len() as u32);
        self.queue(send.flags(libc::MSG_NOSIGNAL).build(), Pending::Send(key, buffer));
    }

    /// Submits what is queued, and waits until something has ended.
    pub(crate) fn wait(&mut self, ended: &mut Vec<Done>) -> io::Result<()> {
        let mut queue = self.ring.submission();
        let count = self.unsubmitted.len().min(queue.capacity() - queue.len());
        // SAFETY: each entry points only into memory that `pending` keeps until it has ended.
        unsafe { queue.push_multiple(&self.unsubmitted[..count]) }.map_err(io::Error::other)?;
        drop(queue);
        self.unsubmitted.drain(..count);
        // Under these, the kernel asks only that completions be taken first.
        let passing = [libc::EINTR, libc::EBUSY, libc::EAGAIN].map(Some);
        match self.ring.submit_and_wait(self.unsubmitted.is_empty().into()) {
            Err(error) if !passing.contains(&error.raw_os_error()) => return Err(error),
            _ => {}
        }
        let completions = self.ring.completion();
        ended.extend(
            completions.map(|entry| {
                finish(self.pending.remove(entry.user_data() as usize), entry.result())
            }),
        );
        Ok(())
    }
}

fn finish(pending: Pending, result: i32) -> Done {
    let filled = |mut buffer: Vec<u8>| {
        // SAFETY: the kernel wrote that many bytes into the spare capacity.
        unsafe { buffer.set_len(buffer.len() + result as usize) };
        buffer
    };
    match pending {
        Pending::Timer(key, _) => Done::Timer(key),
        Pending::Accept if result < 0 => Done::Accepted(Err(io::Error::from_raw_os_error(-result))),
        // SAFETY: the result is a new descriptor, which nothing else owns.
        Pending::Accept => Done::Accepted(Ok(unsafe { TcpStream::from_raw_fd(result) })),
        Pending::Receive(key, _) | Pending::Read(key, _) | Pending::Send(key, _) if result <= 0 => {
            Done::Failed(key)
        }
        Pending::Receive(key, buffer) => Done::Received(key, filled(buffer)),
        Pending::Read(key, buffer) => Done::Read(key, filled(buffer)),
        Pending::Send(key, buffer) => Done::Sent(key, buffer, result as usize),
    }
}
