//! Runs on one machine take turns, whoever starts them and from wherever.

use std::fs::File;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use trial::{Context, Result};

fn path() -> PathBuf {
    // A service may have a /tmp of its own.
    let is_open_to_all = |folder: &&str| {
        Path::new(folder).metadata().is_ok_and(|folder| folder.permissions().mode() & 0o002 != 0)
    };
    let folder = Some("/run/lock").filter(is_open_to_all).unwrap_or("/tmp");
    std::env::var_os("COLDSERVE_LOCK")
        .map_or_else(|| Path::new(folder).join("coldserve.lock"), Into::into)
}

pub(super) fn take_the_machine(on_wait: impl FnOnce(), stop: &AtomicBool) -> Result<File> {
    let path = path();
    if let Ok(new) = File::create_new(&path) {
        new.set_permissions(PermissionsExt::from_mode(0o644))?;
    }
    // Locking needs no right to write, so the file may be another user's.
    let lock =
        File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(&path);
    let lock = lock.context(format_args!(
        "cannot open {}; set COLDSERVE_LOCK to another path",
        path.display()
    ))?;

    crate::wait::lock(lock, &path, stop, on_wait)
}
