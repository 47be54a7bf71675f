//! A kernel's source that comes without its history: a tar archive, or a Debian package of one.

use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use agent::process::tool;
use agent::spec::Digest;
use trial::{Error, Result};

use super::git::git;
use super::package::Format;
use super::{deb, file_name};
use crate::artifacts::Artifacts;

/// With a fixed author and date, one archive gives one commit on every machine.
const SIGNATURE: [(&str, &str); 3] =
    [("NAME", "coldserve"), ("EMAIL", ""), ("DATE", "2000-01-01T00:00Z")];

/// A bare repository whose one commit is the archive's top folder, so that it builds as others do.
pub(super) fn repository(archive: &Path, artifacts: &Artifacts) -> Result<PathBuf> {
    artifacts.folder("sources", &Digest::default().add_file(archive)?.key(), |folder| {
        let unpacked = folder.join("unpacked");
        let tree = unpack(archive, &unpacked).map_err(|cause| match cause.kind() {
            io::ErrorKind::StorageFull => {
                Error::environment(format!("no room to unpack {}", archive.display()))
            }
            _ => Error::input(format!(
                "{} is not a kernel's source ({cause}); name a git repository, a tar archive or a linux-source package, \
                 and fetch it again if it was cut short",
                archive.display()
            )),
        })?;
        let run = |arguments: &[&str], tree: Option<&Path>| {
            let mut command = git(folder)?;
            command.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
            for (key, value) in SIGNATURE {
                command.envs(["AUTHOR", "COMMITTER"].map(|who| (format!("GIT_{who}_{key}"), value)));
            }
            command.env("GIT_DIR", ".").envs(tree.map(|tree| ("GIT_WORK_TREE", tree)));
            command.args(["-c", "core.compression=0", "-c", "gc.auto=0"]).args(arguments);
            tool::run(command, artifacts.stop)
        };
        let tree = std::path::absolute(tree)?;
        run(&["init", "--quiet", "--bare"], None)?;
        run(&["add", "--force", "--all"], Some(&tree))?;
        run(&["commit", "--quiet", "--message=The archive"], Some(&tree))?;
        Ok(fs_err::remove_dir_all(unpacked)?)
    })
}

/// Returns the folder that has the top Makefile.
fn unpack(archive: &Path, folder: &Path) -> io::Result<PathBuf> {
    let untar = |tar: &mut dyn Read| tar::Archive::new(input::decompressed(tar)?).unpack(folder);
    if Format::of(archive) == Some(Format::Deb) {
        deb::with_member(archive, "data.tar", |mut package| {
            let is_source = |path: &Path| {
                file_name(path).starts_with("linux-source-") && file_name(path).contains(".tar")
            };
            let mut files = package.entries()?.map_while(io::Result::ok).filter(|entry| {
                entry.header().entry_type().is_file()
                    && entry.path().is_ok_and(|path| is_source(&path))
            });
            untar(&mut files.next().ok_or(io::Error::other("it holds no archive"))?)
        })?;
    } else {
        untar(&mut BufReader::new(std::fs::File::open(archive)?))?;
    }
    let inner = std::fs::read_dir(folder)?
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut tops = [folder.into()].into_iter().chain(inner.map(|entry| entry.path()));
    tops.find(|top| top.join("Makefile").is_file()).ok_or(io::Error::other("it has no Makefile"))
}
