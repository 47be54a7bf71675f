//! Counting and profiling the work of a guest whose clock counts instructions.
//!
//! QEMU knows all that the guest executed, which leaves out idle time. The guest's agent knows
//! its own part of that.

use std::sync::Arc;
use std::time::Duration;

use agent::Call;
use agent::requests::{EndProfile, OwnInstructions, StartProfile, TakeProfiles};
use trial::{Measurement, Result, Warning, codes};

use crate::machine::Machine;

/// A guest is idle if it works for at most this share of so long a rest. Timer ticks take up to 1%.
const REST: Duration = Duration::from_millis(40);
const MOST_BUSY: f64 = 0.02;
/// The cryptographic self-tests of Linux 7.3 are the longest work that a boot is known to leave.
const MOST_RESTS: usize = 250;

impl Machine {
    /// Whether the load comes from the server's own agent. Otherwise there may be no agent at all.
    pub fn has_generator_inside(&self) -> bool {
        Arc::ptr_eq(&self.server, &self.generator)
    }

    /// Returns the instructions that the guest executed during `work`, but for its agent's own.
    /// A rest follows it, for what the kernel defers, such as freeing sockets after a grace period.
    pub fn count<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
        let (before, outcome) = (self.instructions_after(Duration::ZERO)?, work()?);
        Ok((outcome, (self.instructions_after(REST)? - before).max(0.0)))
    }

    fn instructions_after(&self, rest: Duration) -> Result<f64> {
        let own = match self.has_generator_inside() {
            true => self.server.call(OwnInstructions { after: rest })?,
            false => {
                std::thread::sleep(rest);
                0
            }
        };
        Ok(self.host.instructions()? as f64 - own as f64)
    }

    /// Waits until the guest has finished what its boot or its warm-up left to do.
    pub fn await_idle(&self, measurement: &mut Measurement) -> Result<()> {
        let mut before = self.instructions_after(Duration::ZERO)?;
        for _ in 0..MOST_RESTS {
            let after = self.instructions_after(REST)?;
            if after - before <= MOST_BUSY * REST.as_nanos() as f64 {
                return Ok(());
            }
            before = after;
        }
        measurement.warn(Warning::invalidating(
            codes::GUEST_BUSY,
            "the guest kept working without any load, and that work would count",
            "turn off its self-tests or background scans, with `append` or `set`",
        ));
        Ok(())
    }

    /// Does `work` to take about so many samples of it, unless the kernel cannot. The work is known
    /// to take `instructions`, and the profile is to account for `value`, which is `metric`'s.
    pub fn profile(
        &self,
        (metric, value): (&str, f64),
        instructions: f64,
        samples: u32,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let start = StartProfile { instructions: instructions as u64, samples };
        if self.has_generator_inside() && self.server.call(start)? {
            work()?;
            self.server.call(EndProfile { metric: metric.into(), value })?;
        }
        Ok(())
    }

    /// Adds the profiles that were taken.
    pub fn collect_profiles(&self, measurement: &mut Measurement) -> Result<()> {
        if self.has_generator_inside() {
            measurement.profiles.extend(self.server.call(TakeProfiles {})?);
        }
        Ok(())
    }
}
