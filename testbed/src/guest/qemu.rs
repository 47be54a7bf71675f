//! One boot of a guest.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use serde_json::json;
use trial::units::Size;
use trial::{Error, ErrorKind, Result};

use super::{NoKvm, PLATFORM, console};
use crate::agent::Agent;
use crate::process::{Process, tool};
use crate::spec::guest_layout::{INIT, TAP};
use crate::sys;

/// Names a QEMU other than the system's.
const PROGRAM_VARIABLE: &str = "COLDSERVE_QEMU";

pub(crate) const TAP_GUEST_MAC: &str = "52:54:00:c0:1d:02";

/// The drive that a guest of an image boots from.
pub(super) const SYSTEM_DRIVE: &str = "system";

/// Any kernel boots in this much memory.
pub(crate) const ROOMY_MEMORY: Size = Size(512 << 20);

#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub(crate) kernel: PathBuf,
    pub(crate) initramfs: PathBuf,
    pub(crate) disk: Option<PathBuf>,
    pub(crate) is_disk_writable: bool,
    pub(crate) scratch: Option<PathBuf>,
    pub(crate) scenario_disk: Option<PathBuf>,
    pub(crate) memory: Size,
    pub(crate) cpus: u32,
    pub(crate) append: String,
    pub(crate) emulated: bool,
    /// The host's CPUs that QEMU may use; empty for all.
    pub(crate) host_cpus: Vec<usize>,
}

pub(crate) struct Guest<'s> {
    pub(crate) agent: Rc<Agent<'s>>,
    pub(crate) monitor: UnixStream,
    qemu: Process,
}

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

/// Merging in QEMU would hide a kernel's small reads from the throttle.
fn disk_device(drive: &str) -> String {
    format!("virtio-blk-pci,drive={drive},request-merging=off")
}

/// Adds a drive whose changes are kept in `folder` until QEMU ends. Options may follow its `format`.
pub(crate) fn add_snapshot(
    command: &mut Command,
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
    command.args(["-device", &disk_device(name)]).env("TMPDIR", folder);
}

/// Adds a drive that the guest changes for good.
pub(super) fn add_written(command: &mut Command, name: &str, image: &Path, format: &str) {
    let file = json!({ "driver": "file", "filename": image.to_string_lossy() });
    let drive = json!({ "node-name": name, "driver": format, "file": file });
    command.args(["-blockdev", &drive.to_string(), "-device", &disk_device(name)]);
}

/// Adds the file set's drive, which the host does not cache. What is written to it is thrown away.
pub(super) fn add_files(command: &mut Command, name: &str, image: &Path, is_writable: bool) {
    if is_writable {
        return add_snapshot(
            command,
            name,
            image,
            "raw,cache.direct=on",
            image.parent().unwrap_or(image),
        );
    }
    let file = json!({ "driver": "file", "filename": image.to_string_lossy() });
    let drive = json!({ "node-name": name, "driver": "raw", "read-only": true, "cache": { "direct": true }, "file": file });
    command.args(["-blockdev", &drive.to_string(), "-device", &disk_device(name)]);
}

/// Adds a network card that leads nowhere, but brings `port` of QEMU's loopback to the guest's sshd.
pub(crate) fn add_login(command: &mut Command, port: u16) {
    command
        .args(["-netdev", &format!("user,id=login,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22")]);
    command.args(["-device", "virtio-net-pci,netdev=login,romfile="]);
}

/// Adds a network card. `owner` is a process in the namespace that holds the tap device.
pub(crate) fn add_tap(command: &mut Command, owner: u32) -> Result<()> {
    command.args(["-netdev", &format!("tap,id=net,ifname={TAP},script=no,downscript=no")]);
    command.args(["-device", &format!("virtio-net-pci,netdev=net,mac={TAP_GUEST_MAC},romfile=")]);
    Ok(sys::network::join(command, owner)?)
}

impl Machine {
    /// `network` is a process in the namespace that holds the tap device.
    pub(crate) fn start<'s>(
        &self,
        network: Option<u32>,
        stop: &'s AtomicBool,
    ) -> Result<Guest<'s>> {
        let (mut command, monitor) = bare_machine(self.emulated, self.memory, self.cpus)?;
        command.arg("-kernel").arg(&self.kernel).arg("-initrd").arg(&self.initramfs);
        command.args([
            "-append",
            format!("{} rdinit={INIT} {}", PLATFORM.boot_arguments, self.append).trim_end(),
        ]);
        // The second serial port is the agent's.
        command.args(["-chardev", "stdio,id=agent,signal=off", "-serial", "chardev:agent"]);
        if let Some(image) = &self.disk {
            add_files(&mut command, "image", image, self.is_disk_writable);
        }
        for (name, image) in [("scratch", &self.scratch), ("scenarios", &self.scenario_disk)] {
            if let Some(image) = image {
                add_snapshot(&mut command, name, image, "raw", image.parent().unwrap_or(image));
            }
        }
        if let Some(owner) = network {
            add_tap(&mut command, owner)?;
        }
        sys::confine(&mut command, Vec::new(), &self.host_cpus);
        let (qemu, input, output) = Process::spawn(command)?;
        Ok(Guest {
            agent: Agent::new(output, input, ErrorKind::Subject, stop)?.into(),
            monitor,
            qemu,
        })
    }

    /// Boots it, and returns the reason if that fails.
    pub(super) fn try_boot(
        &self,
        emulated: bool,
        timeout: Duration,
        stop: &AtomicBool,
    ) -> Result<Option<NoKvm>> {
        let roomy = Self { emulated, memory: ROOMY_MEMORY, append: String::new(), ..self.clone() };
        let (start, guest) = (Instant::now(), roomy.start(None, stop)?);
        let failure = guest.agent.await_hello(timeout).err();
        crate::wait::check_stop(stop)?;
        let is_slow = start.elapsed() >= timeout;
        let console = guest.end(failure.is_some() && !is_slow);
        Ok(failure.map(|error| match console::cause(&console) {
            Some(cause) => NoKvm::Failed(cause.into()),
            None if is_slow => NoKvm::Slow(timeout.as_secs()),
            None => NoKvm::of_failure(&error),
        }))
    }
}

impl<'s> Guest<'s> {
    /// When its agent first spoke, which ends a boot.
    pub(crate) fn first_heard(&self) -> Option<Instant> {
        self.agent.first_heard()
    }

    /// Takes effect only before its agent is shared.
    pub(crate) fn heed(&mut self, stop: &'s AtomicBool) {
        Rc::get_mut(&mut self.agent).into_iter().for_each(|agent| agent.heed(stop));
    }

    pub(crate) fn process_id(&self) -> u32 {
        self.qemu.id()
    }

    /// Ends the guest, and returns the end of its console. One that is failing gets a moment to
    /// say why.
    pub(crate) fn end(mut self, is_failing: bool) -> String {
        self.qemu.wait(Duration::from_secs(is_failing.into()));
        self.qemu.kill();
        self.qemu.final_errors()
    }
}

impl Drop for Guest<'_> {
    fn drop(&mut self) {
        self.qemu.kill();
    }
}
