//! The decisions around FreeBSD's sendfile, apart from the call, so that they are tested anywhere.

use std::io;

use nix::errno::Errno;

use super::Manner;

// From sys/socket.h.
const SF_NODISKIO: u32 = 0x1;
const SF_USER_READAHEAD: u32 = 0x8;
const SF_NOCACHE: u32 = 0x10;

pub(super) fn flags(manner: Manner) -> u32 {
    let read_ahead =
        manner.read_ahead_pages.map_or(0, |pages| u32::from(pages) << 16 | SF_USER_READAHEAD);
    read_ahead
        | if manner.may_wait { 0 } else { SF_NODISKIO }
        | if manner.caches { 0 } else { SF_NOCACHE }
}

/// As a `write` would tell it. `sent` counts the head too, and is 0 where the file was truncated.
pub(super) fn outcome(result: Result<(), Errno>, sent: i64) -> io::Result<usize> {
    match result {
        // These three report progress, and `EAGAIN` may even follow the last byte.
        Err(Errno::EAGAIN | Errno::EINTR | Errno::EBUSY) if sent > 0 => Ok(sent as usize),
        result => Ok(result.map(|()| sent as usize)?),
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use super::*;

    #[test]
    fn every_outcome_in_the_manual_has_its_meaning() {
        let kind = |result, sent| outcome(result, sent).map_err(|error| error.kind());
        assert_eq!([kind(Ok(()), 9), kind(Ok(()), 0)], [Ok(9), Ok(0)]);
        for (errno, meaning) in [
            (Errno::EAGAIN, ErrorKind::WouldBlock),
            (Errno::EINTR, ErrorKind::Interrupted),
            (Errno::EBUSY, ErrorKind::ResourceBusy),
        ] {
            assert_eq!([kind(Err(errno), 0), kind(Err(errno), 5)], [Err(meaning), Ok(5)]);
        }
        use Errno::*;
        for errno in [EBADF, EFAULT, EINVAL, EIO, ENOBUFS, ENOTCONN, ENOTSOCK, EPIPE] {
            assert_eq!(outcome(Err(errno), 5).unwrap_err().raw_os_error(), Some(errno as i32));
        }
    }

    #[test]
    fn read_ahead_goes_in_the_upper_half_of_the_flags() {
        assert_eq!(flags(Manner { may_wait: true, caches: true, read_ahead_pages: None }), 0);
        assert_eq!(
            flags(Manner { may_wait: false, caches: false, read_ahead_pages: Some(16) }),
            0x10_0019
        );
    }
}
