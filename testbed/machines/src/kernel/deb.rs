//! The parts of a Debian package, and which part of a kernel it is.

use std::io::{self, BufReader, Read};
use std::path::Path;

use super::file_name;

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

pub(super) fn with_member<T>(
    deb: &Path,
    stem: &str,
    read: impl FnOnce(Tar) -> io::Result<T>,
) -> io::Result<T> {
    let mut archive = ar::Archive::new(BufReader::new(std::fs::File::open(deb)?));
    while let Some(member) = archive.next_entry().transpose()? {
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        if name.starts_with(stem) {
            return read(tar::Archive::new(input::decompressed(member)?));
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
