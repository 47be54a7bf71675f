//! Waits that are bounded, and that end when the user asks to stop.

use std::fs::TryLockError;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use trial::{Context, Error, Result};

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
/// A lock is tried seldom, since the holder may be measuring.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// A flag that is set when the user asks to stop.
pub type Stop = &'static AtomicBool;
/// The flag for work that is not to be interrupted.
pub static NEVER: AtomicBool = AtomicBool::new(false);

pub fn check_stop(stop: &AtomicBool) -> Result<()> {
    if stop.load(Ordering::Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
}

pub fn poll_until<T>(longest: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            None if start.elapsed() < longest => thread::sleep(Duration::from_millis(5)),
            result => return result,
        }
    }
}

/// Waits up to a day for another coldserve to let go of `path`. `on_wait` is called once, if it has to.
pub fn await_release(
    path: &Path,
    stop: &AtomicBool,
    on_wait: impl FnOnce(),
    mut try_lock: impl FnMut() -> Result<(), TryLockError>,
) -> Result<()> {
    let (start, mut on_wait) = (Instant::now(), Some(on_wait));
    while start.elapsed() < LONGEST_WAIT {
        match try_lock() {
            Err(TryLockError::WouldBlock) => check_stop(stop)?,
            locked => return locked.context(format_args!("cannot lock {}", path.display())),
        }
        if let Some(tell) = on_wait.take() {
            tell();
        }
        thread::sleep(RETRY_INTERVAL);
    }
    Err(Error::environment(format!("another coldserve has held {} for a day", path.display())))
}
