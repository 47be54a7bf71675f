//! Where sendfile sends to.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;

use socket2::SockRef;

use crate::sys;

/// Well under the 64 KiB that sendfile reads at a time, so that non-blocking sends are cut short.
const NARROW_BUFFER_BYTES: usize = 16 << 10;

/// A socket whose other end throws everything away.
pub(super) struct Sink {
    sending: UnixStream,
    /// The other end of a non-blocking socket. That of a blocking one belongs to a thread.
    receiving: Option<UnixStream>,
}

impl Sink {
    pub(super) fn blocking() -> io::Result<Self> {
        let (sending, mut receiving) = UnixStream::pair()?;
        // The thread ends when the sending end is closed.
        std::thread::Builder::new().spawn(move || io::copy(&mut receiving, &mut io::sink()))?;
        Ok(Self { sending, receiving: None })
    }

    /// The sender empties this one after each call, so that calls are cut short alike in every run.
    pub(super) fn nonblocking() -> io::Result<Self> {
        let (sending, receiving) = UnixStream::pair()?;
        sending.set_nonblocking(true)?;
        SockRef::from(&sending).set_send_buffer_size(NARROW_BUFFER_BYTES)?;
        Ok(Self { sending, receiving: Some(receiving) })
    }

    pub(super) fn send(&self, file: &File, mut offset: u64, length: u64) -> io::Result<()> {
        let end = offset + length;
        while offset < end {
            let sent = sys::sendfile(&self.sending, file, offset, (end - offset) as usize)?;
            if sent == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            if let Some(receiving) = &self.receiving {
                io::copy(&mut receiving.take(sent), &mut io::sink())?;
            }
            offset += sent;
        }
        Ok(())
    }
}
