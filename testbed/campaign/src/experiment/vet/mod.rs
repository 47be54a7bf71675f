//! The experiments that `coldserve vet` writes for itself: one for each stage.

mod counts;
mod proposal;
mod timed;

use analysis::Part;
use machines::TargetSettings;
use probes::Scenario;
use trial::units::Size;
use trial::{Facts, Result};

pub(crate) use counts::Counts;
pub use proposal::{Candidate, Proposal, Site, Traffic};
pub(crate) use timed::Timed;

use super::server::ServerTable;
use super::{Experiment, Settings};

/// The catalogue's scenarios scale with the cache, and are quickest with a small one.
const CATALOGUE_CACHE: Size = Size(32 << 20);

/// One kind of trial on both sides. Its experiment has one benchmark, and the old target and the new.
pub(crate) struct Stage {
    pub(crate) part: Part,
    pub(crate) experiment: Experiment,
    /// The same without writers, for trials of other settings. Its first server is the experiment's,
    /// and any others are those that `--tune` tries.
    pub(crate) lean: Experiment,
}

impl Stage {
    fn new(part: Part, experiment: Experiment, proposal: &Proposal) -> Result<Self> {
        let is_tuned = [Part::Disk, Part::Cpu].contains(&part);
        let lean = experiment.variant(|settings| {
            settings.load.writers = None;
            if is_tuned && proposal.tune && proposal.traffic.has_no_server() {
                settings.server_tables = vec![ServerTable::worth_trying()];
            }
        })?;
        Ok(Self { part, experiment, lean })
    }
}

/// The search for known faults on both sides.
pub(crate) fn catalogue(proposal: &Proposal) -> Result<Experiment> {
    let common = TargetSettings { cache: Some(CATALOGUE_CACHE), ..Default::default() };
    let usual = Scenario::catalogue().iter().filter(|one| one.is_for(&Facts::new()));
    Experiment::of(Settings {
        name: Some("vet-catalogue".into()),
        scenarios: usual.map(|scenario| scenario.code().into()).collect(),
        targets: proposal.targets("catalogue/", &common)?,
        ..Settings::default()
    })
}
