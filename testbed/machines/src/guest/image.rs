//! A user's own disk image, which is only ever read.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use agent::Stop;
use agent::process::{Scratch, tool};
use agent::spec::{Bases, Digest};
use trial::{Error, Result};

/// The first 34 sectors hold an MBR and a whole GPT.
const PARTITION_TABLE_SECTORS: usize = 34;
const SECTOR: usize = 512;
/// All of FreeBSD's GPT partition types for file systems end in these bytes.
const FREEBSD_GPT_TYPES: [u8; 12] =
    [0xcf, 0x6e, 0xd6, 0x11, 0x8f, 0xf8, 0x00, 0x02, 0x2d, 0x09, 0x71, 0x2b];
const FREEBSD_MBR_TYPE: u8 = 0xa5;

#[derive(Clone, Debug)]
pub(crate) struct Image {
    pub path: PathBuf,
    pub format: &'static str,
}

impl Image {
    pub(crate) fn find(name: &Path, bases: &Bases) -> Result<Self> {
        let missing = || Error::input(format!("there is no image {}", name.display()));
        let path = std::path::absolute(bases.find(name).ok_or_else(missing)?)?;
        Ok(Self { format: format_of(&path)?, path })
    }

    pub(crate) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().display().to_string()
    }

    pub(crate) fn description(&self) -> String {
        format!("{} of {} bytes", self.name(), self.path.metadata().map_or(0, |file| file.len()))
    }

    /// Changes with the file, without a read of its gigabytes.
    pub(crate) fn key(&self) -> Result<String> {
        let file = fs_err::metadata(&self.path)?;
        let name = self.path.to_string_lossy();
        Ok(Digest::of(&(name, file.len(), file.mtime(), file.mtime_nsec())))
    }

    pub(crate) fn has_freebsd(&self, stop: Stop) -> Result<bool> {
        let folder = Scratch::new("coldserve-image-", &std::env::temp_dir())?;
        let mut command = qemu_img()?;
        command.args(["dd", "-f", self.format, &format!("count={PARTITION_TABLE_SECTORS}")]);
        command.arg(format!("if={}", self.path.display())).arg("of=table");
        command.current_dir(folder.path());
        tool::run(command, stop).map_err(|error| {
            error.if_of(trial::ErrorKind::Environment, |error| {
                Error::input(format!("{} is no disk image: {error}", self.name()))
            })
        })?;
        Ok(lists_freebsd(&fs_err::read(folder.path().join("table"))?))
    }

    /// Makes a qcow2 file that starts as this image, and keeps what is written to it.
    pub(super) fn overlay(&self, path: &Path, stop: Stop) -> Result<()> {
        let mut command = qemu_img()?;
        command.args(["create", "-q", "-f", "qcow2", "-F", self.format, "-b"]);
        command.arg(&self.path).arg(path);
        tool::run(command, stop).map(drop)
    }
}

fn qemu_img() -> Result<Command> {
    tool::command("qemu-img", "qemu-utils")
}

fn format_of(image: &Path) -> Result<&'static str> {
    let mut magic = Vec::new();
    fs_err::File::open(image)
        .and_then(|file| file.take(4).read_to_end(&mut magic))
        .map_err(Error::input)?;
    match &magic[..] {
        b"QFI\xfb" => Ok("qcow2"),
        b"KDMV" => Ok("vmdk"),
        b"\xfd7zX" => {
            Err(Error::input(format!("{} is compressed; unpack it with xz first", image.display())))
        }
        _ => Ok("raw"),
    }
}

fn lists_freebsd(table: &[u8]) -> bool {
    let mut mbr_types = table.iter().take(SECTOR).skip(450).step_by(16);
    let mut gpt_entries = table.get(2 * SECTOR..).unwrap_or_default().chunks_exact(128);
    mbr_types.any(|&kind| kind == FREEBSD_MBR_TYPE)
        || gpt_entries.any(|entry| entry[4..16] == FREEBSD_GPT_TYPES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_kind_of_partition_table_can_list_freebsd() {
        let table_with = |offset: usize, bytes: &[u8]| {
            let mut table = vec![0; PARTITION_TABLE_SECTORS * SECTOR];
            table[offset..][..bytes.len()].copy_from_slice(bytes);
            table
        };
        // 516e7cb6-6ecf-11d6-8ff8-00022d09712b, as the fourth entry.
        let ufs = b"\xb6\x7c\x6e\x51\xcf\x6e\xd6\x11\x8f\xf8\x00\x02\x2d\x09\x71\x2b";
        assert!(lists_freebsd(&table_with(1024 + 3 * 128, ufs)));
        assert!(lists_freebsd(&table_with(446 + 16 + 4, &[0xa5])));
        assert!(!lists_freebsd(&table_with(446 + 4, &[0x83, 0xa5])));
        assert!(!lists_freebsd(b"too short"));
    }
}
