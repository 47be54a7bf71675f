use std::cell::OnceCell;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use trial::{Error, Result};

use super::cargo::Cargo;
use super::prepare::bootable;
use super::{Bootable, qemu, start_generator};
use crate::cache::Cache;
use crate::experiment::TargetSettings;
use crate::kernel::Source;

/// Under KVM, a boot takes a second or two.
const KVM_PATIENCE: Duration = Duration::from_secs(8);

/// What this machine can do for guests, found out once for a whole run.
#[derive(Default)]
pub(crate) struct Abilities {
    /// Whether kernels come and go, so that a table's label cannot stand for its only one.
    pub(crate) has_many_kernels: bool,
    pub(super) kvm: OnceCell<bool>,
    /// The reason, if there can be no tap device.
    pub(super) no_tap: OnceCell<Option<Error>>,
}

impl Abilities {
    /// Settles it once, so that all guests of a run are alike. The first kernel may be the one
    /// that is broken, so the last gets a try too.
    pub(super) fn try_kvm<'a>(
        &self,
        mut kernels: impl DoubleEndedIterator<Item = &'a Bootable>,
        stop: &AtomicBool,
    ) -> Result<()> {
        let (None, Some(first)) = (self.kvm.get(), kernels.next()) else { return Ok(()) };
        let boots = |kernel: &Bootable| kernel.machine.boots_under_kvm(KVM_PATIENCE, stop);
        let works = boots(first)? || kernels.next_back().map_or(Ok(false), boots)?;
        self.kvm.get_or_init(|| works);
        Ok(())
    }
}

pub(crate) fn try_qemu() -> Result<()> {
    qemu::program().map(drop)
}

pub(crate) fn try_tap(stop: &AtomicBool) -> Result<()> {
    start_generator(stop).map(drop)
}

/// `None` if it would take a kernel to tell, and none is given.
pub(crate) fn try_kvm(
    kernel: Option<&str>,
    work_dir: &Path,
    stop: &AtomicBool,
) -> Result<Option<bool>> {
    let Some(kernel) = kernel else { return Ok((!qemu::kvm_may_work()).then_some(false)) };
    let boots = |source: &Source| {
        let bootable = bootable(
            source,
            &TargetSettings::default(),
            None,
            &Cargo::default(),
            &Cache { root: work_dir.into(), stop },
        )?;
        bootable.machine.boots_under_kvm(KVM_PATIENCE, stop)
    };
    Source::find(&[kernel.into()], &[Path::new(".")])?.first().map(boots).transpose()
}
