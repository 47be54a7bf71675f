//! A guest's whole root file system: coldserve, other programs, their libraries, and modules.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use trial::Result;

use super::payload::Payload;
use crate::agent;
use crate::guest::Artifacts;
use crate::guest::kernel::Module;
use crate::process::tool;
use crate::spec::Digest;
use crate::spec::guest_layout::{INIT, MODULES, PROGRAM};

/// Modes, as cpio has them.
const FOLDER: u32 = 0o040_755;
const FILE: u32 = 0o100_755;
const LINK: u32 = 0o120_777;

/// Servers such as nginx insist on knowing the user that they run as.
const ACCOUNTS: [(&str, &str); 2] = [
    (
        "/etc/passwd",
        "root:x:0:0::/:/bin/sh\nwww-data:x:33:33::/:/bin/false\nnobody:x:65534:65534::/:/bin/false\n",
    ),
    ("/etc/group", "root:x:0:\nwww-data:x:33:\nnogroup:x:65534:\n"),
];

pub(super) fn build(
    modules: Vec<Module>,
    payload: &Payload,
    artifacts: &Artifacts,
) -> Result<PathBuf> {
    let own = agent::own_program()?;
    let mut files =
        BTreeMap::from([(PathBuf::from(PROGRAM), crate::sys::elf::loadable_part(&own)?)]);
    let mut paths = BTreeSet::from_iter(payload.programs.iter().chain(&payload.files).cloned());
    for program in payload.programs.iter().chain([&own]) {
        paths.extend(libraries(program, artifacts)?);
    }
    for path in paths {
        let bytes = fs_err::read(&path)?;
        files.entry(path).or_insert(bytes);
    }
    for (position, module) in modules.into_iter().enumerate() {
        files.insert(format!("{MODULES}/{position:03}-{}", module.name).into(), module.bytes);
    }
    files.extend(ACCOUNTS.map(|(path, text)| (path.into(), text.into())));

    let mut digest = Digest::default();
    for (path, bytes) in &files {
        digest.add(path.as_os_str().as_encoded_bytes()).add(bytes);
    }
    // Not compressed: under emulation, undoing that would take longer than the rest of the boot.
    let write = |folder: &Path| {
        Ok(write_archive(&files, BufWriter::new(fs_err::File::create(folder.join("cpio"))?))?)
    };
    Ok(artifacts.folder("initramfs", &digest.key(), write)?.join("cpio"))
}

fn libraries(program: &Path, artifacts: &Artifacts) -> Result<Vec<PathBuf>> {
    let is_module = program.extension().is_some_and(|ending| ending == "so");
    if !is_module && !crate::sys::elf::is_dynamic(program)? {
        return Ok(Vec::new());
    }
    let mut ldd = tool::command("ldd", "libc-bin")?;
    // The guest's loader has no such path, so it must find each library where the system keeps it.
    ldd.env_remove("LD_LIBRARY_PATH").env_remove("LD_PRELOAD").arg(program);
    let listing = tool::run(ldd, artifacts.stop)?;
    let path = |line: &str| Some(line[line.find('/')?..line.rfind(" (")?].into());
    Ok(listing.lines().filter_map(path).collect())
}

fn write_archive(files: &BTreeMap<PathBuf, Vec<u8>>, mut out: impl Write) -> io::Result<()> {
    let mut add = |path: &Path, mode: u32, bytes: &[u8]| {
        let entry = cpio::NewcBuilder::new(&format!(".{}", path.display())).mode(mode);
        let mut writer =
            entry.write(&mut out, u32::try_from(bytes.len()).map_err(io::Error::other)?);
        writer.write_all(bytes)?;
        writer.finish().map(drop)
    };
    let folders: BTreeSet<_> = files.keys().flat_map(|path| path.ancestors().skip(1)).collect();
    folders.into_iter().try_for_each(|folder| add(folder, FOLDER, &[]))?;
    files.iter().try_for_each(|(path, bytes)| add(path, FILE, bytes))?;
    add(Path::new(INIT), LINK, PROGRAM.as_bytes())?;
    cpio::newc::trailer(&mut out)?.flush()
}
