//! Which file system and disks a folder is on.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::sys::stat::{major, minor};
use procfs::process::{MountInfo, Process};

use super::read;

/// `folder` need not exist yet.
pub(super) fn mount_of(folder: &Path) -> Option<MountInfo> {
    let real = folder.ancestors().find_map(|path| path.canonicalize().ok())?;
    let mounts = Process::myself().ok()?.mountinfo().ok()?;
    // Of mounts on one point, the last hides the others.
    let above = mounts.into_iter().filter(|mount| {
        real.starts_with(mount.mount_point.to_string_lossy().replace("\\040", " "))
    });
    above.max_by_key(|mount| mount.mount_point.as_os_str().len())
}

/// The whole disks under a file system: throttles and queue settings belong to them, not to
/// partitions. Only btrfs has more than one.
#[derive(Clone, Debug)]
pub(super) struct Storage {
    /// Their folders in sysfs.
    disks: Vec<PathBuf>,
    /// The setting that the file system goes by. btrfs has its own, and ignores its disks'.
    pub(super) read_ahead: PathBuf,
}

impl Storage {
    pub(super) fn holding(folder: &Path) -> Option<Self> {
        let mount = mount_of(folder)?;
        let in_sysfs = |number: &str| Path::new("/sys/dev/block").join(number).canonicalize().ok();
        // btrfs gives its mounts made-up device numbers.
        let device = in_sysfs(&mount.majmin).or_else(|| {
            let source = Path::new(mount.mount_source.as_ref()?).metadata().ok()?;
            let number = source.file_type().is_block_device().then(|| source.rdev())?;
            in_sysfs(&format!("{}:{}", major(number), minor(number)))
        })?;
        let entries = |folder: &Path| {
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
        };
        let members = |btrfs: &Path| {
            Vec::from_iter(entries(&btrfs.join("devices")).flat_map(|link| link.canonicalize()))
        };
        let btrfs = entries(Path::new("/sys/fs/btrfs")).find(|one| members(one).contains(&device));
        let whole = |device: PathBuf| match device.parent() {
            Some(disk) if device.join("partition").exists() => disk.to_owned(),
            _ => device,
        };
        let mut disks =
            Vec::from_iter(btrfs.as_deref().map_or(vec![device], members).into_iter().map(whole));
        disks.sort();
        disks.dedup();
        let read_ahead = match btrfs {
            Some(btrfs) => btrfs.join("bdi/read_ahead_kb"),
            None => disks.first()?.join("queue/read_ahead_kb"),
        };
        Some(Self { disks, read_ahead })
    }

    /// The folder of the first disk's settings.
    pub(super) fn queue(&self) -> Option<PathBuf> {
        Some(self.disks.first()?.join("queue"))
    }

    /// Each as `major:minor`.
    pub(super) fn numbers(&self) -> Option<Vec<String>> {
        self.disks.iter().map(|disk| read(disk.join("dev"))).collect()
    }

    pub(super) fn watch(&self) -> Option<DiskWatch> {
        let files = self.disks.iter().map(|disk| File::open(disk.join("stat")).ok());
        files.collect::<Option<_>>().map(DiskWatch)
    }
}

/// Disks' counters, kept open. Under emulation, opening them takes longer than a small read does.
pub(super) struct DiskWatch(Vec<File>);

impl DiskWatch {
    pub(super) fn reads(&self) -> Option<(f64, f64)> {
        self.counts(0)
    }

    pub(super) fn writes(&self) -> Option<(f64, f64)> {
        self.counts(4)
    }

    /// The requests of the column `first`, and their size in KiB.
    fn counts(&self, first: usize) -> Option<(f64, f64)> {
        self.0.iter().try_fold((0.0, 0.0), |(requests, kib), file| {
            let mut line = [0; 256];
            let length = file.read_at(&mut line, 0).ok()?;
            let stat = str::from_utf8(&line[..length]).ok()?;
            let column = |index| stat.split_whitespace().nth(index)?.parse::<f64>().ok();
            // These sectors are 512 bytes whatever the disk's own are.
            Some((requests + column(first)?, kib + column(first + 2)? / 2.0))
        })
    }
}

pub fn sync_file_system(any_path_on_it: &Path) -> io::Result<()> {
    Ok(nix::unistd::syncfs(fs_err::File::open(any_path_on_it)?)?)
}

/// Fails if reads of the file cannot bypass the page cache.
pub fn require_direct_reads(path: &Path) -> io::Result<()> {
    // Recent kernels accept the flag on tmpfs, whose files are the cache.
    if mount_of(path).is_some_and(|mount| mount.fs_type == "tmpfs") {
        return Err(io::Error::other("it is on tmpfs"));
    }
    File::options().read(true).custom_flags(libc::O_DIRECT).open(path).map(drop)
}

/// ZFS caches files in its ARC, where `mincore` does not look.
pub fn hides_its_cache(folder: &Path) -> bool {
    mount_of(folder).is_some_and(|mount| mount.fs_type == "zfs")
}

/// Writes a file's dirty pages in the caller's name, and waits. Unlike fsync, it leaves the journal alone.
pub fn write_through(file: &std::fs::File) -> std::io::Result<()> {
    let flags = libc::SYNC_FILE_RANGE_WRITE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    // SAFETY: it takes no pointer.
    let result =
        unsafe { libc::sync_file_range(std::os::fd::AsRawFd::as_raw_fd(file), 0, 0, flags) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}
