//! The served folder, and the cache of descriptors open in it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::num::NonZeroUsize;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use lru::LruCache;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, FcntlArg, OFlag, fcntl, open, openat};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat};
use nix::unistd::Uid;

use crate::http::Status;
use crate::stats::Stopwatch;
use crate::sys::{self, Mapping};
use crate::{Advice, Arch, Variant};

/// How long a kept descriptor is trusted before its path is looked at again.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

/// Without `O_NONBLOCK`, opening a named pipe would wait for a writer.
pub(crate) const READ_FLAGS: OFlag =
    OFlag::O_RDONLY.union(OFlag::O_CLOEXEC).union(OFlag::O_NONBLOCK);

#[derive(Debug)]
pub(crate) struct OpenFile {
    pub(crate) file: File,
    pub(crate) size: u64,
    identity: (libc::dev_t, libc::ino_t),
    /// Linux calls every page cached to a user who neither owns the file nor is root.
    shows_residency: bool,
    advice: Advice,
    mapping: OnceLock<Mapping>,
}

impl OpenFile {
    /// Made on first use, and kept as long as the descriptor.
    pub(crate) fn mapping(&self) -> io::Result<&Mapping> {
        match self.mapping.get() {
            Some(mapping) => Ok(mapping),
            None => Mapping::new(&self.file, self.size, self.advice)
                .map(|new| self.mapping.get_or_init(|| new)),
        }
    }

    /// False where it cannot be told.
    pub(crate) fn is_cached(&self, offset: u64, length: usize) -> bool {
        self.shows_residency
            && self.mapping().is_ok_and(|mapping| mapping.is_resident(offset, length))
    }

    fn is_still(&self, stat: &FileStat) -> bool {
        self.identity == (stat.st_dev, stat.st_ino) && self.size == stat.st_size as u64
    }
}

type Cache = LruCache<Box<[u8]>, (Arc<OpenFile>, Instant)>;

pub(crate) struct Files {
    root: OwnedFd,
    cache: Option<Mutex<Cache>>,
    advice: Advice,
    user: Uid,
    owns_folder: bool,
    reads_through_ring: bool,
}

impl Files {
    pub(crate) fn new(folder: &Path, variant: &Variant) -> io::Result<Self> {
        let cache = NonZeroUsize::new(variant.descriptors_kept()).map(|capacity| {
            // Sized this way it grows with use, so a huge setting costs nothing up front.
            let mut cache = LruCache::unbounded();
            cache.resize(capacity);
            Mutex::new(cache)
        });
        let root = open(folder, READ_FLAGS | OFlag::O_DIRECTORY, Mode::empty())?;
        let (advice, user) = (variant.advice.unwrap_or_default(), Uid::effective());
        Ok(Self {
            reads_through_ring: variant.arch == Arch::Uring,
            owns_folder: fstat(&root)?.st_uid == user.as_raw(),
            root,
            cache,
            advice,
            user,
        })
    }

    /// `None` if it may have to wait for the disk, and the caller may not.
    pub(crate) fn get(
        &self,
        path: &[u8],
        may_wait: bool,
        now: Instant,
        stopwatch: &mut Stopwatch,
    ) -> Option<Result<Arc<OpenFile>, Status>> {
        let kept = self.cache().and_then(|mut cache| cache.get(path).cloned());
        let file = match kept {
            Some((file, trusted_until)) if now < trusted_until => {
                stopwatch.counters.descriptor_hits.add(1);
                return Some(Ok(file));
            }
            // Reopening would reset the kernel's read-ahead state, which is part of what is measured.
            // An open file keeps its path in memory, so this look does not wait.
            Some((file, _)) if self.stat(path).is_ok_and(|stat| file.is_still(&stat)) => {
                stopwatch.counters.descriptor_hits.add(1);
                file
            }
            _ => {
                let open = || self.open(path, may_wait);
                let again = |error| if self.make_room_after(&error) { open() } else { Err(error) };
                match stopwatch.time(0, || open().or_else(again)) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock && !may_wait => {
                        return None;
                    }
                    Err(error) => return Some(Err(status_for(&error))),
                    Ok(file) => Arc::new(file),
                }
            }
        };
        // The lock is released before the evicted descriptor is closed.
        let _evicted = self
            .cache()
            .map(|mut cache| cache.push(path.into(), (file.clone(), now + TRUSTED_FOR)));
        Some(Ok(file))
    }

    /// If descriptors ran out, closes half of those that are kept. Returns whether it did.
    pub(crate) fn make_room_after(&self, error: &io::Error) -> bool {
        let ran_out = matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE));
        let Some(mut cache) = self.cache().filter(|cache| ran_out && !cache.is_empty()) else {
            return false;
        };
        (0..cache.len().div_ceil(2)).for_each(|_| drop(cache.pop_lru()));
        true
    }

    fn cache(&self) -> Option<MutexGuard<'_, Cache>> {
        Some(self.cache.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn stat(&self, path: &[u8]) -> nix::Result<FileStat> {
        fstatat(&self.root, path, AtFlags::empty())
    }

    fn open(&self, path: &[u8], may_wait: bool) -> io::Result<OpenFile> {
        let path = Path::new(OsStr::from_bytes(path));
        let descriptor = match sys::open_beneath(&self.root, path, may_wait, self.owns_folder) {
            Err(Errno::ENOSYS | Errno::EPERM | Errno::EINVAL) if !may_wait => {
                return Err(ErrorKind::WouldBlock.into());
            }
            // Older kernels lack the call, and some container runtimes forbid it.
            Err(Errno::ENOSYS | Errno::EPERM) => open_without_links(&self.root, path)?,
            result => result?,
        };
        let stat = fstat(&descriptor)?;
        if stat.st_mode & libc::S_IFMT != libc::S_IFREG {
            return Err(ErrorKind::NotFound.into());
        }
        if self.reads_through_ring {
            // Older rings would refuse to wait for the disk.
            fcntl(&descriptor, FcntlArg::F_SETFL(OFlag::empty()))?;
        }
        if self.advice != Advice::Normal {
            sys::advise(&descriptor, self.advice)?;
        }
        Ok(OpenFile {
            file: descriptor.into(),
            shows_residency: self.user.is_root() || self.user.as_raw() == stat.st_uid,
            advice: self.advice,
            mapping: OnceLock::new(),
            size: stat.st_size as u64,
            identity: (stat.st_dev, stat.st_ino),
        })
    }
}

/// Stays beneath `root` on any kernel, at the price of refusing links that stay inside too.
fn open_without_links(root: &OwnedFd, path: &Path) -> nix::Result<OwnedFd> {
    let opened = path.iter().try_fold(None, |parent: Option<OwnedFd>, name| {
        openat(parent.as_ref().unwrap_or(root), name, READ_FLAGS | OFlag::O_NOFOLLOW, Mode::empty())
            .map(Some)
    });
    opened?.ok_or(Errno::ENOENT)
}

fn status_for(error: &io::Error) -> Status {
    match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::EACCES | Errno::EPERM | Errno::EXDEV | Errno::ELOOP | Errno::EMLINK) => {
            Status::Forbidden
        }
        None | Some(Errno::ENOENT | Errno::ENOTDIR | Errno::ENAMETOOLONG | Errno::ENXIO) => {
            Status::NotFound
        }
        Some(_) => Status::Unavailable,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_descriptor_is_dropped_once_its_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let write = |text| {
            std::fs::write(folder.path().join("new"), text).unwrap();
            std::fs::rename(folder.path().join("new"), folder.path().join("a")).unwrap();
        };
        write("1");
        let (files, start) =
            (Files::new(folder.path(), &Variant::default()).unwrap(), Instant::now());
        let get = |seconds| {
            let mut stopwatch = Stopwatch::new(Box::leak(Box::default()));
            files.get(b"a", true, start + TRUSTED_FOR * seconds, &mut stopwatch).unwrap().unwrap()
        };
        let first = get(0);
        assert!(Arc::ptr_eq(&first, &get(2)));
        write("22");
        assert_eq!(get(4).size, 2);
    }

    #[test]
    fn the_fallback_follows_no_link() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("real")).unwrap();
        std::fs::write(folder.path().join("real/a"), "").unwrap();
        std::os::unix::fs::symlink("real", folder.path().join("link")).unwrap();
        let root = Files::new(folder.path(), &Variant::default()).unwrap().root;
        assert!(open_without_links(&root, Path::new("real/a")).is_ok());
        assert!(open_without_links(&root, Path::new("link/a")).is_err());
    }
}
