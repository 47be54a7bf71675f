//! A guest's whole root file system: coldserve, other programs, their libraries, and modules.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use agent::process::tool;
use agent::spec::Digest;
use agent::spec::guest_layout::{FILES, INIT, MODULES, PROGRAM, SCENARIO_DISK, SCRATCH};
use trial::{Error, Result};

use super::payload::Payload;
use crate::artifacts::Artifacts;
use crate::kernel::Module;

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
    let own = agent::process::own_program()?;
    let mut files =
        BTreeMap::from([(PathBuf::from(PROGRAM), agent::sys::elf::loadable_part(&own)?)]);
    let mut paths = BTreeSet::from_iter(payload.programs.iter().chain(&payload.files).cloned());
    for program in payload.programs.iter().chain([&own]) {
        paths.extend(libraries(program, artifacts)?);
    }
    for path in paths {
        check_visible(&path, payload)?;
        let bytes = fs_err::read(&path)?;
        files.entry(path).or_insert(bytes);
    }
    for (position, module) in modules.into_iter().enumerate() {
        files.insert(format!("{MODULES}/{position:03}-{}", module.name).into(), module.bytes);
    }
    for (path, text) in ACCOUNTS {
        files.entry(path.into()).or_insert(text.into());
    }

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
    if !is_module && !agent::sys::elf::is_dynamic(program)? {
        return Ok(Vec::new());
    }
    let mut ldd = tool::command("ldd", "libc-bin")?;
    // The guest's loader has no such path, so it must find each library where the system keeps it.
    ldd.env_remove("LD_LIBRARY_PATH").env_remove("LD_PRELOAD").arg(program);
    Ok(paths_in(&tool::run(ldd, artifacts.stop)?))
}

/// The files that `ldd` lists. Where /lib64 is a link, the loader has a path on each side of the
/// arrow, and programs ask for the first.
fn paths_in(listing: &str) -> Vec<PathBuf> {
    let entries = listing.lines().filter_map(|line| Some(line.trim().rsplit_once(" (")?.0));
    let names = entries.flat_map(|entry| entry.split(" => "));
    names.filter(|name| name.starts_with('/')).map(Into::into).collect()
}

/// Fails for a file that the guest would hide under a file system of its own.
fn check_visible(path: &Path, payload: &Payload) -> Result<()> {
    let disks = [(SCRATCH, payload.writable_disk), (SCENARIO_DISK, payload.scenario_disk)];
    let disks = disks.into_iter().filter_map(|(point, is_there)| is_there.then_some(point));
    let mut points = ["/dev", "/proc", "/sys", FILES].into_iter().chain(disks);
    points.find(|point| path.starts_with(point)).map_or(Ok(()), |point| {
        Err(Error::input(format!(
            "{} cannot go into a guest, which has its own {point}; copy it to another folder",
            path.display()
        )))
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loader_is_found_as_debian_and_as_arch_list_it() {
        let start =
            "\tlinux-vdso.so.1 (0x7ffd)\n\tlibc.so.6 => /usr/lib (old)/libc.so.6 (0x7f01)\n";
        let (libc, loader) = ("/usr/lib (old)/libc.so.6", "/lib64/ld-linux-x86-64.so.2");
        assert_eq!(
            paths_in(&format!("{start}\t{loader} (0x7f02)\n")),
            [libc, loader].map(Path::new)
        );
        let real = "/usr/lib64/ld-linux-x86-64.so.2";
        assert_eq!(
            paths_in(&format!("{start}\t{loader} => {real} (0x7f02)\n\tlibz.so => not found\n")),
            [libc, loader, real].map(Path::new)
        );
    }

    #[test]
    fn a_file_that_a_mount_would_hide_is_refused() {
        let is_visible = |path: &str, writable_disk| {
            check_visible(Path::new(path), &Payload { writable_disk, ..Payload::default() }).is_ok()
        };
        assert!(is_visible("/tmp/a", true) && is_visible("/devel/a", true));
        assert!(is_visible("/scratch/a", false) && !is_visible("/scratch/a", true));
        assert!(!is_visible("/dev/shm/a", false));
    }
}
