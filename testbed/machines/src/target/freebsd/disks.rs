//! A FreeBSD guest's other disks. Only FreeBSD can write its file systems, so files reach it as an
//! archive on a bare disk. Under emulation, that is several times as fast as ssh.

use std::io::{BufWriter, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use agent::spec::{Digest, FileSystem};
use agent::sys::elf::loadable_part;
use agent::wait::check_stop;
use fileset::FileSet;
use tar::{Builder, EntryType};
use trial::Result;

use super::booted::{Booted, call};
use crate::artifacts::Artifacts;
use crate::guest::freebsd::{Drive, Vm};
use crate::guest::{disk_image, qemu};
use crate::ssh::agentless::header;
use crate::ssh::time_to_write;

/// The guest's numbers for its drives.
pub(super) const FILES: usize = 1;
pub(super) const ARCHIVE: usize = 2;
pub(super) const WRITABLE: usize = 3;
/// Where the payload's archive puts the agent.
pub(super) const AGENT: &str = "/coldserve/agent";
/// ZFS keeps a part of any pool for itself. Unused space is a hole in the image.
const SPARE_BYTES: u64 = 512 << 20;
/// UFS makes an inode for about this much of a disk.
const BYTES_PER_FILE: u64 = 16 << 10;
const TAR_BLOCK: u64 = 512;
const PACKAGE_ENDINGS: [&str; 3] = ["pkg", "txz", "tbz"];

type Archive = Builder<BufWriter<fs_err::File>>;

/// The disk is made once for each image, so every boot sees the same layout.
pub(super) fn with_files(
    set: &FileSet,
    file_system: FileSystem,
    room_to_write: u64,
    vm: &Vm,
    image_key: &str,
    artifacts: &Artifacts,
) -> Result<PathBuf> {
    let catalog = set.catalog();
    let (room, suffix) = disk_image::room_for(room_to_write);
    let [files_disk, archive_disk] = [FILES, ARCHIVE].map(|number| vm.system.disk_name(number));
    // A pool of ZFS has its disk's name.
    let digest = Digest::of(&(catalog.recipe(), image_key, &files_disk));
    let key = format!("{file_system}-{digest}{suffix}");
    let folder = artifacts.folder("disks", &key, |folder| {
        let ([image, archive], footprint) =
            (["image", "archive"].map(|name| folder.join(name)), catalog.footprint_bytes());
        fileset::require_space(folder, catalog.disk_bytes() * 11 / 5)?;
        write_archive(&archive, |archive| {
            let paths = catalog.files().iter().map(|file| (file.path.as_str(), Some(file.size)));
            paths.chain([(fileset::MANIFEST, None)]).try_for_each(|(path, size)| {
                check_stop(artifacts.stop)?;
                match size.filter(|_| !catalog.recipe().has_contents()) {
                    Some(size) => append_hole(archive, path, size),
                    None => {
                        let file = fs_err::File::open(set.folder().join(path))?;
                        let mut header = header(EntryType::Regular, file.metadata()?.len());
                        Ok(archive.append_data(&mut header, path, file)?)
                    }
                }
            })
        })?;
        let bytes = footprint + footprint / 5 + BYTES_PER_FILE * catalog.files().len() as u64;
        let spare = SPARE_BYTES + (room as f64 * bytes as f64 / footprint.max(1) as f64) as u64;
        fs_err::File::create(&image)?.set_len((bytes + spare).next_multiple_of(1 << 20))?;
        let maker = Vm {
            drives: vec![Drive::FilesToFill(image), Drive::Snapshot(archive.clone())],
            memory: qemu::ROOMY_MEMORY,
            ..vm.clone()
        };
        let fill = [call!("prefer_tsc"), call!("fill_disk", file_system, files_disk, archive_disk)];
        let longest = Duration::from_secs(300) + time_to_write(bytes);
        Booted::new(&maker, false, &[], artifacts.stop)?.shell.call_within(longest, &fill)?;
        Ok(fs_err::remove_file(archive)?)
    })?;
    disk_image::fit_to_be_uncached(folder.join("image"))
}

/// The agent, and the user's programs and packages.
pub(super) fn payload(
    agent: Option<&Path>,
    programs: &[PathBuf],
    artifacts: &Artifacts,
) -> Result<PathBuf> {
    let mut files = Vec::new();
    for program in programs {
        let is_package = program
            .extension()
            .is_some_and(|ending| PACKAGE_ENDINGS.iter().any(|&kind| ending == kind));
        let folder = Path::new(if is_package { "coldserve/packages" } else { "usr/local/bin" });
        files.push((folder.join(program.file_name().unwrap_or_default()), fs_err::read(program)?));
    }
    if let Some(agent) = agent {
        files.push((AGENT.trim_start_matches('/').into(), loadable_part(agent)?));
    }
    let mut digest = Digest::default();
    for (path, bytes) in &files {
        digest.add(path.as_os_str().as_encoded_bytes()).add(bytes);
    }
    let folder = artifacts.folder("disks", &format!("payload-{}", digest.key()), |folder| {
        write_archive(&folder.join("image"), |archive| {
            files.iter().try_for_each(|(path, bytes)| {
                let mut header = header(EntryType::Regular, bytes.len() as u64);
                header.set_mode(0o755);
                Ok(archive.append_data(&mut header, path, &bytes[..])?)
            })
        })
    })?;
    Ok(folder.join("image"))
}

/// Adds a file of zeros, which takes no room on the host.
fn append_hole(archive: &mut Archive, path: &str, size: u64) -> Result<()> {
    archive.append_data(&mut header(EntryType::Regular, size), path, std::io::empty())?;
    Ok(archive.get_mut().seek_relative(size.next_multiple_of(TAR_BLOCK) as i64)?)
}

fn write_archive(path: &Path, fill: impl FnOnce(&mut Archive) -> Result<()>) -> Result<()> {
    let mut archive = Builder::new(BufWriter::new(fs_err::File::create(path)?));
    fill(&mut archive)?;
    let file = archive.into_inner()?.into_inner().map_err(std::io::Error::from)?;
    // tar reads whole blocks, and a disk refuses one that goes past its end.
    Ok(file.set_len((file.metadata()?.len() + 1).next_multiple_of(1 << 20))?)
}

/// A disk of zeros, on which each boot makes a file system.
pub(super) fn blank(artifacts: &Artifacts) -> Result<PathBuf> {
    let folder = artifacts.folder("disks", "blank", |folder| {
        let bytes = disk_image::SCENARIO_DISK_BYTES + SPARE_BYTES;
        Ok(fs_err::File::create(folder.join("image"))?.set_len(bytes)?)
    })?;
    Ok(folder.join("image"))
}
