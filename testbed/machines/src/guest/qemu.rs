//! QEMU's command line.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use agent::process::tool;
use agent::spec::guest_layout::TAP;
use agent::sys;
use serde_json::json;
use trial::units::Size;
use trial::{Error, Result};

use super::Devices;
use crate::platform::PLATFORM;

/// Names a QEMU other than the system's.
const PROGRAM_VARIABLE: &str = "COLDSERVE_QEMU";

pub(crate) const TAP_GUEST_MAC: &str = "52:54:00:c0:1d:02";

/// The drive that a guest of an image boots from.
pub(super) const SYSTEM_DRIVE: &str = "system";
/// The drive that has the file set, and nothing else.
pub(super) const FILES_DRIVE: &str = "files";

/// Any kernel boots in this much memory.
pub(crate) const ROOMY_MEMORY: Size = Size(512 << 20);

pub(crate) fn program() -> Result<Command> {
    sys::require_linux("guests")?;
    match std::env::var(PROGRAM_VARIABLE) {
        Ok(name) if !name.is_empty() => tool::command(&name, PLATFORM.qemu_package).map_err(|_| {
            Error::input(format!(
                "{PROGRAM_VARIABLE} is {name:?}, which is no program; correct or unset it"
            ))
        }),
        _ => tool::command(PLATFORM.qemu, PLATFORM.qemu_package),
    }
}

/// A machine without devices.
pub(super) fn machine(emulated: bool, memory: Size, cpus: u32) -> Result<Command> {
    let mut command = program()?;
    command.args(["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"]);
    command.args(["-machine", PLATFORM.machine]);
    command.args(if emulated {
        ["-accel", "tcg", "-cpu", PLATFORM.emulated_cpu]
    } else {
        ["-accel", "kvm", "-cpu", "host"]
    });
    command.args(["-m", &format!("{}k", memory.0 / 1024), "-smp", &cpus.to_string()]);
    Ok(command)
}

/// A machine with only a console, which joins QEMU's own complaints, and a monitor.
pub(crate) fn bare_machine(
    emulated: bool,
    memory: Size,
    cpus: u32,
) -> Result<(Command, UnixStream)> {
    let (mut command, (monitor, qemus_end)) =
        (machine(emulated, memory, cpus)?, UnixStream::pair()?);
    command.args(["-serial", "file:/dev/stderr"]);
    command.args([
        "-chardev",
        &format!("socket,id=monitor,fd={}", qemus_end.as_raw_fd()),
        "-qmp",
        "chardev:monitor",
    ]);
    sys::pass_on(&mut command, qemus_end.into());
    Ok((command, monitor))
}

/// What a clock that counts instructions does while its guest is idle.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Idling {
    InRealTime,
    /// Waiting for a timer is then free, but a wait for the disk races through every timer.
    Skipped,
}

/// Makes an emulated guest's clock advance a nanosecond for each instruction.
pub(super) fn count_instructions(command: &mut Command, idling: Idling) {
    let sleep = if idling == Idling::Skipped { "off" } else { "on" };
    command.args(["-icount", &format!("shift=0,sleep={sleep}")]);
    // QEMU takes the last CPU that it is given.
    command.arg("-cpu").arg([PLATFORM.emulated_cpu, PLATFORM.counting_cpu_features].join(","));
}

/// Gives an emulated guest hardware that serves about twice as fast, and whose times mean nothing.
pub(super) fn favour_throughput(command: &mut Command) {
    command.arg("-cpu").arg([PLATFORM.emulated_cpu, PLATFORM.cpu_without_speculation].join(","));
    // A network card that sends every 2 ms lets TCP gather many replies in each packet.
    command.args(["-global", "virtio-net-device.tx=timer"]);
    command.args(["-global", "virtio-net-device.x-txtimer=2000000"]);
}

/// Adds a drive whose changes are kept in `folder` until QEMU ends. Options may follow its `format`.
pub(crate) fn add_snapshot(
    command: &mut Command,
    devices: Devices,
    name: &str,
    image: &Path,
    format: &str,
    folder: &Path,
) {
    let path = image.to_string_lossy().replace(',', ",,");
    command.args([
        "-drive",
        &format!("id={name},if=none,snapshot=on,driver={format},file.filename={path}"),
    ]);
    devices.add_disk(command.env("TMPDIR", folder), name);
}

/// Adds the system's drive, which the guest changes for good.
pub(super) fn add_written_system(command: &mut Command, devices: Devices, overlay: &Path) {
    let file = json!({ "driver": "file", "filename": overlay.to_string_lossy() });
    let drive = json!({ "node-name": SYSTEM_DRIVE, "driver": "qcow2", "file": file });
    devices.add_disk(command.args(["-blockdev", &drive.to_string()]), SYSTEM_DRIVE);
}

/// Adds the file set's drive for the guest to fill. Zeros that it writes stay holes.
pub(super) fn add_files_to_fill(command: &mut Command, devices: Devices, image: &Path) {
    let file = json!({ "driver": "file", "filename": image.to_string_lossy() });
    let drive = json!({
        "node-name": FILES_DRIVE, "driver": "raw", "file": file,
        "detect-zeroes": "unmap", "discard": "unmap", "cache": { "no-flush": true },
    });
    devices.add_disk(command.args(["-blockdev", &drive.to_string()]), FILES_DRIVE);
}

/// Adds the file set's drive, which the host does not cache. What is written to it is thrown away.
pub(super) fn add_files(command: &mut Command, devices: Devices, image: &Path, is_writable: bool) {
    // An IDE disk cannot be read-only.
    if is_writable || devices == Devices::Ide {
        let (format, folder) = ("raw,cache.direct=on,detect-zeroes=on", image.parent());
        return add_snapshot(command, devices, FILES_DRIVE, image, format, folder.unwrap_or(image));
    }
    let file = json!({ "driver": "file", "filename": image.to_string_lossy() });
    let drive = json!({ "node-name": FILES_DRIVE, "driver": "raw", "read-only": true, "cache": { "direct": true }, "file": file });
    devices.add_disk(command.args(["-blockdev", &drive.to_string()]), FILES_DRIVE);
}

/// Adds the file set's drive as a qcow2 of its metadata alone. Reading the rest writes nothing to the
/// guest's memory, and memory that was never written costs the host nothing.
pub(super) fn add_null_files(command: &mut Command, metadata: &Path, memory: Size) {
    let file = json!({ "driver": "file", "filename": metadata.to_string_lossy() });
    let backing = json!({ "driver": "null-co", "size": 1_u64 << 42, "read-zeroes": false });
    let drive = json!({ "node-name": FILES_DRIVE, "driver": "qcow2", "read-only": true, "file": file, "backing": backing });
    Devices::Virtio.add_disk(command.args(["-blockdev", &drive.to_string()]), FILES_DRIVE);
    command.args([
        "-object",
        &format!("memory-backend-ram,id=ram,size={}k,reserve=off", memory.0 / 1024),
    ]);
    command.args(["-machine", "memory-backend=ram"]);
    sys::without_huge_pages(command);
}

/// Adds a network card that leads nowhere, but brings `port` of QEMU's loopback to the guest's sshd.
pub(crate) fn add_login(command: &mut Command, devices: Devices, port: u16) {
    command
        .args(["-netdev", &format!("user,id=login,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22")]);
    devices.add_network_card(command, "netdev=login");
}

/// Adds a network card. `owner` is a process in the namespace that holds the tap device.
pub(crate) fn add_tap(command: &mut Command, devices: Devices, owner: u32) -> Result<()> {
    command.args(["-netdev", &format!("tap,id=net,ifname={TAP},script=no,downscript=no")]);
    devices.add_network_card(command, &format!("netdev=net,mac={TAP_GUEST_MAC}"));
    Ok(sys::network::join(command, owner)?)
}
