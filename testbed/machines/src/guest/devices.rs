//! The disks and network cards that a guest is given.

use std::process::Command;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Devices {
    #[strum(to_string = "virtio")]
    Virtio,
    /// For systems without virtio, such as FreeBSD before 9.2. A PC has room for four such disks.
    #[strum(to_string = "IDE and e1000")]
    Ide,
}

impl Devices {
    /// Connects a drive as the guest's next disk.
    pub(super) fn add_disk(self, command: &mut Command, drive: &str) {
        let device = match self {
            // Merging in QEMU would hide a kernel's small reads from the throttle.
            Self::Virtio => format!("virtio-blk-pci,drive={drive},request-merging=off"),
            Self::Ide => {
                let arguments = command.get_args().map(|argument| argument.as_encoded_bytes());
                let place = arguments.filter(|argument| argument.starts_with(b"ide-hd,")).count();
                format!("ide-hd,drive={drive},bus=ide.{},unit={}", place / 2, place % 2)
            }
        };
        command.args(["-device", &device]);
    }

    /// `options` name the card's network.
    pub(super) fn add_network_card(self, command: &mut Command, options: &str) {
        let model = match self {
            Self::Virtio => "virtio-net-pci",
            Self::Ide => "e1000",
        };
        command.args(["-device", &format!("{model},{options},romfile=")]);
    }
}
