//! A FreeBSD guest's other disks. Only FreeBSD can write its file systems, so a guest makes them.

use std::io::{self, Write};
use std::path::PathBuf;

use fileset::FileSet;
use tar::{Builder, EntryType};
use trial::Result;

use super::super::agentless::header;
use super::booted::{Booted, call};
use crate::guest::freebsd::{Drive, Machine};
use crate::guest::{Artifacts, disk_image, qemu};
use crate::spec::{Digest, FileSystem};

pub(super) const FILES_DISK: &str = "vtbd1";
/// ZFS keeps this much for itself, even of a small pool. Unused space is a hole in the image.
const SPARE_BYTES: u64 = 512 << 20;
/// Both file systems may round a file up to such a block, and UFS has an inode for each two.
const BYTES_PER_FILE: u64 = 16 << 10;

/// The disk is made once for each image, so every boot sees the same layout.
pub(super) fn with_files(
    set: &FileSet,
    file_system: FileSystem,
    machine: &Machine,
    image_key: &str,
    artifacts: &Artifacts,
) -> Result<PathBuf> {
    let catalog = set.catalog();
    let key = format!("{file_system}-{}", Digest::of(&(catalog.recipe(), image_key)));
    let folder = artifacts.folder("disks", &key, |folder| {
        let (image, footprint) = (folder.join("image"), catalog.footprint_bytes());
        fileset::require_space(folder, footprint + footprint / 20)?;
        let bytes = footprint + footprint / 5 + BYTES_PER_FILE * catalog.files().len() as u64;
        fs_err::File::create(&image)?.set_len((bytes + SPARE_BYTES).next_multiple_of(1 << 20))?;
        let maker = Machine {
            drives: vec![Drive::Written(image)],
            memory: qemu::ROOMY_MEMORY,
            host_cpus: Vec::new(),
            ..machine.clone()
        };
        let fill = [call!("prefer_tsc"), call!("fill_disk", file_system, FILES_DISK)];
        let booted = Booted::new(&maker, None, artifacts.stop)?;
        booted.shell.feed(&fill, |input| archive(set, input, artifacts)).map(drop)
    })?;
    disk_image::fit_to_be_uncached(folder.join("image"))
}

fn archive(set: &FileSet, output: &mut dyn Write, artifacts: &Artifacts) -> io::Result<()> {
    let mut archive = Builder::new(output);
    let paths = set.catalog().files().iter().map(|file| file.path.as_str());
    for path in paths.chain([fileset::MANIFEST]) {
        crate::wait::check_stop(artifacts.stop).map_err(io::Error::other)?;
        let file = fs_err::File::open(set.folder().join(path))?;
        archive.append_data(&mut header(EntryType::Regular, file.metadata()?.len()), path, file)?;
    }
    archive.finish()
}

/// A disk of zeros, on which each boot makes a file system.
pub(super) fn blank(artifacts: &Artifacts) -> Result<PathBuf> {
    let folder = artifacts.folder("disks", "blank", |folder| {
        Ok(fs_err::File::create(folder.join("image"))?
            .set_len(disk_image::SCENARIO_DISK_BYTES + (1 << 30))?)
    })?;
    Ok(folder.join("image"))
}
