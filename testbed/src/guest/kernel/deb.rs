//! Debian kernel packages, read without dpkg and never installed.

use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use trial::{Error, Result};

use super::{Kernel, file_name, files_in};
use crate::guest::Artifacts;
use crate::spec::Digest;

/// The packages that one kernel may be split into, as `linux-PART-RELEASE`. Longer names first.
pub(super) const PARTS: [&str; 7] =
    ["image-unsigned", "image", "binary-unsigned", "binary", "modules-extra", "modules", "base"];

/// Which part of which kernel a package is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Part {
    pub(super) part: &'static str,
    pub(super) release: String,
}

impl Part {
    /// `None` for headers, debugging symbols and all else that is not needed to boot.
    pub(super) fn of(package: &str) -> Option<Self> {
        let name = package.strip_prefix("linux-").filter(|name| !name.ends_with("-dbg"))?;
        PARTS.into_iter().find_map(|part| {
            let release = name.strip_prefix(part)?.strip_prefix('-')?;
            Some(Self { part, release: release.trim_end_matches("-unsigned").to_owned() })
        })
    }
}

/// The value of a field in a control file, or in what `apt-cache show` prints.
pub(super) fn field<'a>(control: &'a str, name: &str) -> Option<&'a str> {
    control.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

type Tar<'a> = tar::Archive<Box<dyn Read + 'a>>;

fn with_member<T>(
    deb: &Path,
    stem: &str,
    read: impl FnOnce(Tar) -> io::Result<T>,
) -> io::Result<T> {
    let mut archive = ar::Archive::new(BufReader::new(std::fs::File::open(deb)?));
    while let Some(member) = archive.next_entry().transpose()? {
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        if name.starts_with(stem) {
            return read(tar::Archive::new(trial::decompressed(member)?));
        }
    }
    Err(io::Error::other(format!("it has no {stem}")))
}

pub(super) fn control(deb: &Path) -> io::Result<String> {
    with_member(deb, "control.tar", |mut tar| {
        let mut text = String::new();
        for entry in tar.entries()? {
            let entry = entry?;
            if file_name(&entry.path()?) == "control" {
                entry.take(1 << 20).read_to_string(&mut text)?;
            }
        }
        Ok(text)
    })
}

fn unpack(deb: &Path, artifacts: &Artifacts) -> Result<PathBuf> {
    artifacts.folder("packages", &Digest::default().add_file(deb)?.key(), |folder| {
        let unpacked = with_member(deb, "data.tar", |mut tar| {
            tar.entries()?.try_for_each(|entry| {
                let mut entry = entry?;
                // Plain files are all that is needed, and cannot lead outside the folder.
                if entry.header().entry_type().is_file() {
                    entry.unpack_in(folder)?;
                }
                Ok(())
            })
        });
        unpacked.map_err(|cause| match cause.kind() {
            io::ErrorKind::StorageFull => {
                Error::environment(format!("no room to unpack {}", deb.display()))
            }
            _ => {
                Error::subject(format!("{} is not a whole Debian package: {cause}", deb.display()))
            }
        })
    })
}

/// The kernel that these packages make up together.
pub(super) fn kernel(debs: &[PathBuf], artifacts: &Artifacts) -> Result<Kernel> {
    let folders = debs.iter().map(|deb| unpack(deb, artifacts)).collect::<Result<Vec<_>>>()?;
    let find = |stem: &str| {
        files_in(&folders).find(|path| file_name(path).split('-').next() == Some(stem))
    };
    let image = find("vmlinuz").ok_or_else(|| {
        Error::subject(format!(
            "{} holds no kernel image; a split kernel needs its linux-binary, linux-modules and linux-base packages",
            debs.first().map_or("", |deb| file_name(deb))
        ))
    })?;
    let config = find("config");
    Kernel::new(image, folders, config)
}
