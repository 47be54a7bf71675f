//! A user's own disk image, which is only ever read.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use agent::Stop;
use agent::process::{Scratch, tool};
use agent::spec::{Bases, Digest};
use serde_json::Value;
use trial::{Error, ErrorKind, Result};

/// The first 34 sectors hold an MBR and a whole GPT.
const PARTITION_TABLE_SECTORS: usize = 34;
const SECTOR: usize = 512;
/// All of FreeBSD's GPT partition types for file systems end in these bytes.
const FREEBSD_GPT_TYPES: [u8; 12] =
    [0xcf, 0x6e, 0xd6, 0x11, 0x8f, 0xf8, 0x00, 0x02, 0x2d, 0x09, 0x71, 0x2b];
const FREEBSD_MBR_TYPE: u8 = 0xa5;
const XZ_MAGIC: &[u8] = b"\xfd7zX";

#[derive(Clone, Debug)]
pub(crate) struct Image {
    pub path: PathBuf,
}

impl Image {
    pub(crate) fn find(name: &Path, bases: &Bases) -> Result<Self> {
        let missing = || Error::input(format!("there is no image {}", name.display()));
        let path = std::path::absolute(bases.find(name).ok_or_else(missing)?)?;
        let mut magic = Vec::new();
        fs_err::File::open(&path)
            .and_then(|file| file.take(XZ_MAGIC.len() as u64).read_to_end(&mut magic))
            .map_err(Error::input)?;
        if magic == XZ_MAGIC {
            let name = path.display();
            return Err(Error::input(format!("{name} is compressed; unpack it with xz first")));
        }
        Ok(Self { path })
    }

    /// QEMU's name for it, such as `vpc` for a VHD.
    pub(crate) fn format(&self, stop: Stop) -> Result<String> {
        let mut command = qemu_img()?;
        command.args(["info", "--force-share", "--output=json"]).arg(&self.path);
        let info: Value = serde_json::from_str(&self.inspect(command, stop)?).unwrap_or_default();
        let unknown =
            || Error::environment(format!("qemu-img names no format for {}", self.name()));
        info["format"].as_str().map(Into::into).ok_or_else(unknown)
    }

    fn inspect(&self, qemu_img: Command, stop: Stop) -> Result<String> {
        let blame = |error| Error::input(format!("{} is no disk image: {error}", self.name()));
        tool::run(qemu_img, stop).map_err(|error| error.if_of(ErrorKind::Environment, blame))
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
        command.args([
            "dd",
            "-f",
            &self.format(stop)?,
            &format!("count={PARTITION_TABLE_SECTORS}"),
        ]);
        command.arg(format!("if={}", self.path.display())).arg("of=table");
        command.current_dir(folder.path());
        self.inspect(command, stop)?;
        Ok(lists_freebsd(&fs_err::read(folder.path().join("table"))?))
    }

    /// Makes a qcow2 file that starts as this image, and keeps what is written to it.
    pub(super) fn overlay(&self, path: &Path, stop: Stop) -> Result<()> {
        let mut command = qemu_img()?;
        command.args(["create", "-q", "-f", "qcow2", "-F", &self.format(stop)?, "-b"]);
        command.arg(&self.path).arg(path);
        tool::run(command, stop).map(drop)
    }
}

fn qemu_img() -> Result<Command> {
    tool::command("qemu-img", "qemu-utils")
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
