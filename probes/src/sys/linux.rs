use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use io_uring::{IoUring, opcode, types};
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::MapFlags;
use perf_event::events::{Event, Hardware, Software};
use perf_event::{Clock, SampleFlag};

use crate::Sample;

pub(crate) const PAGES_MAPPED_AT_ONCE: usize = 0;
/// A file in memory has small pages unless huge ones are asked for.
pub(super) const IN_SMALL_PAGES: MapFlags = MapFlags::empty();
/// Whether the reads that sendfile causes are counted as the caller's own.
pub(crate) const COUNTS_SENT_READS: bool = true;
/// A new access time makes an inode dirty, and so shields it from reclaim. With this flag, counts do
/// not depend on how the disk is mounted.
pub(crate) const NO_ATIME: i32 = libc::O_NOATIME;
/// The unit of `ru_inblock`.
pub(super) const INPUT_BLOCK_KIB: Option<f64> = Some(0.5);

/// Makes one call, and returns the bytes that it sent.
pub(crate) fn sendfile(
    socket: impl AsFd,
    file: &File,
    offset: u64,
    length: usize,
) -> io::Result<u64> {
    Ok(nix::sys::sendfile::sendfile(socket, file, Some(&mut (offset as libc::off_t)), length)?
        as u64)
}

/// It came with Linux 6.14. Older kernels, and file systems that lack it, answer `EOPNOTSUPP`.
const RWF_DONTCACHE: i32 = 0x80;

pub(crate) fn read_uncached(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let part = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    // SAFETY: `part` describes a buffer that is writable for the whole call.
    let read = unsafe { libc::preadv2(file.as_raw_fd(), &part, 1, offset as _, RWF_DONTCACHE) };
    Ok(Errno::result(read).map(drop)?)
}

pub(crate) fn write_uncached(file: &File, buffer: &[u8], offset: u64) -> io::Result<()> {
    let part = libc::iovec { iov_base: buffer.as_ptr().cast_mut().cast(), iov_len: buffer.len() };
    // SAFETY: `part` describes a buffer that the call only reads.
    let written = unsafe { libc::pwritev2(file.as_raw_fd(), &part, 1, offset as _, RWF_DONTCACHE) };
    Ok(Errno::result(written).map(drop)?)
}

/// An io_uring with one read under way at most.
pub(crate) struct Ring(IoUring);

impl Ring {
    pub(crate) fn new() -> io::Result<Self> {
        IoUring::new(1).map(Self)
    }

    pub(crate) fn read(&mut self, file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let (file, length) = (types::Fd(file.as_raw_fd()), buffer.len() as u32);
        let read = opcode::Read::new(file, buffer.as_mut_ptr(), length).offset(offset).build();
        // SAFETY: the buffer and the file outlast the read, which ends before this returns. Only a
        // signal can fail the wait once the read is under way.
        unsafe { self.0.submission().push(&read) }.map_err(io::Error::other)?;
        loop {
            match self.0.submit_and_wait(1) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
            match self.0.completion().next().map(|completion| completion.result()) {
                Some(0..) => return Ok(()),
                Some(code) => return Err(io::Error::from_raw_os_error(-code)),
                None => {}
            }
        }
    }
}

pub(crate) fn memory_file(length: usize) -> io::Result<File> {
    let file = File::from(memfd_create("probe", MFdFlags::MFD_CLOEXEC)?);
    file.set_len(length as u64).map(|()| file)
}

/// The calling thread's CPU cycles, in the kernel too.
pub(crate) struct CycleCounter(perf_event::Counter);

impl CycleCounter {
    /// `None` in most virtual machines, and where the user may not count the kernel's cycles.
    pub(crate) fn open() -> Option<Self> {
        Self::of(Hardware::CPU_CYCLES)
    }

    fn of(event: impl Event) -> Option<Self> {
        let mut counter = perf_event::Builder::new(event).include_kernel().build().ok()?;
        counter.enable().ok().map(|()| Self(counter))
    }

    pub(crate) fn read(&mut self) -> Option<u64> {
        // One that is scheduled on no hardware counter stays at zero.
        self.0.read().ok().filter(|&count| count > 0)
    }
}

/// Samples whatever the first CPU runs, but for its idle loop. The first timer leads the others.
pub(crate) struct StackSampler(Vec<perf_event::Sampler>);

impl StackSampler {
    /// `PERF_RECORD_SAMPLE`.
    const SAMPLE: u32 = 9;
    /// Entries of a call chain from this one up are no addresses; they mark whose part follows.
    const FIRST_MARK: u64 = -4095_i64 as u64;
    /// A loop changes one of the first six.
    const REGISTERS: u64 = 0b11_1111;

    /// A timer for each period, in nanoseconds. Samples beyond `buffer_bytes` in all are lost.
    pub(crate) fn open(periods: &[u64], buffer_bytes: usize) -> io::Result<Self> {
        let mut builder = perf_event::Builder::new(Software::CPU_CLOCK);
        builder.any_pid().one_cpu(0).include_kernel().exclude_idle(true).clockid(Clock::MONOTONIC);
        builder.sample(SampleFlag::TID | SampleFlag::TIME | SampleFlag::CALLCHAIN);
        builder.exclude_callchain_user(true);
        // The crate's own setter writes the mask of user registers.
        builder.sample(SampleFlag::REGS_INTR).attrs_mut().sample_regs_intr = Self::REGISTERS;
        let mut timers = Vec::<perf_event::Sampler>::new();
        for &period in periods {
            builder.sample_period(period).enabled(!timers.is_empty());
            let timer = match timers.first_mut() {
                Some(leader) => builder.build_with_group(leader),
                None => builder.build(),
            };
            timers.push(timer?.sampled(buffer_bytes / periods.len())?);
        }
        Ok(Self(timers))
    }

    pub(crate) fn enable(&mut self) -> io::Result<()> {
        self.0[0].enable()
    }

    pub(crate) fn disable(&mut self) -> io::Result<()> {
        self.0[0].disable()
    }

    /// Visits the samples in their order. A timer that rang while a sample was being taken saw the
    /// same moment again. That would favour deep stacks, which take longer, so it is left out.
    pub(crate) fn drain(self, mut visit: impl FnMut(Sample)) {
        let mut records = Vec::<Vec<u64>>::new();
        for mut timer in self.0 {
            while let Some(record) = timer.next_record() {
                // The crate's parser takes the empty call chain of user space for a cut record.
                let bytes = record.to_contiguous();
                let words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
                records.extend((record.ty() == Self::SAMPLE).then(|| words.collect()));
            }
        }
        records.sort_by_key(|record| record.get(1).copied());
        records.dedup_by(|later, earlier| later.get(2..) == earlier.get(2..));
        for record in &records {
            if let [ids, time, length, rest @ ..] = &record[..]
                && let Some(chain) = rest.get(..*length as usize)
            {
                let marks = chain.iter().take_while(|&&entry| entry >= Self::FIRST_MARK).count();
                let time = Duration::from_nanos(*time);
                visit(Sample { process: *ids as u32, time, stack: &chain[marks..] });
            }
        }
    }
}

/// Level-triggered, so that each wait reports every descriptor.
pub(crate) struct LevelPoll(Epoll, Vec<EpollEvent>);

impl LevelPoll {
    pub(crate) const NAME: &str = "epoll";

    pub(crate) fn of(writable: &[impl AsFd]) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        writable
            .iter()
            .try_for_each(|socket| epoll.add(socket, EpollEvent::new(EpollFlags::EPOLLOUT, 0)))?;
        Ok(Self(epoll, vec![EpollEvent::empty(); writable.len()]))
    }

    pub(crate) fn wait(&mut self) -> io::Result<usize> {
        Ok(self.0.wait(&mut self.1, EpollTimeout::ZERO)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn a_counter_counts() {
        // The kernel's own clock stands in for cycles, which a virtual machine may not have.
        let mut counter = CycleCounter::of(Software::TASK_CLOCK).unwrap();
        assert!(counter.read() < counter.read());
    }
}
