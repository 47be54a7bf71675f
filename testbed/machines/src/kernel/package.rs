//! Kernel packages of Debian, Fedora and Arch, read without their tools and never installed.

use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use agent::spec::Digest;
use trial::{Error, ErrorKind, Result};

use super::{Kernel, deb, file_name, files_in};
use crate::artifacts::Artifacts;

/// The packages of a split kernel that Fedora and RHEL have. `kernel` itself is then empty.
const RPM_PARTS: [&str; 4] = ["-modules-core", "-modules-extra", "-modules", "-core"];
/// Words in the names of a kernel's packages that are of no use for a boot.
const NOT_FOR_BOOTING: [&str; 6] = ["headers", "devel", "doc", "docs", "debuginfo", "tools"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Deb,
    Rpm,
    Pacman,
}

impl Format {
    pub(super) fn of(path: &Path) -> Option<Self> {
        match file_name(path).rsplit_once('.')? {
            (_, "deb") => Some(Self::Deb),
            (_, "rpm") => Some(Self::Rpm),
            (name, "zst" | "xz" | "gz") if name.ends_with(".pkg.tar") => Some(Self::Pacman),
            _ => None,
        }
    }
}

/// Whether an rpm or a package of Arch's is worth a look, where a glob has found several.
pub(super) fn may_boot(package: &Path) -> bool {
    !file_name(package).split('-').any(|word| NOT_FOR_BOOTING.contains(&word))
}

/// A package, and the other parts of its kernel that lie beside it, whichever of them it is.
pub(super) fn with_other_parts(package: PathBuf) -> Vec<PathBuf> {
    // An rpm is called NAME-VERSION-RELEASE.ARCH.rpm.
    let whole = file_name(&package);
    let name_end = whole.rmatch_indices('-').nth(1).filter(|_| whole.ends_with(".rpm"));
    let Some((name, ending)) = name_end.map(|(end, _)| whole.split_at(end)) else {
        return vec![package];
    };
    let base = RPM_PARTS.iter().find_map(|part| name.strip_suffix(part)).unwrap_or(name);
    let parts = [""].into_iter().chain(RPM_PARTS.into_iter().rev());
    let paths = parts.map(|part| package.with_file_name(format!("{base}{part}{ending}")));
    paths.filter(|path| path.exists()).collect()
}

/// The kernel that these packages make up together.
pub(super) fn kernel(packages: &[PathBuf], artifacts: &Artifacts) -> Result<Kernel> {
    let folders = packages.iter().map(|one| unpack(one, artifacts)).collect::<Result<Vec<_>>>()?;
    let find = |stem: &str| {
        files_in(&folders).find(|path| file_name(path).split('-').next() == Some(stem))
    };
    let image = find("vmlinuz").ok_or_else(|| {
        let first = packages.first().map_or(Path::new(""), PathBuf::as_path);
        let remedy = match Format::of(first) {
            Some(Format::Rpm) => {
                "a split kernel needs its kernel-core and kernel-modules-core packages beside it"
            }
            Some(Format::Pacman) => "name the package linux, or one like linux-lts",
            _ => "a split kernel needs its linux-binary, linux-modules and linux-base packages",
        };
        Error::input(format!("{} holds no kernel image; {remedy}", file_name(first)))
    })?;
    let config = find("config");
    Kernel::new(image, folders, config)
        .map_err(|error| error.if_of(ErrorKind::Subject, Error::input))
}

/// Only plain files come out. They are all that is needed, and cannot lead outside the folder.
fn unpack(package: &Path, artifacts: &Artifacts) -> Result<PathBuf> {
    artifacts.folder("packages", &Digest::default().add_file(package)?.key(), |folder| {
        let open = || std::fs::File::open(package).map(BufReader::new);
        let (unpacked, kind) = match Format::of(package) {
            Some(Format::Rpm) => (open().and_then(|rpm| unpack_rpm(rpm, folder)), "rpm"),
            Some(Format::Pacman) => {
                let tar = open().and_then(input::decompressed).map(tar::Archive::new);
                (tar.and_then(|tar| unpack_tar(tar, folder)), "Arch")
            }
            _ => (deb::with_member(package, "data.tar", |tar| unpack_tar(tar, folder)), "Debian"),
        };
        unpacked.map_err(|cause| match cause.kind() {
            io::ErrorKind::StorageFull => {
                Error::environment(format!("no room to unpack {}", package.display()))
            }
            _ => Error::input(format!(
                "{} is not a whole {kind} package ({cause}); fetch it again",
                package.display()
            )),
        })
    })
}

fn unpack_tar(mut tar: tar::Archive<impl Read>, folder: &Path) -> io::Result<()> {
    for entry in tar.entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() {
            entry.unpack_in(folder)?;
        }
    }
    Ok(())
}

/// An rpm is a lead of 96 bytes, a signature padded to a multiple of 8, a header, and a compressed
/// cpio archive.
fn unpack_rpm(mut rpm: impl Read, folder: &Path) -> io::Result<()> {
    rpm.read_exact(&mut [0; 96])?;
    for alignment in [8, 1] {
        let mut start = [[0; 4]; 4];
        rpm.read_exact(start.as_flattened_mut())?;
        let [0x8ead_e801, _, entries, bytes] =
            start.map(|word| u64::from(u32::from_be_bytes(word)))
        else {
            return Err(io::Error::other("it has no header"));
        };
        let length = (16 * entries + bytes).next_multiple_of(alignment);
        io::copy(&mut (&mut rpm).take(length), &mut io::sink())?;
    }
    let mut archive = input::decompressed(rpm)?;
    loop {
        let mut member = cpio::NewcReader::new(archive)?;
        let entry = member.entry();
        if entry.is_trailer() {
            return Ok(());
        }
        let is_name = |part: &Component| matches!(part, Component::Normal(_));
        let path =
            folder.join(PathBuf::from_iter(Path::new(entry.name()).components().filter(is_name)));
        // Of a file's hard links, all but the last are empty.
        if entry.mode() & 0o170_000 == 0o100_000 && entry.file_size() > 0 {
            path.parent().map(std::fs::create_dir_all).transpose()?;
            io::copy(&mut member, &mut std::fs::File::create(path)?)?;
        }
        archive = member.finish()?;
    }
}
