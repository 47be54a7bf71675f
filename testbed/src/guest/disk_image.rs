//! The file set as a disk image. It is made once and never changed, so every boot of every
//! kernel sees the same layout.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use fileset::FileSet;
use trial::{Context, Result};

use crate::guest::Artifacts;
use crate::process::tool;
use crate::spec::Digest;
use crate::spec::FileSystem;
use crate::sys;

/// Any fixed UUID will do. It also seeds ext4's directory hashes.
const UUID: &str = "c01d5e7e-0000-4000-8000-000000000001";
/// XFS does not mount two file systems with one UUID.
const OTHER_UUID: &str = "c01d5e7e-0000-4000-8000-000000000002";
/// This holds the 4 GiB of files that a scenario may have. It is a hole in the image.
pub(crate) const SCENARIO_DISK_BYTES: u64 = 5 << 30;
/// mkfs.xfs makes nothing smaller than 300 MB. Unused space is a hole in the image.
const SPARE_BYTES: u64 = 320 << 20;

/// The room that a disk gets for so many bytes of writes, and what that adds to its key. Rounding
/// lets like experiments share a disk.
pub(crate) fn room_for(written: u64) -> (u64, String) {
    match written {
        0 => (0, String::new()),
        _ => {
            let room = written.next_power_of_two().max(64 << 20);
            (room + room / 4, format!("-{}", room >> 20))
        }
    }
}

pub(crate) fn build(
    set: &FileSet,
    file_system: FileSystem,
    room_to_write: u64,
    artifacts: &Artifacts,
) -> Result<PathBuf> {
    let (room, suffix) = room_for(room_to_write);
    let key = format!("{file_system}-{}{suffix}", Digest::of(set.catalog().recipe()));
    let folder = artifacts.folder("disks", &key, |folder| {
        let image = folder.join("image");
        let footprint = set.catalog().footprint_bytes();
        fileset::require_space(folder, footprint + footprint / 20)?;
        fs_err::File::create(&image)?
            .set_len((footprint + footprint / 5 + SPARE_BYTES + room).next_multiple_of(1 << 20))?;
        let make = |mut command: Command| {
            command.current_dir(set.folder()).arg(&image);
            tool::run(command, artifacts.stop).map(drop)
        };
        match file_system {
            FileSystem::Ext4 => make(ext4(set, room)?),
            FileSystem::Btrfs => make(btrfs()?),
            FileSystem::Xfs => {
                let prototype = folder.join("prototype");
                fs_err::write(&prototype, xfs_prototype(set))?;
                make_xfs(Some(&prototype), make)
            }
            FileSystem::Ufs | FileSystem::Zfs => Err(file_system.not_on("Linux")),
        }
    })?;
    fit_to_be_uncached(folder.join("image"))
}

pub(crate) fn fit_to_be_uncached(image: PathBuf) -> Result<PathBuf> {
    sys::require_direct_reads(&image).context(format_args!(
        "the host would cache {} a second time; choose a --work-dir on a disk with ext4, xfs or btrfs",
        image.display()
    ))?;
    Ok(image)
}

fn ext4(set: &FileSet, room: u64) -> Result<Command> {
    let mut command = tool::command("mke2fs", "e2fsprogs")?;
    command
        .args(["-qF", "-t", "ext4", "-b", "4096", "-I", "256", "-m", "0", "-d", ".", "-U", UUID]);
    let (files, footprint) = (set.catalog().files().len() as u64, set.catalog().footprint_bytes());
    let inodes = 2 * (files + room / (footprint / files).max(4096)) + 1024;
    // A guest that may write would otherwise finish making the file system during the trial.
    let eager = if room > 0 { ",lazy_itable_init=0,lazy_journal_init=0" } else { "" };
    command.args(["-E", &format!("hash_seed={UUID}{eager}"), "-N", &inodes.to_string()]);
    Ok(command)
}

fn btrfs() -> Result<Command> {
    let mut command = tool::command("mkfs.btrfs", "btrfs-progs")?;
    command.args(["-qf", "--rootdir", ".", "--metadata", "single", "-U", UUID]);
    Ok(command)
}

/// Newer programs default to features that older kernels cannot mount, and older programs do not
/// know the options that turn them off. `make` runs a command on the image.
fn make_xfs(prototype: Option<&Path>, make: impl Fn(Command) -> Result<()>) -> Result<()> {
    let make_with = |options: &str| {
        let mut command = tool::command("mkfs.xfs", "xfsprogs")?;
        command.args([
            "-qf",
            "-m",
            &format!("uuid={}", if prototype.is_some() { UUID } else { OTHER_UUID }),
        ]);
        command.args(options.split_whitespace());
        if let Some(prototype) = prototype {
            command.arg("-p").arg(prototype);
        }
        make(command)
    };
    make_with("-i nrext64=0,exchange=0 -n parent=0")
        .or_else(|_| make_with("-i nrext64=0"))
        .or_else(|_| make_with(""))
}

/// The listing that `mkfs.xfs -p` fills a file system from. `$` closes a directory.
fn xfs_prototype(set: &FileSet) -> String {
    let mut paths: Vec<Vec<&str>> =
        set.catalog().files().iter().map(|file| file.path.split('/').collect()).collect();
    paths.push(vec![fileset::MANIFEST]);
    paths.sort();
    let mut listing = String::from("unused\n0 0\nd--755 0 0\n");
    let mut open: &[&str] = &[];
    for path in &paths {
        let Some((name, folders)) = path.split_last() else { continue };
        let shared = open.iter().zip(folders).take_while(|(a, b)| a == b).count();
        listing += &"$\n".repeat(open.len() - shared);
        for folder in &folders[shared..] {
            let _ = writeln!(listing, "{folder} d--755 0 0");
        }
        let _ = writeln!(listing, "{name} ---644 0 0 {}", path.join("/"));
        open = folders;
    }
    listing + &"$\n".repeat(open.len() + 1)
}

/// An empty ext4, of which each boot gets a snapshot.
pub(crate) fn scratch(artifacts: &Artifacts) -> Result<PathBuf> {
    empty("scratch", FileSystem::Ext4, 2 << 30, artifacts)
}

pub(crate) fn for_scenarios(file_system: FileSystem, artifacts: &Artifacts) -> Result<PathBuf> {
    empty(&format!("empty-{file_system}"), file_system, SCENARIO_DISK_BYTES, artifacts)
}

fn empty(key: &str, file_system: FileSystem, bytes: u64, artifacts: &Artifacts) -> Result<PathBuf> {
    let folder = artifacts.folder("disks", key, |folder| {
        let image = folder.join("image");
        fs_err::File::create(&image)?.set_len(bytes)?;
        let make = |mut command: Command| {
            command.arg(&image);
            tool::run(command, artifacts.stop).map(drop)
        };
        let (mut command, options): (_, &[&str]) = match file_system {
            FileSystem::Xfs => return make_xfs(None, make),
            FileSystem::Btrfs => {
                (tool::command("mkfs.btrfs", "btrfs-progs")?, &["-qf", "--metadata", "single"])
            }
            FileSystem::Ufs | FileSystem::Zfs => return Err(file_system.not_on("Linux")),
            // With lazy initialisation, the guest would finish the job during the trial.
            FileSystem::Ext4 => (
                tool::command("mke2fs", "e2fsprogs")?,
                &["-qF", "-t", "ext4", "-E", "lazy_itable_init=0,lazy_journal_init=0"],
            ),
        };
        command.args(options);
        make(command)
    })?;
    Ok(folder.join("image"))
}
