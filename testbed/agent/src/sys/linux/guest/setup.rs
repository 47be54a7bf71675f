//! Brings a booted guest to the known state in which a trial starts.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use fileset::{FileSet, Recipe};
use nix::mount::MsFlags;
use trial::environment::Setting;
use trial::{Context, Error, Result};

use super::tunables::{self, READ_AHEAD};
use super::{Ballast, FILES, INIT, READY, arguments, memory, mount};
use crate::spec::guest_layout::{GUEST_ADDRESS, SCENARIO_DISK, SCRATCH, other_scenario_disk};
use crate::spec::{FileSystem, GuestReady, GuestSetup};
use crate::sys::linux::disk::Storage;
use crate::sys::linux::{network, read};
use crate::wait::poll_until;

const DISK: &str = "/dev/vda";
const SCRATCH_DISK: &str = "/dev/vdb";
const QUEUE_OF_DISK: &str = "/sys/block/vda/queue/";
/// Most disks' default, which virtio disks had too until Linux 6.17 made theirs 8 MiB.
const SCENARIO_READ_AHEAD_KIB: &str = "128";
const INTERFACE: &str = "eth0";
/// Drivers may find their devices a moment after they are loaded.
const DEVICE_TIMEOUT: Duration = Duration::from_secs(3);
/// The console shows messages more urgent than this: warnings and worse.
const CONSOLE_LEVEL: &str = "5";

fn first_process() -> String {
    read("/proc/1/cmdline").unwrap_or_default()
}

pub(in crate::sys) fn is_guest() -> bool {
    first_process().starts_with(INIT)
}

fn mount_files(file_system: FileSystem, flags: MsFlags, options: Option<&str>) -> Result<()> {
    if !is_guest() {
        return Err(Error::environment(
            "this is not a guest of coldserve's, so its settings are left alone",
        ));
    }
    await_device(DISK, "its disk", "VIRTIO_BLK")?;
    let kind = file_system.to_string();
    fs_err::create_dir_all(FILES)?;
    nix::mount::mount(Some(DISK), FILES, Some(&*kind), flags, options).context(format_args!(
        "cannot mount {kind}; the kernel needs CONFIG_{}_FS, built in or as a module",
        kind.to_uppercase()
    ))
}

pub fn allocate_files(recipe: &Recipe, file_system: FileSystem) -> Result<()> {
    // An emulated CPU would take several times as long over checksums as over all the rest.
    let options = (file_system == FileSystem::Btrfs).then_some("nodatasum");
    mount_files(file_system, MsFlags::MS_NOATIME, options)?;
    FileSet::allocate(Path::new(FILES), recipe)?;
    nix::mount::umount(FILES).context("cannot unmount the files")
}

pub fn set_up(setup: &GuestSetup) -> Result<(GuestReady, Ballast)> {
    let flags = if setup.has_writable_files { MsFlags::MS_NOATIME } else { MsFlags::MS_RDONLY };
    mount_files(setup.file_system, flags, None)?;

    if setup.has_scratch {
        await_device(SCRATCH_DISK, "its scratch disk", "VIRTIO_BLK")?;
        mount(SCRATCH_DISK, SCRATCH, "ext4", MsFlags::empty())
            .context("cannot mount the scratch disk")?;
    } else if setup.skips_idle_time {
        // A server's logs go there, and so stay in memory.
        fs_err::create_dir(SCRATCH)?;
    }
    network::bring_up("lo", Ipv4Addr::LOCALHOST).context("the kernel needs CONFIG_INET")?;
    if setup.has_network {
        await_device(&format!("/sys/class/net/{INTERFACE}"), "its network", "VIRTIO_NET")?;
        network::bring_up(INTERFACE, GUEST_ADDRESS).context("cannot bring up the network")?;
    } else {
        network::spare_ports();
    }
    // For `cgroup =`, which says what is missing if this fails.
    for controller in ["memory", "io"].iter().filter(|_| setup.has_cgroup) {
        let _ = std::fs::write("/sys/fs/cgroup/cgroup.subtree_control", format!("+{controller}"));
    }
    setup.programs.iter().try_for_each(check_libraries)?;
    let _ = std::fs::write("/proc/sys/kernel/printk", CONSOLE_LEVEL);
    if setup.without_boost {
        // Kernels before 5.0 have neither the habit nor the setting.
        let _ = std::fs::write(Setting::WATERMARK_BOOST.path, "0");
    }
    tunables::set_keeping_read_ahead(setup.tunables.clone())?;
    if sets_read_ahead(setup) {
        follow_the_disks_read_ahead(FILES, setup.file_system)?;
    }
    // These come before the ballast, or their memory would be the cache's. A kernel may lack any.
    for (place, &file_system) in (1..).zip(&setup.other_file_systems) {
        let point = other_scenario_disk(file_system);
        if mount_scenario_disk(setup, place, file_system, &point).is_err() {
            let _ = nix::mount::umount(&*point);
            let _ = std::fs::remove_dir(point);
        }
    }
    memory::empty_cache()?;
    let ballast = setup.cache.map(Ballast::new).transpose()?.unwrap_or_default();

    eprintln!("{READY}");
    Ok((GuestReady { unknown_arguments: arguments::unknown(&first_process()) }, ballast))
}

/// Mounts the scenarios' disk if need be, and empties the cache. The disk waits until now, so that
/// other trials' guests are as they would be without it.
pub fn ready_scenario_disk(setup: &GuestSetup) -> Result<()> {
    if !Path::new(SCENARIO_DISK).exists() {
        mount_scenario_disk(setup, 0, setup.file_system, SCENARIO_DISK)?;
    }
    nix::unistd::sync();
    Ok(fs_err::write("/proc/sys/vm/drop_caches", "3")?)
}

/// `place` is the disk's among those for scenarios.
fn mount_scenario_disk(
    setup: &GuestSetup,
    place: u8,
    file_system: FileSystem,
    point: &str,
) -> Result<()> {
    let name = format!("vd{}", char::from(b'b' + u8::from(setup.has_scratch) + place));
    let device = format!("/dev/{name}");
    await_device(&device, "the scenarios' disk", "VIRTIO_BLK")?;
    let queue = format!("/sys/block/{name}/queue/");
    let usual = (!setup.has_own_read_ahead).then_some((READ_AHEAD, SCENARIO_READ_AHEAD_KIB));
    // What the user set for the guest's disk is meant for this one too.
    let users = setup.tunables.iter().filter_map(|(path, value)| {
        Some((path.strip_prefix(QUEUE_OF_DISK).or(path.strip_prefix(&queue))?, &**value))
    });
    let settings = usual.into_iter().chain(users);
    tunables::set_keeping_read_ahead(
        settings.map(|(name, value)| (format!("{queue}{name}"), value.into())).collect(),
    )?;
    mount(&device, point, &file_system.to_string(), MsFlags::MS_NOATIME)
        .context("cannot mount the scenarios' disk")?;
    if !setup.has_own_read_ahead || sets_read_ahead(setup) {
        follow_the_disks_read_ahead(point, file_system)?;
    }
    Ok(())
}

fn sets_read_ahead(setup: &GuestSetup) -> bool {
    setup.tunables.contains_key(&format!("{QUEUE_OF_DISK}{READ_AHEAD}"))
}

/// btrfs has a read-ahead of its own, of 4 MiB or more, so setting its disk's would do nothing.
fn follow_the_disks_read_ahead(mount_point: &str, file_system: FileSystem) -> Result<()> {
    if file_system != FileSystem::Btrfs {
        return Ok(());
    }
    let setting = Storage::holding(Path::new(mount_point))
        .and_then(|storage| Some((read(storage.queue()?.join(READ_AHEAD))?, storage.read_ahead)));
    match setting.filter(|(_, own)| own.starts_with("/sys/fs/btrfs") && own.exists()) {
        Some((kib, own)) => tunables::set_all(&[(own.to_string_lossy().into(), kib)].into()),
        None => Err(Error::subject(
            "this kernel does not show btrfs's read-ahead; use Linux 5.9 or later, or leave read-ahead to the kernel",
        )),
    }
}

fn await_device(path: &str, what: &str, option: &str) -> Result<()> {
    poll_until(DEVICE_TIMEOUT, || Path::new(path).exists().then_some(())).ok_or_else(|| {
        Error::subject(format!(
            "the kernel lacks a driver for {what}; build in CONFIG_VIRTIO_PCI and CONFIG_{option}, or give its `modules`"
        ))
    })
}

/// Has the loader find a program's libraries without running it.
fn check_libraries(program: &PathBuf) -> Result<()> {
    if !crate::sys::elf::is_dynamic(program)? {
        return Ok(());
    }
    let listing = Command::new(program).env("LD_TRACE_LOADED_OBJECTS", "1").output();
    let listing = listing.context(format_args!("cannot start {}", program.display()))?.stdout;
    match String::from_utf8_lossy(&listing).lines().find(|line| line.contains("not found")) {
        Some(line) => {
            Err(Error::input(format!("{} lacks a library: {}", program.display(), line.trim())))
        }
        None => Ok(()),
    }
}
