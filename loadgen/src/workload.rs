//! A load that has been checked, with its files, sessions and requests worked out.

use fileset::Catalog;
use trial::{Error, Result};

use crate::destination::Url;
use crate::load::{LARGEST_BURST_BYTES, Load};
use crate::requests::Requests;
use crate::script::Script;

/// Sessions under way when the window opens are worked out in advance, and held in memory.
const MOST_SESSIONS_AT_ONCE: f64 = 5e6;

/// What all threads read and none changes.
pub(crate) struct Workload {
    pub(crate) load: Load,
    pub(crate) catalog: Option<Catalog>,
    pub(crate) script: Script,
    pub(crate) requests: Requests,
    /// Whether the user's headers make 304 a right answer for a file.
    pub(crate) is_conditional: bool,
}

impl Workload {
    pub(crate) fn new(load: &Load) -> Result<Self> {
        Self::build(load, true)
    }

    /// For a walk through the schedule. Unless a list names the files, their requests are not built.
    pub(crate) fn for_planning(load: &Load) -> Result<Self> {
        Self::build(load, load.playlist.as_ref().is_some_and(|list| list.calls().is_some()))
    }

    fn build(load: &Load, builds_each_file: bool) -> Result<Self> {
        load.check()?;
        let catalog = load.fileset.as_ref().map(Catalog::new).transpose()?;
        let script = Script::new(load, catalog.as_ref());
        let arrivals = load.rate.map_or(0.0, |rate| rate.0) / script.mean_requests();
        let opening = load.steps.as_ref().map_or(1.0, |steps| steps.opening_share());
        if arrivals * opening * (script.longest() as f64 / 1e9) > MOST_SESSIONS_AT_ONCE {
            return Err(Error::input(
                "too many sessions would be open at once; lower the rate or shorten the pauses",
            ));
        }
        let requests = Requests::new(
            &Url::parse(&load.url)?,
            load,
            catalog.as_ref().filter(|_| builds_each_file),
        )?;
        if script.largest_recorded_burst(|ask| requests.length(ask)) > 2 * LARGEST_BURST_BYTES {
            return Err(Error::input(
                "a burst of the session log would take over 128 MiB; split it, or use smaller bodies",
            ));
        }
        Ok(Self {
            load: load.clone(),
            catalog,
            script,
            requests,
            is_conditional: load.is_conditional(),
        })
    }
}
