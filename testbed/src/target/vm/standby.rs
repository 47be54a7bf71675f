//! A guest that boots during the untimed work of the trial before its own.
//!
//! It boots on the generator's CPUs, and is paused, clocks and all, as soon as that work ends. So
//! nothing that is timed shares the host with it, and a slow or broken kernel holds up no other.

use std::sync::atomic::AtomicBool;
use std::time::Instant;

use trial::Result;

use super::Boot;
use crate::guest::qemu::Machine;
use crate::guest::{Monitor, start_tap_owner};
use crate::sys::{self, CpuSplit};

/// Nothing waits for a guest on standby, so nothing has to be interrupted until it is resumed.
static NO_STOP: AtomicBool = AtomicBool::new(false);

pub(super) struct Standby(Boot<'static>);

impl Standby {
    pub(super) fn boot_during(
        untimed: &mut dyn FnMut(),
        machine: &Machine,
        cpus: &CpuSplit,
    ) -> Result<Self> {
        let aside = Machine { host_cpus: cpus.instrument.clone(), ..machine.clone() };
        let boot = start_tap_owner(&NO_STOP)
            .and_then(|generator| Boot::start(&aside, Some(generator), &NO_STOP));
        untimed();
        let mut boot = boot?;
        let mut monitor = Monitor::connect(boot.guest.monitor.try_clone()?)?;
        monitor.pause()?;
        let busy_until = boot.guest.first_heard().unwrap_or_else(Instant::now);
        boot.spent_before = busy_until.saturating_duration_since(boot.start);
        boot.monitor = Some(monitor);
        Ok(Self(boot))
    }

    pub(super) fn resume<'s>(self, cpus: &CpuSplit, stop: &'s AtomicBool) -> Result<Boot<'s>> {
        let mut boot: Boot<'s> = self.0;
        boot.guest.heed(stop);
        boot.generator.iter_mut().for_each(|generator| generator.heed(stop));
        sys::move_to(boot.guest.process_id(), &cpus.subject)?;
        boot.monitor.iter_mut().try_for_each(Monitor::resume)?;
        boot.start = Instant::now();
        Ok(boot)
    }
}
