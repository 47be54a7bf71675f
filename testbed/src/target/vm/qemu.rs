//! One boot of a guest.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde_json::json;
use trial::units::Size;
use trial::{ErrorKind, Result};

use super::monitor::DISK_ID;
use crate::agent::Agent;
use crate::process::Process;
use crate::sys::{self, guest::INIT, network::TAP};
use crate::tool;

/// A panic reboots at once, which ends QEMU. The timer checks misfire on a busy or emulated CPU.
const BOOT_ARGUMENTS: &str = "console=ttyS0 quiet panic=-1 no_timer_check tsc=reliable psi=1";

/// x86-64-v2, which the host's libraries may need. Fuller models are slower to emulate.
const EMULATED_CPU: &str = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand";

#[derive(Clone, Debug)]
pub(super) struct Machine {
    pub(super) kernel: PathBuf,
    pub(super) initramfs: PathBuf,
    pub(super) disk: Option<PathBuf>,
    pub(super) memory: Size,
    pub(super) cpus: u32,
    pub(super) append: String,
    pub(super) emulated: bool,
    /// The host's CPUs that QEMU may use; empty for all.
    pub(super) host_cpus: Vec<usize>,
}

pub(super) struct Guest<'s> {
    pub(super) agent: Rc<Agent<'s>>,
    pub(super) monitor: UnixStream,
    qemu: Process,
}

pub(super) fn program() -> Result<Command> {
    tool::command("qemu-system-x86_64", "qemu-system-x86")
}

pub(super) fn kvm_opens() -> bool {
    std::fs::File::options().read(true).write(true).open("/dev/kvm").is_ok()
}

impl Machine {
    /// `network` is a process in the namespace that holds the tap device.
    pub(super) fn start<'s>(
        &self,
        network: Option<u32>,
        stop: &'s AtomicBool,
    ) -> Result<Guest<'s>> {
        let (monitor, qemus_end) = UnixStream::pair()?;
        let mut command = program()?;
        command.args([
            "-nodefaults",
            "-no-user-config",
            "-no-reboot",
            "-display",
            "none",
            "-machine",
            "pc",
        ]);
        command.args(if self.emulated {
            ["-accel", "tcg", "-cpu", EMULATED_CPU]
        } else {
            ["-accel", "kvm", "-cpu", "host"]
        });
        command.args(["-m", &format!("{}k", self.memory.0 / 1024), "-smp", &self.cpus.to_string()]);
        command.arg("-kernel").arg(&self.kernel).arg("-initrd").arg(&self.initramfs);
        command.args([
            "-append",
            format!("{BOOT_ARGUMENTS} rdinit={INIT} {}", self.append).trim_end(),
        ]);
        // The console joins QEMU's own complaints. The second serial port is the agent's.
        command.args([
            "-serial",
            "file:/dev/stderr",
            "-chardev",
            "stdio,id=agent,signal=off",
            "-serial",
            "chardev:agent",
        ]);
        command.args([
            "-chardev",
            &format!("socket,id=monitor,fd={}", qemus_end.as_raw_fd()),
            "-mon",
            "monitor,mode=control",
        ]);
        if let Some(image) = &self.disk {
            command.args(["-blockdev", &read_only_and_uncached(image)]);
            // Merging in QEMU would hide a kernel's small reads from the throttle.
            command.args([
                "-device",
                &format!("virtio-blk-pci,id={DISK_ID},drive=image,request-merging=off"),
            ]);
        }
        if let Some(owner) = network {
            command.args(["-netdev", &format!("tap,id=net,ifname={TAP},script=no,downscript=no")]);
            command.args(["-device", "virtio-net-pci,netdev=net,romfile="]);
            sys::network::join(&mut command, owner)?;
        }
        sys::pass_on(&mut command, qemus_end.into());
        sys::confine(&mut command, Vec::new(), &self.host_cpus)?;
        let (qemu, input, output) = Process::spawn(command)?;
        Ok(Guest {
            agent: Agent::new(output, input, ErrorKind::Subject, stop)?.into(),
            monitor,
            qemu,
        })
    }

    /// A machine can have /dev/kvm and yet run no guest on it, so only a boot is proof.
    pub(super) fn boots_under_kvm(&self, patience: Duration, stop: &AtomicBool) -> Result<bool> {
        if !kvm_opens() {
            return Ok(false);
        }
        let roomy = Self {
            emulated: false,
            memory: Size(512 << 20),
            append: String::new(),
            ..self.clone()
        };
        let booted = roomy.start(None, stop)?.agent.await_hello(patience);
        crate::check_stop(stop).map(|()| booted.is_ok())
    }
}

fn read_only_and_uncached(image: &Path) -> String {
    let file = json!({ "driver": "file", "filename": image.to_string_lossy() });
    json!({ "node-name": "image", "driver": "raw", "read-only": true, "cache": { "direct": true }, "file": file }).to_string()
}

impl Guest<'_> {
    /// Ends the guest, and returns the end of its console. One that is failing gets a moment to
    /// say why.
    pub(super) fn end(mut self, is_failing: bool) -> String {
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
