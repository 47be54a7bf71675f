use std::cell::OnceCell;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use trial::{Error, Result};

use super::kernel::Source;
use super::{Artifacts, Bootable, Hardware, Payload, qemu, start_tap_owner};

/// Under KVM, a boot takes a second or two.
const KVM_BOOT_TIMEOUT: Duration = Duration::from_secs(8);

pub(crate) const EMULATED: &str = "Emulated: this machine has no working KVM. Page-cache counts and disk-bound \
                        throughput hold; CPU-bound times do not.";

/// What this machine can do for guests, found out once for a whole run.
#[derive(Default)]
pub(crate) struct Abilities {
    pub(crate) kvm: OnceCell<bool>,
    /// The reason, if there can be no tap device.
    pub(crate) no_tap: OnceCell<Option<Error>>,
}

impl Abilities {
    /// Settles once whether KVM works, so that all guests of a run are alike. The first kernel may be the one
    /// that is broken, so the last gets a try too.
    pub(crate) fn try_kvm<'a>(
        &self,
        mut kernels: impl DoubleEndedIterator<Item = &'a Bootable>,
        stop: &AtomicBool,
    ) -> Result<()> {
        let (None, Some(first)) = (self.kvm.get(), kernels.next()) else { return Ok(()) };
        let boots = |kernel: &Bootable| kernel.machine.boots_under_kvm(KVM_BOOT_TIMEOUT, stop);
        let works = boots(first)? || kernels.next_back().map_or(Ok(false), boots)?;
        self.kvm.get_or_init(|| works);
        Ok(())
    }
}

pub(crate) fn try_qemu() -> Result<()> {
    qemu::program().map(drop)
}

pub(crate) fn try_tap(stop: &AtomicBool) -> Result<()> {
    start_tap_owner(stop).map(drop)
}

/// Whether KVM works; `None` if it would take a kernel to tell, and none is given.
pub(crate) fn try_kvm(
    kernel: Option<&str>,
    work_dir: &Path,
    stop: &AtomicBool,
) -> Result<Option<bool>> {
    let Some(kernel) = kernel else { return Ok((!qemu::kvm_may_work()).then_some(false)) };
    let boots = |source: &Source| {
        let hardware = Hardware {
            memory: qemu::ROOMY_MEMORY,
            cpus: 1,
            file_system: Default::default(),
            boot_arguments: String::new(),
        };
        let artifacts = Artifacts { root: work_dir.into(), stop };
        let bootable = Bootable::new(source, None, &hardware, &Payload::default(), &artifacts)?;
        bootable.machine.boots_under_kvm(KVM_BOOT_TIMEOUT, stop)
    };
    Source::find(&[kernel.into()], &[Path::new(".")])?.first().map(boots).transpose()
}
