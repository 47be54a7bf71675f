//! FreeBSD guests, from an image that no one has prepared.
//!
//! One boot takes the image over, in an overlay. From then on `init` runs a script of ours in place
//! of rc, so that a guest has no daemon but sshd, and no swap.

mod settings;
mod takeover;
mod terminal;

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use agent::Stop;
use agent::spec::guest_layout::PRIVATE_SSH_PORT;
use agent::wait::{check_stop, poll_until};
use trial::units::Size;
use trial::{Error, Result};

pub(crate) use settings::Settings;
pub(crate) use takeover::System;

use super::{Guest, qemu};

/// What `rc.sh` prints once sshd is started.
const BOOTED: &str = "coldserve: sshd is up";

/// A disk besides the system's. The guest numbers them in order, from 1.
#[derive(Clone, Debug)]
pub(crate) enum Drive {
    Files {
        image: PathBuf,
        is_writable: bool,
    },
    /// The file set's disk, while it is being made.
    FilesToFill(PathBuf),
    /// What the guest writes to it is thrown away.
    Snapshot(PathBuf),
}

#[derive(Clone, Debug)]
pub(crate) struct Vm {
    pub system: System,
    pub drives: Vec<Drive>,
    pub memory: Size,
    pub cpus: u32,
    pub emulated: bool,
    pub counts_instructions: bool,
    pub boot_timeout: Duration,
}

impl Vm {
    /// Also returns the port at which sshd will answer, on the loopback that QEMU sees.
    pub(crate) fn start(
        &self,
        has_tap: bool,
        host_cpus: &[usize],
        stop: Stop,
    ) -> Result<(Guest, u16)> {
        let (mut command, monitor) = qemu::bare_machine(self.emulated, self.memory, self.cpus)?;
        let (System { folder, devices, .. }, overlay) = (&self.system, &self.system.overlay());
        qemu::add_snapshot(&mut command, *devices, qemu::SYSTEM_DRIVE, overlay, "qcow2", folder);
        for (index, drive) in self.drives.iter().enumerate() {
            match drive {
                Drive::Files { image, is_writable } => {
                    qemu::add_files(&mut command, *devices, image, *is_writable)
                }
                Drive::FilesToFill(image) => qemu::add_files_to_fill(&mut command, *devices, image),
                Drive::Snapshot(image) => {
                    let name = &format!("drive{index}");
                    qemu::add_snapshot(&mut command, *devices, name, image, "raw", folder)
                }
            }
        }
        let ssh_port = match has_tap {
            true => PRIVATE_SSH_PORT,
            false => TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port(),
        };
        qemu::add_login(&mut command, *devices, ssh_port);
        Ok((
            Guest::start(
                (command, monitor),
                has_tap.then_some(*devices),
                self.counts_instructions.then_some(qemu::Idling::InRealTime),
                host_cpus,
                stop,
            )?,
            ssh_port,
        ))
    }

    pub(crate) fn await_sshd(&self, guest: &Guest, stop: Stop) -> Result<()> {
        let failed = |how: &str| Err(Error::subject(format!("the guest did not boot: {how}")));
        let ended = poll_until(self.boot_timeout, || match guest.has_ended() {
            true => Some(failed("it shut down")),
            false if guest.console_so_far().contains(BOOTED) => Some(Ok(())),
            false => check_stop(stop).err().map(Err),
        });
        ended.unwrap_or_else(|| failed(&format!("it took over {} s", self.boot_timeout.as_secs())))
    }
}
