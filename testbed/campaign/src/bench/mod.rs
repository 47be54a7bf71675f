//! The kinds of trial. Other layers know them only as a [`Bench`].

mod command;
mod probe;
mod web;

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use agent::Stop;
use agent::spec::Equipment;
use agent::wait::check_stop;
use fileset::Catalog;
use machines::{Guest, Machine, Outline, Start, Target};
use probes::{Counting, FileNeed, Scenario};
use trial::units::rounded_size;
use trial::{Benchmark, Error, Measurement, Result};

pub(crate) use command::CommandBench;
pub use probe::Probe;
pub(crate) use probe::{CacheBench, ScenarioBench};
pub use web::LoadSettings;
pub(crate) use web::{Demand, Model, Rates, SHUFFLE_BRANCH, Workload, two_figures};

/// One benchmark, of any kind.
pub(crate) trait Bench: Sync {
    /// The name and parameters that its trials are stored under.
    fn benchmark(&self) -> Benchmark;

    /// What it needs of a target whose cache holds `cache_bytes`.
    fn needs(&self, cache_bytes: u64) -> Needs;

    /// A guess at a trial's length, for plans and for the progress bar until real trials replace it.
    fn typical_time(&self, outline: &Outline) -> Result<Duration>;

    /// Whether its figures are all counts, which hold however busy the machine is.
    fn only_counts(&self) -> bool {
        false
    }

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
    target: &'a dyn Target,
    start: Cell<Start>,
    /// The target of the coming trial, if it may boot during this one, and its guest once that is paused.
    pub(crate) next: Option<&'a dyn Target>,
    pub(crate) spare: OnceCell<Guest>,
    /// The trial's number among its benchmark's, from 1.
    pub(crate) repeat: u32,
    /// The command line of the run that the trial is in.
    command: &'a str,
    time_left: Box<dyn Fn() -> Duration + 'a>,
    stop: Stop,
}

impl<'a> Subject<'a> {
    pub(crate) fn new(
        target: &'a dyn Target,
        start: Start,
        command: &'a str,
        time_left: Box<dyn Fn() -> Duration + 'a>,
        stop: Stop,
    ) -> Self {
        Self {
            target,
            start: start.into(),
            next: None,
            spare: OnceCell::new(),
            repeat: 1,
            command,
            time_left,
            stop,
        }
    }

    fn outline(&self) -> &Outline {
        self.target.outline()
    }

    /// What a scenario gives of its instructions: `most`, if the target counts them.
    fn counting(&self, most: Counting) -> Counting {
        if self.outline().counts_instructions { most } else { Counting::Nothing }
    }

    /// Does `work` on a machine in the known state.
    fn trial(
        &self,
        work: impl FnOnce(&mut Machine, &mut Measurement) -> Result<()>,
    ) -> Result<Measurement> {
        check_stop(self.stop)?;
        let start = self.start.replace(Start::Timed);
        if let Start::Counting = start {
            self.start.set(Start::Counting);
        }
        machines::measure(self.target, start, work)
    }

    /// Does work that does not need the host's CPUs to itself, while the next guest boots. That is
    /// paused as soon as the work ends, so it shares the host with nothing that is timed.
    fn untimed<T>(&self, work: impl FnOnce() -> T) -> T {
        let booting = self.next.filter(|_| self.spare.get().is_none()).and_then(Target::boot_ahead);
        let outcome = work();
        if let Some(Ok(paused)) = booting.map(Guest::pause) {
            self.spare.get_or_init(|| paused);
        }
        outcome
    }
}
