use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use trial::{Context, Error, Result};

use crate::check_stop;

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
/// Seldom, since the holder may be measuring.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// Holds until the file is dropped or the process ends, however it does.
pub(crate) fn acquire(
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
        on_wait.take().into_iter().for_each(|tell| tell());
        std::thread::sleep(RETRY_INTERVAL);
    }
    Err(Error::environment(format!("another coldserve has held {} for a day", path.display())))
}
