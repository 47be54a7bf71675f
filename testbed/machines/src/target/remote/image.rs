//! A disk image that its user has prepared for ssh, booted once for a run as a snapshot that is thrown away.
//!
//! ssh goes through QEMU's user-mode network, whose DHCP any image understands. The load goes
//! through a tap device. Both are in a network namespace that nothing else can reach.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agent::process::own_program;
use agent::spec::Bases;
use agent::spec::guest_layout::{GUEST_ADDRESS, PRIVATE_SSH_PORT};
use agent::wait::check_stop;
use agent::{Stop, sys};
use trial::{Error, ErrorKind, Result};

use crate::artifacts::Artifacts;
use crate::guest::Devices::Virtio;
use crate::guest::qemu::{self, TAP_GUEST_MAC};
use crate::guest::{Guest, Image, NoKvm, console, try_tap};
use crate::ssh::{ANY_HOST_KEY, Link, await_boot, quote};
use crate::target::{Identity, TargetSettings};

const BOOT_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) struct ImageGuest {
    pub(super) guest: Arc<Guest>,
    pub(super) link: Link,
    no_kvm: Option<NoKvm>,
    image: Image,
    cpus: u32,
}

impl ImageGuest {
    pub(super) fn boot(
        name: &Path,
        settings: &TargetSettings,
        bases: &Bases,
        artifacts: &Artifacts,
    ) -> Result<Self> {
        let (image, cpus, stop) =
            (Image::find(name, bases)?, settings.cpus.unwrap_or(1), artifacts.stop);
        let no_tap = |error| {
            Error::environment(format!(
                "an image needs a private tap device; allow /dev/net/tun and user namespaces: {error}"
            ))
        };
        try_tap(stop).map_err(|error| error.if_of(ErrorKind::Environment, no_tap))?;
        let memory =
            settings.memory.ok_or_else(|| Error::input("a guest of an image needs `memory`"))?;
        fs_err::create_dir_all(&artifacts.root)?;
        let format = image.format(stop)?;
        let boot = |emulated| {
            let (mut command, monitor) = qemu::bare_machine(emulated, memory, cpus)?;
            qemu::add_snapshot(
                &mut command,
                Virtio,
                "snapshot",
                &image.path,
                &format,
                &artifacts.root,
            );
            command.args(["-vga", "std"]);
            qemu::add_login(&mut command, Virtio, PRIVATE_SSH_PORT);
            let guest = Guest::start(
                (command, monitor),
                Some(Virtio),
                None,
                &sys::split_cpus()?.subject,
                stop,
            )?;
            let link = link_to(&guest, image.name(), settings)?;
            match bring_up_network(&guest, &link, settings, stop) {
                Ok(()) => Ok((Arc::new(guest), link)),
                Err(error) => {
                    Err(Error::new(error.kind(), console::explain(&error, &guest.kill(false))))
                }
            }
        };
        let ((guest, link), no_kvm) = NoKvm::boot_as_wished(settings.kvm, boot)?;
        Ok(Self { guest, link, no_kvm, image, cpus })
    }

    pub(super) fn add_to(&self, identity: &mut Identity) {
        identity.fingerprint.insert("image".into(), self.image.description());
        identity
            .fingerprint
            .extend((self.cpus != 1).then(|| ("cpus".into(), self.cpus.to_string())));
        self.no_kvm.iter().for_each(|reason| identity.add_emulation(reason));
    }
}

/// In the guest's namespace, ssh might be root and miss the user's keys. So only a relay goes there.
fn link_to(guest: &Guest, name: String, settings: &TargetSettings) -> Result<Link> {
    let program = quote(&own_program()?.to_string_lossy()).replace('%', "%%");
    let own = [
        format!("-oProxyCommand={program} agent --relay {}", guest.network().unwrap_or_default()),
        format!("-oUser={}", settings.user.as_deref().unwrap_or("root")),
    ];
    let users = settings.ssh_options.as_deref().unwrap_or_default();
    let mut link =
        Link::ssh("127.0.0.1", &[&own[..], &ANY_HOST_KEY.map(String::from), users].concat());
    link.name = name;
    Ok(link)
}

fn bring_up_network(
    guest: &Guest,
    link: &Link,
    settings: &TargetSettings,
    stop: Stop,
) -> Result<()> {
    let is_running = || match guest.has_ended() {
        true => Err(Error::environment("the guest shut down")),
        false => check_stop(stop),
    };
    let timeout = settings.boot_timeout.map_or(BOOT_TIMEOUT, |span| span.0);
    let script = match await_boot(link, "", timeout, is_running, stop)?.is_linux() {
        true => format!(
            "for d in /sys/class/net/*; do read -r a <$d/address; [ \"$a\" != {TAP_GUEST_MAC} ] || n=${{d##*/}}; done; \
             $root ip address add {GUEST_ADDRESS}/24 dev $n && $root ip link set $n up"
        ),
        false => format!("$root ifconfig vtnet1 inet {GUEST_ADDRESS}/24 up"),
    };
    link.run(&format!("root=; [ \"$USER\" = root ] || root='sudo -n'; {script}"), stop).map(drop)
}
