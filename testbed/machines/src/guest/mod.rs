//! Guests under QEMU: their disks, their initramfs, and their one life cycle.

mod abilities;
mod bootable;
pub(crate) mod console;
mod devices;
pub(crate) mod disk_image;
mod ext4;
pub(crate) mod freebsd;
mod image;
mod initramfs;
mod kvm;
mod linux;
mod monitor;
mod payload;
pub(crate) mod qemu;
mod running;
mod window;

use std::process::Command;

use agent::spec::guest_layout::{INIT, PROGRAM};
use agent::sys;

pub(crate) use abilities::Abilities;
pub use abilities::{try_kvm, try_qemu, try_tap};
pub(crate) use bootable::{Bootable, Hardware};
pub use devices::Devices;
pub(crate) use image::Image;
pub use kvm::NoKvm;
pub(crate) use linux::BOOT_TIMEOUT;
pub(crate) use payload::Payload;
pub(crate) use running::COUNTING_SLOWDOWN;
pub use running::Guest;
pub(crate) use window::Window;

use crate::platform::PLATFORM;

/// Returns at once unless a guest's kernel started this process.
///
/// Call it before parsing arguments: the kernel hands its first process all that it doesn't know.
pub fn run_if_guest_init() {
    if std::process::id() == 1 && std::env::args_os().next().is_some_and(|name| name == INIT) {
        let mut agent = Command::new(PROGRAM);
        agent.arg("agent");
        sys::guest::be_init(agent, PLATFORM.agent_port);
    }
}
