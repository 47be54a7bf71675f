use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use agent::Stop;
use agent::process::tool;
use trial::{Error, Result};

use super::running::start_tap_owner;
use super::{Bootable, Hardware, NoKvm, Payload, qemu};
use crate::artifacts::Artifacts;
use crate::kernel::Source;

/// Under KVM a boot takes a second or two, and one that takes longer than emulation is no gain.
const KVM_BOOT_TIMEOUT: Duration = Duration::from_secs(8);

/// What this machine can do for guests, found out once for a whole run.
#[derive(Default)]
pub(crate) struct Abilities {
    /// For the targets that leave it open, so that they are all alike.
    pub no_kvm: OnceLock<Option<NoKvm>>,
    no_tap: OnceLock<Option<Error>>,
}

impl Abilities {
    /// The reason, if there can be no tap device.
    pub(crate) fn no_tap(&self, stop: Stop) -> Option<&Error> {
        self.no_tap.get_or_init(|| try_tap(stop).err()).as_ref()
    }

    /// The reason, if these kernels are to be emulated. `wish` is their target's `kvm`.
    pub(crate) fn settle_kvm<'a>(
        &self,
        wish: Option<bool>,
        boot_timeout: Duration,
        mut kernels: impl DoubleEndedIterator<Item = &'a Bootable>,
        stop: Stop,
    ) -> Result<Option<NoKvm>> {
        if let Some(reason) = NoKvm::before_a_boot(wish) {
            return reason.accepted(wish).map(Some);
        } else if let (None, Some(settled)) = (wish, self.no_kvm.get()) {
            return Ok(settled.clone());
        }
        let Some(first) = kernels.next() else { return Ok(None) };
        let timeout = if wish.is_some() { boot_timeout } else { KVM_BOOT_TIMEOUT };
        let mut reason = first.vm.try_boot(false, timeout, stop)?;
        // On a machine so slow that emulation takes as long, KVM is still by far the quicker.
        let is_slow = |reason: &Option<NoKvm>| matches!(reason, Some(NoKvm::Slow(_)));
        if is_slow(&reason)
            && timeout < boot_timeout
            && is_slow(&first.vm.try_boot(true, timeout, stop)?)
        {
            reason = first.vm.try_boot(false, boot_timeout, stop)?;
        }
        // The first kernel may be the one that is broken.
        if let (Some(_), Some(last)) = (&reason, kernels.next_back()) {
            reason = last.vm.try_boot(false, timeout, stop)?;
        }
        match wish {
            None => Ok(self.no_kvm.get_or_init(|| reason).clone()),
            Some(_) => reason.map(|reason| reason.accepted(wish)).transpose(),
        }
    }
}

/// Returns the first line of its version.
pub fn try_qemu(stop: Stop) -> Result<String> {
    let mut qemu = qemu::program()?;
    qemu.arg("--version");
    Ok(tool::run(qemu, stop)?.lines().next().unwrap_or_default().into())
}

pub fn try_tap(stop: Stop) -> Result<()> {
    start_tap_owner(stop).map(drop)
}

/// Boots `kernel` under KVM, and returns the reason if that fails.
pub fn try_kvm(kernel: &str, work_dir: &Path, stop: Stop) -> Result<Option<NoKvm>> {
    let sources = Source::find(&[kernel.into()], &[Path::new(".")])?;
    let source =
        sources.first().ok_or_else(|| Error::input(format!("{kernel:?} names no kernel")))?;
    let hardware = Hardware {
        low_memory: None,
        memory: qemu::ROOMY_MEMORY,
        cpus: 1,
        file_system: Default::default(),
        boot_arguments: String::new(),
    };
    let artifacts = Artifacts::new(work_dir.into(), stop);
    let bootable = Bootable::new(source, None, &hardware, &Payload::default(), &artifacts)?;
    Abilities::default().settle_kvm(None, KVM_BOOT_TIMEOUT, [&bootable].into_iter(), stop)
}
