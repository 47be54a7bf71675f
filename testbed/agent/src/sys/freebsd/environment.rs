//! What a result depends on besides the experiment, and what would make runs disagree.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use trial::units::rounded_size;
use trial::{Error, Facts, Result, environment};

use super::sysctl;
use crate::spec::Checkup;
use crate::sys::Kernel;

const TEXTS: [(&str, &str); 3] = [
    ("cpu.model", "hw.model"),
    ("clock_source", "kern.timecounter.hardware"),
    ("tcp.congestion_control", "net.inet.tcp.cc.algorithm"),
];
const NUMBERS: [(&str, &str); 12] = [
    ("net.listen_queue", "kern.ipc.somaxconn"),
    ("mincore_mapped", "vm.mincore_mapped"),
    ("cpu.online", "hw.ncpu"),
    ("cpu.mhz", "dev.cpu.0.freq"),
    ("aslr", "kern.elf64.aslr.enable"),
    ("huge_pages.transparent", "vm.pmap.pg_ps_enabled"),
    ("mitigation.meltdown", "vm.pmap.pti"),
    ("mitigation.ibrs_disabled", "hw.ibrs_disable"),
    ("disk.read_max", "vfs.read_max"),
    ("buffer_cache.max", "vfs.maxbufspace"),
    ("vnodes.max", "kern.maxvnodes"),
    ("arc.max", "kstat.zfs.misc.arcstats.c_max"),
];

fn unreadable(name: &str) -> Error {
    Error::environment(format!("cannot read the sysctl {name}"))
}

pub fn kernel() -> Result<Kernel> {
    let read = |name| sysctl::text(name).ok_or_else(|| unreadable(name));
    let build = read("kern.version")?.lines().next().unwrap_or_default().to_owned();
    Ok(Kernel { release: read("kern.osrelease")?, build, arguments: String::new() })
}

pub fn memory_bytes() -> Result<u64> {
    sysctl::number("hw.physmem").ok_or_else(|| unreadable("hw.physmem"))
}

/// What a program could take. Without swap, the pages of other programs are not among it.
pub fn available_bytes() -> Option<u64> {
    let queues = ["vm.stats.vm.v_free_count", "vm.stats.vm.v_inactive_count"];
    let pages: u64 = queues.into_iter().map(sysctl::number).sum::<Option<_>>()?;
    Some(pages * crate::sys::page_bytes() as u64)
}

pub fn machine() -> String {
    let [name, model] =
        ["kern.hostname", "hw.model"].map(|name| sysctl::text(name).unwrap_or_default());
    format!("{name}, {model}, {} CPUs", sysctl::number("hw.ncpu").unwrap_or(0))
}

pub(super) struct Mount {
    kind: String,
    /// A device, or a ZFS dataset.
    pub(super) source: String,
}

/// `folder` need not exist yet.
pub(super) fn mount_of(folder: &Path) -> Option<Mount> {
    folder.ancestors().find_map(|path| {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: `statfs` is plain data, which the call fills, with names that end in a zero.
        unsafe {
            let mut mount: libc::statfs = std::mem::zeroed();
            let text = |name: &[libc::c_char]| {
                CStr::from_ptr(name.as_ptr()).to_string_lossy().into_owned()
            };
            (libc::statfs(path.as_ptr(), &raw mut mount) == 0).then(|| Mount {
                kind: text(&mount.f_fstypename),
                source: text(&mount.f_mntfromname),
            })
        }
    })
}

fn file_system(folder: &Path) -> Option<String> {
    mount_of(folder).map(|mount| mount.kind)
}

/// ZFS caches files in its ARC, where `mincore` does not look.
pub fn hides_its_cache(folder: &Path) -> bool {
    file_system(folder).is_some_and(|name| name == "zfs")
}

pub fn describe(folder: &Path) -> Result<Facts> {
    let kernel = kernel()?;
    let known = [
        ("coldserve.version", Some(env!("CARGO_PKG_VERSION").into())),
        (environment::MACHINE, Some(machine())),
        ("kernel.name", Some("FreeBSD".into())),
        ("kernel.release", Some(kernel.release)),
        ("kernel.build", Some(kernel.build)),
        ("memory.total", Some(rounded_size(memory_bytes()?))),
        ("file_system", file_system(folder)),
    ];
    let texts = TEXTS.map(|(key, name)| (key, sysctl::text(name)));
    let numbers =
        NUMBERS.map(|(key, name)| (key, sysctl::number(name).map(|number| number.to_string())));
    let all = known.into_iter().chain(texts).chain(numbers);
    let mut facts: Facts =
        all.map(|(key, value)| (key.to_owned(), value.unwrap_or("absent".into()))).collect();
    let configuration = sysctl::text("kern.conftxt").unwrap_or_default();
    let options =
        configuration.lines().filter_map(|line| line.strip_prefix("options")).map(str::trim);
    let options = options.map(|option| option.split_once('=').unwrap_or((option, "y")));
    facts.extend(options.map(|(option, value)| (format!("CONFIG_{option}"), value.to_owned())));
    Ok(facts)
}

pub fn noise() -> Vec<Checkup> {
    let settings = [
        ("ASLR", "kern.elf64.aslr.enable", "set it to 0; it matters only for CPU-bound results"),
        ("swap", "vm.nswapdev", "swapoff -a"),
        (
            "hidden cache",
            "vm.mincore_mapped",
            "set it to 0, or `offload` takes every request for a miss",
        ),
    ];
    let checkup = |(title, name, remedy)| match sysctl::number(name) {
        Some(value) => Checkup::new(title, value == 0, format!("{name} is {value}"), remedy),
        None => Checkup::new(title, true, "not present", ""),
    };
    settings.map(checkup).into()
}
