//! Targets: the ways to get agents onto a system in a known state.

mod local;

use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use trial::{Facts, Measurement, Result};

use crate::Experiment;
use crate::agent::{Agent, Place};
use crate::experiment::Kind;

/// What can be said of a target from the experiment file alone.
#[derive(Clone, Debug)]
pub(crate) struct Outline {
    pub(crate) description: String,
    /// The most that the page cache can hold.
    pub(crate) cache_bytes: u64,
    pub(crate) expects_pressure: bool,
    /// These two serve only to estimate how long a run takes.
    pub(crate) typical_start: Duration,
    pub(crate) typical_peak_rps: f64,
}

/// What tells one system under test from another.
#[derive(Clone, Debug, Default)]
pub(crate) struct Identity {
    /// From the experiment file, if it gives one.
    pub(crate) label: Option<String>,
    pub(crate) release: String,
    pub(crate) fingerprint: Facts,
    /// How this target falls short of what was asked.
    pub(crate) notices: Vec<String>,
}

pub(crate) type Work<'a, 's> = dyn FnMut(&mut dyn Host<'s>, &mut Measurement) -> Result<()> + 'a;

pub(crate) trait Target {
    fn outline(&self) -> &Outline;
    fn identity(&self) -> &Identity;

    /// Starts a fresh host, records its environment, does `work` on it, and leaves nothing behind.
    fn with_host<'s>(
        &self,
        stop: &'s AtomicBool,
        measurement: &mut Measurement,
        work: &mut Work<'_, 's>,
    ) -> Result<()>;
}

/// A started target, for the length of one trial.
pub(crate) trait Host<'s> {
    fn server_agent(&self) -> Rc<Agent<'s>>;
    /// Outside the memory limit wherever that is possible.
    fn generator_agent(&self) -> Rc<Agent<'s>>;
    fn generator_threads(&self) -> usize;
    fn place(&self) -> &Place;
    /// Throttles the disk.
    fn open_window(&mut self, length: Duration) -> Result<()>;
    /// Lifts the throttle, and adds what only the target could see.
    fn close_window(&mut self, measurement: &mut Measurement) -> Result<()>;
}

pub(crate) fn outlines(experiment: &Experiment) -> Result<Vec<Outline>> {
    let outline = |settings: &crate::experiment::TargetSettings| match settings.kind {
        Kind::Local => local::outline(settings),
    };
    experiment.settings.targets.iter().map(outline).collect()
}

/// Checks that each target can give what the experiment asks. `folder` is where the file set goes.
pub(crate) fn prepare(
    experiment: &Experiment,
    folder: &Path,
    stop: &AtomicBool,
) -> Result<Vec<Box<dyn Target>>> {
    let prepare = |settings: &crate::experiment::TargetSettings| match settings.kind {
        Kind::Local => {
            Ok(Box::new(local::Local::new(settings, folder, experiment.is_built_in, stop)?) as _)
        }
    };
    experiment.settings.targets.iter().map(prepare).collect()
}
