//! FreeBSD guests, from an image that no one has prepared.
//!
//! One boot takes the image over, in an overlay. From then on `init` runs a script of ours in place
//! of rc, so that a guest has no daemon but sshd, and no swap.

mod settings;
mod takeover;

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use trial::units::Size;
use trial::{Error, Result};

pub(crate) use settings::Settings;
pub(crate) use takeover::System;

use super::qemu;
use crate::process::Process;
use crate::spec::guest_layout::PRIVATE_SSH_PORT;
use crate::sys;
use crate::wait::{check_stop, poll_until};

/// What `rc.sh` prints once sshd is started.
const BOOTED: &str = "coldserve: sshd is up";

/// A disk besides the system's. The guest numbers them in order, from `vtbd1`.
#[derive(Clone, Debug)]
pub(crate) enum Drive {
    Files {
        image: PathBuf,
        is_writable: bool,
    },
    Written(PathBuf),
    /// What the guest writes to it is thrown away.
    Snapshot(PathBuf),
}

#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub(crate) system: System,
    pub(crate) drives: Vec<Drive>,
    pub(crate) memory: Size,
    pub(crate) cpus: u32,
    pub(crate) emulated: bool,
    /// The host's CPUs that QEMU may use; empty for all.
    pub(crate) host_cpus: Vec<usize>,
    pub(crate) boot_timeout: Duration,
}

pub(crate) struct Guest {
    pub(crate) qemu: Process,
    pub(crate) monitor: UnixStream,
    /// Where sshd answers, on the loopback that QEMU sees.
    pub(crate) ssh_port: u16,
}

impl Machine {
    /// `network` is a process in the namespace that holds the tap device.
    pub(crate) fn start(&self, network: Option<u32>) -> Result<Guest> {
        let (mut command, monitor) = qemu::bare_machine(self.emulated, self.memory, self.cpus)?;
        let folder = &self.system.folder;
        qemu::add_snapshot(&mut command, qemu::SYSTEM_DRIVE, &self.system.disk(), "qcow2", folder);
        for (index, drive) in self.drives.iter().enumerate() {
            let name = &format!("drive{index}");
            match drive {
                Drive::Files { image, is_writable } => {
                    qemu::add_files(&mut command, name, image, *is_writable)
                }
                Drive::Written(image) => qemu::add_written(&mut command, name, image, "raw"),
                Drive::Snapshot(image) => {
                    qemu::add_snapshot(&mut command, name, image, "raw", folder)
                }
            }
        }
        let ssh_port = match network {
            Some(_) => PRIVATE_SSH_PORT,
            None => TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port(),
        };
        qemu::add_login(&mut command, ssh_port);
        if let Some(owner) = network {
            qemu::add_tap(&mut command, owner)?;
        }
        sys::confine(&mut command, Vec::new(), &self.host_cpus);
        Ok(Guest { qemu: Process::spawn(command)?.0, monitor, ssh_port })
    }
}

impl Guest {
    pub(crate) fn await_sshd(&mut self, timeout: Duration, stop: &AtomicBool) -> Result<()> {
        let failed = |how: &str| Err(Error::subject(format!("the guest did not boot: {how}")));
        let ended = poll_until(timeout, || match self.qemu.wait(Duration::ZERO) {
            Some(_) => Some(failed("it shut down")),
            None if self.qemu.errors_so_far().contains(BOOTED) => Some(Ok(())),
            None => check_stop(stop).err().map(Err),
        });
        ended.unwrap_or_else(|| failed(&format!("it took over {} s", timeout.as_secs())))
    }

    /// Ends the guest, and returns the end of its console.
    pub(crate) fn end(mut self) -> String {
        self.qemu.kill();
        self.qemu.final_errors()
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.qemu.kill();
    }
}
