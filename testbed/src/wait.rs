//! Waits that are bounded, and that end when the user asks to stop.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use trial::{Context, Error, Result};

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
/// A lock is tried seldom, since the holder may be measuring.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) fn check_stop(stop: &AtomicBool) -> Result<()> {
    if stop.load(Ordering::Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
}

pub(crate) fn poll_until<T>(
    longest: Duration,
    mut attempt: impl FnMut() -> Option<T>,
) -> Option<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            None if start.elapsed() < longest => thread::sleep(Duration::from_millis(5)),
            result => return result,
        }
    }
}

/// The lock holds until the file is dropped or the process ends, however it does.
pub(crate) fn lock(
    file: File,
    path: &Path,
    stop: &AtomicBool,
    on_wait: impl FnOnce(),
) -> Result<File> {
    let (start, mut on_wait) = (Instant::now(), Some(on_wait));
    while start.elapsed() < LONGEST_WAIT {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => check_stop(stop)?,
            locked => {
                return locked
                    .context(format_args!("cannot lock {}", path.display()))
                    .map(|()| file);
            }
        }
        if let Some(tell) = on_wait.take() {
            tell();
        }
        thread::sleep(RETRY_INTERVAL);
    }
    Err(Error::environment(format!("another coldserve has held {} for a day", path.display())))
}
