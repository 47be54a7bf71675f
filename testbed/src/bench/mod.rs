//! The kinds of trial. Other layers know them only as a [`Bench`].

mod command;
mod probe;
mod web;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use fileset::Catalog;
use probes::{FileNeed, Scenario};
use trial::units::rounded_size;
use trial::{Benchmark, Error, Measurement, Result};

pub(crate) use command::CommandBench;
pub use probe::Probe;
pub(crate) use probe::{Catalogue, ScenarioBench};
pub use web::LoadSettings;
pub(crate) use web::{Demand, SHUFFLE_BRANCH, Workload, two_figures};

use crate::spec::Equipment;
use crate::target::{self, Host, Outline, Target};
use crate::wait::check_stop;

/// One benchmark, of any kind.
pub(crate) trait Bench {
    /// The name and parameters that its trials are stored under.
    fn benchmark(&self) -> Benchmark;

    /// What it needs of a target whose cache holds `cache_bytes`.
    fn needs(&self, cache_bytes: u64) -> Needs;

    /// A guess at a trial's length, for plans and for the progress bar until real trials replace it.
    fn typical_time(&self, outline: &Outline) -> Result<Duration>;

    /// This benchmark cut down to what makes the finding with this code, if it looks for that.
    fn seeking(&self, _code: &str) -> Option<Box<dyn Bench>> {
        None
    }

    /// Does one trial.
    fn measure(&self, subject: &Subject) -> Result<Measurement>;
}

#[derive(Default)]
pub(crate) struct Needs {
    /// This part is the same whatever the cache's size.
    pub(crate) equipment: Equipment,
    pub(crate) least_cache_bytes: u64,
    /// The files that it takes from the file set.
    pub(crate) files: Vec<FileNeed>,
    /// Scenarios that must keep within their limits with that cache.
    pub(crate) scenarios: Vec<Scenario>,
}

/// Fails if the file set or the target cannot give a benchmark what it needs.
pub(crate) fn check_needs(bench: &dyn Bench, catalog: &Catalog, target: &Outline) -> Result<()> {
    let (needs, name) = (bench.needs(target.cache_bytes), bench.benchmark().name);
    if target.cache_bytes < needs.least_cache_bytes {
        return Err(Error::input(format!(
            "{name} needs a cache of {} or more, which {} lacks; raise its `memory` or `cache`",
            rounded_size(needs.least_cache_bytes),
            target.description
        )));
    }

    needs.scenarios.iter().try_for_each(|scenario| scenario.check_limits(target.cache_bytes))?;
    FileNeed::allot(&needs.files, catalog, &name).map(drop)
}

/// A target as a benchmark sees it: something to start afresh as often as it likes.
pub(crate) struct Subject<'a> {
    pub(crate) target: &'a dyn Target,
    pub(crate) next: Next<'a>,
    /// The command line of the run that the trial is in.
    pub(crate) command: &'a str,
    pub(crate) stop: &'a AtomicBool,
}

/// The target of the coming trial, if it may boot during this one.
#[derive(Clone, Copy, Default)]
pub(crate) struct Next<'a>(Option<&'a dyn Target>);

impl<'a> Next<'a> {
    pub(crate) fn after(current: &dyn Target, next: Option<&'a dyn Target>) -> Self {
        Self(next.filter(|next| current.overlaps_boots() && next.overlaps_boots()))
    }

    /// Nothing in `untimed` may depend on having the host's CPUs to itself.
    fn boot_during<T>(self, mut untimed: impl FnMut() -> Result<T>) -> Result<T> {
        let mut outcome = None;
        self.0.inspect(|next| next.boot_during(&mut || outcome = Some(untimed())));
        outcome.unwrap_or_else(untimed)
    }
}

impl Subject<'_> {
    fn outline(&self) -> &Outline {
        self.target.outline()
    }

    /// Does `work` on a host in the known state.
    fn trial(
        &self,
        mut work: impl FnMut(&mut dyn Host, &mut Measurement) -> Result<()>,
    ) -> Result<Measurement> {
        check_stop(self.stop)?;

        target::measure(self.target, self.stop, &mut |host, measurement| work(host, measurement))
    }
}
