//! Holds a FreeBSD guest's cache to a size, with memory disks that take up the rest.

use trial::units::Size;
use trial::{Error, Result};

use super::booted::{Shell, call};

pub(in crate::target) struct Ballast<'s> {
    shell: Shell<'s>,
    cache: Option<Size>,
    /// FreeBSD keeps programs' memory in the same queues as its cache.
    pub(in crate::target) programs_mib: f64,
}

impl<'s> Ballast<'s> {
    pub(super) fn new(shell: Shell<'s>, cache: Option<Size>) -> Result<Self> {
        let mut ballast = Self { shell, cache, programs_mib: 0.0 };
        ballast.fit().map(|()| ballast)
    }

    /// The cache must still be cold.
    pub(in crate::target) fn fit(&mut self) -> Result<()> {
        let fit = self.cache.map(|cache| call!("fit_ballast", cache.0 / 1024));
        let output =
            self.shell.call(&fit.into_iter().chain([call!("programs_kib")]).collect::<Vec<_>>())?;
        let kib = output.lines().last().and_then(|line| line.parse::<f64>().ok());
        let unreadable =
            || Error::environment(format!("cannot read the guest's memory from {output:?}"));
        self.programs_mib = kib.ok_or_else(unreadable)? / 1024.0;
        Ok(())
    }

    pub(in crate::target) fn remove(&self) -> Result<()> {
        self.shell.call(&[call!("remove_ballast")]).map(drop)
    }
}
