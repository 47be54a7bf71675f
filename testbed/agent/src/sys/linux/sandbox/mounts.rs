//! A sandbox's file system.

use std::fs::Permissions;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::pivot_root;
use procfs::process::Process;
use trial::{Context, Error, Result};

use crate::spec::sandbox::{Mount, OWN, Sandbox, Writes};

const NOTHING: Option<&str> = None;
const DEVICES: [&str; 5] = ["null", "zero", "full", "random", "urandom"];
const DESCRIPTORS: [(&str, &str); 4] =
    [("fd", ""), ("stdin", "0"), ("stdout", "1"), ("stderr", "2")];
/// Servers count the CPUs here.
const CPUS: &str = "/sys/devices/system/cpu";
/// The machine's own are never shown.
const HIDDEN: [&str; 4] = ["/dev", "/proc", "/sys", OWN];
/// Through these, root could change the kernel without any capability.
const KERNELS_KNOBS: [&str; 4] = ["sys", "sysrq-trigger", "irq", "bus"];

struct Builder<'a> {
    sandbox: &'a Sandbox,
    is_in_user_namespace: bool,
    overlays: usize,
}

/// Gives this process a mount namespace whose root is the sandbox's.
pub(super) fn change_root(sandbox: &Sandbox, is_in_user_namespace: bool) -> Result<()> {
    own_mounts().context("cannot make a mount namespace")?;
    let mut builder = Builder { sandbox, is_in_user_namespace, overlays: 0 };
    let system = DEVICES.iter().map(|name| (format!("/dev/{name}"), Writes::Allowed));
    let system =
        system.chain([(CPUS.into(), Writes::Refused)]).filter(|(path, _)| Path::new(path).exists());
    let system = Vec::from_iter(system.map(|(path, writes)| Mount {
        from: (&path).into(),
        to: path.into(),
        writes,
    }));
    // An ordinary user could not make these through an overlay, in a folder of root's.
    for Mount { from, to, .. } in system.iter().chain(&sandbox.mounts) {
        make_mount_point(from, &builder.inside(to))?;
    }
    let mount_points =
        Process::myself().and_then(|me| me.mountinfo()).context("cannot list the mounts")?;
    let mount_points = Vec::from_iter(mount_points.into_iter().map(|mount| mount.mount_point));
    if sandbox.sees_host {
        let failures = builder.show_host(Path::new("/"), &mount_points);
        failures.into_iter().next().filter(|_| builder.overlays == 0).map_or(Ok(()), Err)?;
    }
    system.iter().chain(&sandbox.mounts).try_for_each(|mount| builder.add(mount))?;
    builder.add_proc()?;
    // A root must be a mount. This comes last, since an overlay's folders must share theirs.
    bind(&sandbox.root, &sandbox.root, Writes::Allowed)?;
    std::env::set_current_dir(&sandbox.root)?;
    pivot_root(".", ".")
        .and_then(|()| umount2(".", MntFlags::MNT_DETACH))
        .context("cannot change the root")
}

impl Builder<'_> {
    fn inside(&self, path: &Path) -> PathBuf {
        self.sandbox.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn add(&mut self, Mount { from, to, writes }: &Mount) -> Result<()> {
        match writes {
            Writes::Private if from.is_dir() => {
                let upper = self.sandbox.work.join(format!("changes-{}", self.overlays));
                open_folders(from, &upper)?;
                self.overlay(from, &upper, &self.inside(to))
            }
            Writes::Private => bind(from, &self.inside(to), Writes::Refused),
            _ => bind(from, &self.inside(to), *writes),
        }
    }

    fn add_proc(&self) -> Result<()> {
        let [proc, dev] = ["proc", "dev"].map(|name| self.sandbox.root.join(name));
        for (name, number) in DESCRIPTORS {
            // The server's test of its configuration has made them already.
            let _ = symlink(format!("/proc/self/fd/{number}"), dev.join(name));
        }
        fs_err::create_dir_all(&proc)?;
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        mount(Some("proc"), &proc, Some("proc"), flags, NOTHING).context("cannot mount /proc")?;
        let mut knobs =
            KERNELS_KNOBS.iter().map(|name| proc.join(name)).filter(|path| path.exists());
        knobs.try_for_each(|path| bind(&path, &path, Writes::Refused))
    }

    /// Lays the root over the machine's own `folder`. An overlay shows no mount beneath it, so a folder
    /// that has one is gone through entry by entry. What cannot be shown is left out, and its error returned.
    fn show_host(&mut self, folder: &Path, mount_points: &[PathBuf]) -> Vec<Error> {
        let entries =
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut failures = Vec::new();
        for path in entries.filter(|path| HIDDEN.iter().all(|hidden| path != Path::new(hidden))) {
            let inside = self.inside(&path);
            let is_own = inside.symlink_metadata().is_ok_and(|own| !own.is_dir());
            let has_mounts =
                mount_points.iter().any(|point| point.starts_with(&path) && *point != path);
            let shown = if is_own {
                Ok(())
            } else if path.is_symlink() && !inside.exists() {
                std::fs::read_link(&path).and_then(|to| symlink(to, &inside)).map_err(Error::from)
            } else if path.is_file() {
                make_mount_point(&path, &inside)
                    .and_then(|()| bind(&path, &inside, Writes::Refused))
            } else if path.is_dir() {
                mirror(&path, &inside).and_then(|()| match has_mounts {
                    true => {
                        failures.extend(self.show_host(&path, mount_points));
                        Ok(())
                    }
                    false => self.overlay(&path, &inside, &inside),
                })
            } else {
                // A socket would lead to one of the machine's own services.
                Ok(())
            };
            failures.extend(shown.err());
        }
        failures
    }

    fn overlay(&mut self, lower: &Path, upper: &Path, at: &Path) -> Result<()> {
        let work = self.sandbox.work.join(format!("overlay-{}", self.overlays));
        fs_err::create_dir_all(&work)?;
        // By descriptor, since a path may have the commas and colons that part the options.
        let [lower, upper, own] = [lower, upper, &work].map(fs_err::File::open);
        let (lower, upper, own) = (lower?, upper?, own?);
        let [lower, upper, own] =
            [&lower, &upper, &own].map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()));
        let attributes = if self.is_in_user_namespace { ",userxattr" } else { "" };
        let options = format!("lowerdir={lower},upperdir={upper},workdir={own}{attributes}");
        mount(Some("overlay"), at, Some("overlay"), MsFlags::MS_NODEV | MsFlags::MS_NOSUID, Some(&*options))
            .context("cannot mount an overlay, which needs a --work-dir on ext4, xfs or btrfs, and root or Linux 5.11")?;
        self.overlays += 1;
        // The kernel leaves it with no permissions, which would keep its owner from removing it.
        Ok(fs_err::set_permissions(work.join("work"), Permissions::from_mode(0o700))?)
    }
}

/// Makes `copy` a folder with the permissions of `original`, unless it is one.
fn mirror(original: &Path, copy: &Path) -> Result<()> {
    if !copy.is_dir() {
        fs_err::create_dir(copy)?;
        fs_err::set_permissions(
            copy,
            Permissions::from_mode(original.metadata()?.permissions().mode() | 0o700),
        )?;
    }
    Ok(())
}

/// Makes each folder of `from` beneath `to`, where any user may write in it.
fn open_folders(from: &Path, to: &Path) -> Result<()> {
    for entry in
        walkdir::WalkDir::new(from).into_iter().filter_entry(|entry| entry.file_type().is_dir())
    {
        let entry = entry.map_err(io::Error::from)?;
        let folder = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path()));
        fs_err::create_dir_all(&folder)?;
        fs_err::set_permissions(folder, Permissions::from_mode(0o777))?;
    }
    Ok(())
}

fn make_mount_point(from: &Path, point: &Path) -> Result<()> {
    if !point.exists() {
        point.parent().map(|parent| make_mount_point(Path::new("/"), parent)).transpose()?;
        if from.is_dir() {
            fs_err::create_dir(point)?
        } else {
            fs_err::write(point, "")?
        }
        fs_err::set_permissions(point, Permissions::from_mode(0o755))?;
    }
    Ok(())
}

fn bind(from: &Path, to: &Path, writes: Writes) -> Result<()> {
    let bind = || {
        mount(Some(from), to, NOTHING, MsFlags::MS_BIND | MsFlags::MS_REC, NOTHING)?;
        if writes == Writes::Allowed {
            return Ok(());
        }
        // A user namespace may add to a mount's restrictions, but must repeat those that it has.
        let kept =
            statvfs(to)?.flags() & (FsFlags::ST_NOSUID | FsFlags::ST_NODEV | FsFlags::ST_NOEXEC);
        let flags = MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY;
        mount(NOTHING, to, NOTHING, flags | MsFlags::from_bits_truncate(kept.bits()), NOTHING)
    };
    bind().context(format_args!("cannot mount {}", from.display()))
}

/// A guest needs no overlay, since what is written to its disks is thrown away.
pub fn mount_in_guest(Mount { from, to, writes }: &Mount) -> Result<()> {
    if *writes == Writes::Private {
        open_folders(from, from)?;
    }
    make_mount_point(from, to)?;
    if from == to { Ok(()) } else { bind(from, to, Writes::Allowed) }
}

/// An empty folder in memory that only this thread and its children see, and whose programs may run.
pub fn private_memory_folder() -> Result<&'static Path> {
    let folder = Path::new("/dev/shm");
    let mounted = own_mounts()
        .and_then(|()| mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::empty(), NOTHING));
    mounted.map(|()| folder).map_err(|error| super::refusal(&error))
}

fn own_mounts() -> nix::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NOTHING)
}
