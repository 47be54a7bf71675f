//! The file set as a disk image. It is made once and never changed, so every boot of every
//! kernel sees the same layout.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use agent::process::tool;
use agent::spec::Digest;
use agent::spec::FileSystem;
use agent::sys;
use fileset::FileSet;
use trial::{Context, Error, Result};

use super::ext4;
use super::linux::Vm;
use crate::artifacts::Artifacts;

/// Any fixed UUID will do. It also seeds ext4's directory hashes.
const UUID: &str = "c01d5e7e-0000-4000-8000-000000000001";
/// XFS does not mount two file systems with one UUID.
const OTHER_UUID: &str = "c01d5e7e-0000-4000-8000-000000000002";
/// This holds the 4 GiB of files that a scenario may have. It is a hole in the image.
pub(crate) const SCENARIO_DISK_BYTES: u64 = 5 << 30;
/// With lazy initialisation, a guest would finish making its ext4 during the trial.
const EAGER: &str = "lazy_itable_init=0,lazy_journal_init=0";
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

/// For a set without contents, `vm` may be booted to lay the files out.
pub(crate) fn build(
    set: &FileSet,
    file_system: FileSystem,
    room_to_write: u64,
    vm: &Vm,
    artifacts: &Artifacts,
) -> Result<PathBuf> {
    let (room, suffix) = room_for(room_to_write);
    let key = format!("{file_system}-{}{suffix}", Digest::of(set.catalog().recipe()));
    let folder = artifacts.folder("disks", &key, |folder| {
        let image = folder.join("image");
        let footprint = set.catalog().footprint_bytes();
        let (used, has_contents) =
            (set.catalog().disk_bytes(), set.catalog().recipe().has_contents());
        fileset::require_space(folder, used + used / 20)?;
        // Each file may have folders of its own, and unused space costs nothing.
        let for_folders = if has_contents { 0 } else { 16 * used };
        let bytes = footprint + footprint / 5 + SPARE_BYTES + room + for_folders;
        fs_err::File::create(&image)?.set_len(bytes.next_multiple_of(1 << 20))?;
        if !has_contents {
            return allocate(set, file_system, room, &image, vm, artifacts);
        }
        let options = match file_system {
            FileSystem::Ext4 => [ext4_options(set, room), words(&["-d", "."])].concat(),
            FileSystem::Btrfs => words(&["--rootdir", ".", "-U", UUID]),
            FileSystem::Xfs => {
                let prototype = folder.join("prototype");
                fs_err::write(&prototype, xfs_prototype(set))?;
                words(&["-m", &format!("uuid={UUID}"), "-p", &prototype.to_string_lossy()])
            }
            FileSystem::Ufs | FileSystem::Zfs => Vec::new(),
        };
        make(file_system, &options, set.folder(), &image, artifacts)
    })?;
    fit_to_be_uncached(folder.join("image"))
}

/// Gives the files their places in the image, where they stay holes.
fn allocate(
    set: &FileSet,
    file_system: FileSystem,
    room: u64,
    image: &Path,
    vm: &Vm,
    artifacts: &Artifacts,
) -> Result<()> {
    let options = match file_system {
        FileSystem::Ext4 => [ext4_options(set, room), words(&["-O", ext4::FEATURES])].concat(),
        FileSystem::Xfs => words(&["-m", &format!("uuid={UUID}")]),
        _ => words(&["-U", UUID]),
    };
    make(file_system, &options, set.folder(), image, artifacts)?;
    if file_system != FileSystem::Ext4 {
        return vm.allocate_files(image, set.catalog().recipe(), file_system, artifacts.stop);
    }
    let manifest = fs_err::read(set.folder().join(fileset::MANIFEST))?;
    ext4::fill(image, set.catalog(), &manifest).context("cannot lay the files out")?;
    // With -p it mends only what follows from the inodes, and exits 1 for that.
    let mut check = tool::command("e2fsck", "e2fsprogs")?;
    check.arg("-fpD").arg(image);
    match tool::run_to_its_end(check, artifacts.stop)? {
        (status, _) if matches!(status.code(), Some(0 | 1)) => Ok(()),
        (_, complaint) => Err(Error::environment(format!("e2fsck refused the image: {complaint}"))),
    }
}

/// A qcow2 with only the blocks that the image has. It is for ext4, which reads no block of metadata
/// that is all zeros.
pub(crate) fn metadata_of(image: &Path, artifacts: &Artifacts) -> Result<PathBuf> {
    let key = format!(
        "{}-metadata",
        image.parent().and_then(Path::file_name).unwrap_or_default().display()
    );
    let convert = |folder: &Path| {
        let mut command = tool::command("qemu-img", "qemu-utils")?;
        command.args([
            "convert",
            "-f",
            "raw",
            "-O",
            "qcow2",
            "-o",
            &format!("cluster_size={}", ext4::BLOCK),
        ]);
        command.arg(image).arg(folder.join("image"));
        tool::run(command, artifacts.stop).map(drop)
    };
    Ok(artifacts.folder("disks", &key, convert)?.join("image"))
}

pub(crate) fn fit_to_be_uncached(image: PathBuf) -> Result<PathBuf> {
    sys::require_direct_reads(&image).context(format_args!(
        "the host would cache {} a second time; choose a --work-dir on a disk with ext4, xfs or btrfs",
        image.display()
    ))?;
    Ok(image)
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}

fn ext4_options(set: &FileSet, room: u64) -> Vec<String> {
    let (files, footprint) = (set.catalog().files(), set.catalog().footprint_bytes());
    let folders = files.iter().flat_map(|file| Path::new(&file.path).ancestors().skip(1));
    let (folders, files) = (HashSet::<&Path>::from_iter(folders).len() as u64, files.len() as u64);
    let inodes = (files + files.max(folders) + 2 * (room / (footprint / files).max(4096)) + 1024)
        .to_string();
    // A journal that is never used can stay a hole.
    let extended =
        format!("hash_seed={UUID},{}", if room > 0 { EAGER } else { "lazy_journal_init=1" });
    let [block, inode] = [ext4::BLOCK, ext4::INODE].map(|bytes| bytes.to_string());
    words(&["-b", &block, "-I", &inode, "-m", "0", "-U", UUID, "-E", &extended, "-N", &inodes])
}

/// Runs the file system's mkfs in `folder`. Newer programs default to features that older kernels
/// cannot mount, and older programs do not know the options that turn them off; so each set of
/// those options is tried in turn.
fn make(
    file_system: FileSystem,
    options: &[String],
    folder: &Path,
    image: &Path,
    artifacts: &Artifacts,
) -> Result<()> {
    let (program, package, usual, for_old_kernels): (_, _, _, &[&str]) = match file_system {
        FileSystem::Ext4 => {
            ("mke2fs", "e2fsprogs", "-qF -t ext4", &["-O ^orphan_file,^metadata_csum_seed"])
        }
        FileSystem::Btrfs => {
            ("mkfs.btrfs", "btrfs-progs", "-qf --metadata single", &["-O ^block-group-tree"])
        }
        FileSystem::Xfs => (
            "mkfs.xfs",
            "xfsprogs",
            "-qf",
            &[
                "-i nrext64=0,exchange=0 -n parent=0 -m metadir=0",
                "-i nrext64=0,exchange=0 -n parent=0",
                "-i nrext64=0",
            ],
        ),
        FileSystem::Ufs | FileSystem::Zfs => return Err(file_system.not_on("Linux")),
    };
    let make_with = |features: &str| {
        let mut command = tool::command(program, package)?;
        command.args(usual.split(' ').chain(features.split_whitespace())).args(options);
        command.current_dir(folder).arg(image);
        tool::run(command, artifacts.stop).map(drop)
    };
    match for_old_kernels.iter().any(|features| make_with(features).is_ok()) {
        true => Ok(()),
        false => make_with(""),
    }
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
        let options = match file_system {
            FileSystem::Ext4 => words(&["-E", EAGER]),
            FileSystem::Xfs => words(&["-m", &format!("uuid={OTHER_UUID}")]),
            _ => Vec::new(),
        };
        make(file_system, &options, folder, &image, artifacts)
    })?;
    Ok(folder.join("image"))
}
