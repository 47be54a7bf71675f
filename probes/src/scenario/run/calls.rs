//! Single calls that read, write or send a part of a file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use trial::{Context, Error, Result};

use super::files::OwnFile;
use super::sockets::Sink;
use crate::scenario::pattern::{ALIGNMENT, Call, Pattern};
use crate::sys::{self, Ring};

/// What one thread's calls need. A sink or a ring is there if the pattern uses it.
pub(super) struct Caller<'a> {
    buffer: Vec<u8>,
    blocking: Option<&'a Sink>,
    nonblocking: Option<Sink>,
    ring: Option<Ring>,
}

impl<'a> Caller<'a> {
    pub(super) fn new(pattern: &Pattern, blocking: Option<&'a Sink>) -> Result<Self> {
        let nonblocking = pattern.makes(Call::SendfileNonblocking).then(Sink::nonblocking);
        let ring = pattern.makes(Call::UringRead).then(Ring::new).transpose();
        Ok(Self {
            // It is written now, so that its faults are not the pattern's.
            buffer: vec![1; (pattern.longest_block() + ALIGNMENT) as usize],
            blocking,
            nonblocking: nonblocking.transpose()?,
            ring: ring.context("this kernel lacks io_uring (CONFIG_IO_URING), or forbids it")?,
        })
    }

    pub(super) fn call(&mut self, call: Call, file: &mut OwnFile, range: Range<u64>) -> Result<()> {
        match self.make(call, file, range) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                Err(Error::environment(format!("this kernel or its file system lacks {call}")))
            }
            made => made.context(format_args!("{call} failed")),
        }
    }

    fn make(&mut self, call: Call, file: &mut OwnFile, range: Range<u64>) -> io::Result<()> {
        let (offset, length) = (range.start, range.end - range.start);
        let (start, bytes) = (offset as usize, length as usize);
        let aligned = self.buffer.as_ptr().align_offset(ALIGNMENT as usize);
        let buffer = &mut self.buffer[aligned..];
        let mut send = |sink: Option<&Sink>| {
            sink.iter().try_for_each(|sink| sink.send(file.descriptor()?, offset, length))
        };
        match call {
            Call::Sendfile => send(self.blocking),
            Call::SendfileNonblocking => send(self.nonblocking.as_ref()),
            Call::Touch => file.mapping().map(|mapping| mapping.touch_within(start..start + bytes)),
            Call::Read => {
                let mut descriptor = file.descriptor()?;
                descriptor.seek(SeekFrom::Start(offset))?;
                descriptor.read_exact(&mut buffer[..bytes])
            }
            Call::Pread => file.descriptor()?.read_exact_at(&mut buffer[..bytes], offset),
            Call::Write => file.descriptor()?.write_all_at(&buffer[..bytes], offset),
            Call::PreadDirect => read_directly(file.descriptor()?, buffer, range),
            Call::PreadDontcache => {
                sys::read_uncached(file.descriptor()?, &mut buffer[..bytes], offset)
            }
            Call::WriteDontcache => {
                sys::write_uncached(file.descriptor()?, &buffer[..bytes], offset)
            }
            Call::UringRead => (self.ring.iter_mut())
                .try_for_each(|ring| ring.read(file.descriptor()?, &mut buffer[..bytes], offset)),
        }
    }
}

/// Reads the whole pages around the range. The descriptor's other calls stay buffered.
fn read_directly(file: &File, buffer: &mut [u8], range: Range<u64>) -> io::Result<()> {
    let start = range.start - range.start % ALIGNMENT;
    let length = (range.end - start).next_multiple_of(ALIGNMENT) as usize;
    let flags = OFlag::from_bits_retain(fcntl(file, FcntlArg::F_GETFL)?);
    fcntl(file, FcntlArg::F_SETFL(flags | OFlag::O_DIRECT))?;
    file.read_at(&mut buffer[..length], start)?;
    Ok(fcntl(file, FcntlArg::F_SETFL(flags)).map(drop)?)
}
