//! A FreeBSD guest during a trial. Memory disks take up what its cache is not to have.

use agent::spec::Disk;
use agent::spec::counters::{Counter, Reading};
use trial::units::Size;
use trial::{Error, Measurement, Result};

use super::booted::{Shell, call};
use crate::guest::Guest;
use crate::machine::Host;

pub(super) struct FreeBsdHost {
    pub(super) guest: Guest,
    pub(super) shell: Shell,
    pub(super) disk: Disk,
    pub(super) cache: Option<Size>,
}

/// The cache must still be cold. It returns the MiB of programs' memory, which FreeBSD keeps in the
/// same queues as its cache.
pub(super) fn fit_ballast(shell: &Shell, cache: Option<Size>) -> Result<f64> {
    let fit = cache.map(|cache| call!("fit_ballast", cache.0 / 1024));
    let output = shell.call(&Vec::from_iter(fit.into_iter().chain([call!("programs_kib")])))?;
    let kib = output.lines().last().and_then(|line| line.parse::<f64>().ok());
    let unreadable =
        || Error::environment(format!("cannot read the guest's memory from {output:?}"));
    Ok(kib.ok_or_else(unreadable)? / 1024.0)
}

impl Host for FreeBsdHost {
    fn guest(&self) -> Option<(&Guest, Disk)> {
        Some((&self.guest, self.disk))
    }

    /// QEMU counts the same way for every release, whether or not that can run an agent.
    fn counters(&self) -> Result<Reading> {
        let reads = self.guest.reads_of_files()?;
        let kib = reads.bytes as f64 / 1024.0;
        Ok(Reading::from([
            (Counter::DiskReads, reads.requests as f64),
            (Counter::DiskReadKib, kib),
            (Counter::ServerBlocksIn, kib),
        ]))
    }

    fn make_room_for_server(&self) -> Result<f64> {
        fit_ballast(&self.shell, self.cache)
    }

    fn refit_cache(&self, programs_mib: f64) -> Result<()> {
        let Some(cache) = self.cache else { return Ok(()) };
        let programs_kib = (1024.0 * programs_mib) as u64;
        self.shell.call(&[call!("refit_ballast", cache.0 / 1024, programs_kib)]).map(drop)
    }

    fn release_memory(&self) -> Result<()> {
        self.shell.call(&[call!("remove_ballast")]).map(drop)
    }

    fn shut_down(&self, outcome: Result<()>, measurement: &mut Measurement) -> Result<()> {
        self.guest
            .shut_down(outcome.map_err(|error| self.shell.blame(&self.guest, error)), measurement)
    }
}
