//! A disk image that its user has prepared for ssh, booted once for a run as a snapshot that is thrown away.
//!
//! ssh goes through QEMU's user-mode network, whose DHCP any image understands. The load goes
//! through a tap device. Both are in a network namespace that nothing else can reach.

use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

use trial::{Error, ErrorKind, Result};

use super::link::{ANY_HOST_KEY, Link, quote};
use super::switch::await_boot;
use crate::agent::{self, Agent};
use crate::guest::qemu::{self, TAP_GUEST_MAC};
use crate::guest::{Artifacts, Image, Monitor, NoKvm, console, start_tap_owner};
use crate::process::Process;
use crate::spec::guest_layout::{GUEST_ADDRESS, PRIVATE_SSH_PORT};
use crate::spec::{Bases, Disk};
use crate::sys;
use crate::target::{Identity, TargetSettings};
use crate::wait::check_stop;

const BOOT_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) struct ImageGuest<'s> {
    qemu: Process,
    monitor: RefCell<Monitor>,
    pub(super) link: Link,
    no_kvm: Option<NoKvm>,
    image: Image,
    cpus: u32,
    namespace: Agent<'s>,
}

impl<'s> ImageGuest<'s> {
    pub(super) fn boot(
        name: &Path,
        settings: &TargetSettings,
        bases: &Bases,
        artifacts: &Artifacts<'s>,
    ) -> Result<Self> {
        let image = Image::find(name, bases)?;
        let boot = |emulated| Self::boot_as(emulated, &image, settings, artifacts);
        let (mut guest, no_kvm) = NoKvm::boot_as_wished(settings.kvm, boot)?;
        guest.no_kvm = no_kvm;
        Ok(guest)
    }

    pub(super) fn process_id(&self) -> u32 {
        self.qemu.id()
    }

    /// A process in the network namespace that has the tap device.
    pub(super) fn network(&self) -> Option<u32> {
        self.namespace.process_id()
    }

    fn boot_as(
        emulated: bool,
        image: &Image,
        settings: &TargetSettings,
        artifacts: &Artifacts<'s>,
    ) -> Result<Self> {
        let no_tap = |error| {
            Error::environment(format!(
                "an image needs a private tap device; allow /dev/net/tun and user namespaces: {error}"
            ))
        };
        let namespace = start_tap_owner(artifacts.stop)
            .map_err(|error| error.if_of(ErrorKind::Environment, no_tap))?;
        let owner = namespace.process_id().unwrap_or_default();
        let memory =
            settings.memory.ok_or_else(|| Error::input("a guest of an image needs `memory`"))?;
        let cpus = settings.cpus.unwrap_or(1);
        let (mut command, monitor) = qemu::bare_machine(emulated, memory, cpus)?;
        fs_err::create_dir_all(&artifacts.root)?;
        qemu::add_snapshot(&mut command, "snapshot", &image.path, image.format, &artifacts.root);
        command.args(["-vga", "std"]);
        qemu::add_login(&mut command, PRIVATE_SSH_PORT);
        qemu::add_tap(&mut command, owner)?;
        sys::confine(&mut command, Vec::new(), &sys::split_cpus()?.subject);
        let (mut qemu, ..) = Process::spawn(command)?;
        let monitor = Monitor::connect(monitor)
            .map_err(|_| Error::environment(format!("QEMU {}", qemu.how_it_ended())))?;

        // In the namespace, ssh might be root and miss the user's keys. So only a relay goes there.
        let program = quote(&agent::own_program()?.to_string_lossy()).replace('%', "%%");
        let own = [
            format!("-oProxyCommand={program} agent --relay {owner}"),
            format!("-oUser={}", settings.user.as_deref().unwrap_or("root")),
        ];
        let users = settings.ssh_options.as_deref().unwrap_or_default();
        let mut link =
            Link::ssh("127.0.0.1", &[&own[..], &ANY_HOST_KEY.map(String::from), users].concat());
        link.name = image.name();
        let mut guest = Self {
            qemu,
            monitor: monitor.into(),
            link,
            no_kvm: None,
            image: image.clone(),
            cpus,
            namespace,
        };
        guest.bring_up_network(settings, artifacts).map_err(|error| {
            guest.qemu.kill();
            Error::new(error.kind(), console::explain(&error, &guest.qemu.final_errors()))
        })?;
        Ok(guest)
    }

    fn bring_up_network(&mut self, settings: &TargetSettings, artifacts: &Artifacts) -> Result<()> {
        let is_running = || {
            check_stop(artifacts.stop).and(
                self.qemu
                    .wait(Duration::ZERO)
                    .map_or(Ok(()), |_| Err(Error::environment("the guest shut down"))),
            )
        };
        let survey = await_boot(
            &self.link,
            "",
            settings.boot_timeout.map_or(BOOT_TIMEOUT, |span| span.0),
            is_running,
            artifacts.stop,
        )?;
        let script = match survey.is_linux() {
            true => format!(
                "for d in /sys/class/net/*; do read -r a <$d/address; [ \"$a\" != {TAP_GUEST_MAC} ] || n=${{d##*/}}; done; \
                 $root ip address add {GUEST_ADDRESS}/24 dev $n && $root ip link set $n up"
            ),
            false => format!("$root ifconfig vtnet1 inet {GUEST_ADDRESS}/24 up"),
        };
        self.link
            .run(
                &format!("root=; [ \"$USER\" = root ] || root='sudo -n'; {script}"),
                artifacts.stop,
            )
            .map(drop)
    }

    pub(super) fn throttle(&self, disk: Disk) -> Result<()> {
        self.monitor.borrow_mut().throttle(disk)
    }

    pub(super) fn add_to(&self, identity: &mut Identity) {
        identity.fingerprint.insert("image".into(), self.image.description());
        if let Some(reason) = &self.no_kvm {
            identity.fingerprint.insert("emulated".into(), "yes".into());
            identity.notices.push(reason.notice());
        }
        if self.cpus != 1 {
            identity.former_fingerprint = Some(identity.fingerprint.clone());
            identity.fingerprint.insert("cpus".into(), self.cpus.to_string());
        }
    }
}

impl Drop for ImageGuest<'_> {
    fn drop(&mut self) {
        self.qemu.kill();
    }
}
