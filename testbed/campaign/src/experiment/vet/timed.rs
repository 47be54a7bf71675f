//! The stages that need a clock: on real machines, and on several CPUs under KVM.

use analysis::Part;
use fileset::Design;
use machines::TargetSettings;
use trial::Result;
use trial::units::{Rate, Size, Span};

use super::{Proposal, Stage};
use crate::bench::{LoadSettings, Rates};
use crate::experiment::server::ServerTable;
use crate::experiment::{Experiment, Settings};

/// This much stays in any server's cache, so that its CPUs are the limit.
const CACHED_FILES: Size = Size(128 << 20);
const KVM_MEMORY: Size = Size(2 << 30);
/// A real machine's cache is limited to this, since it has to write several times as much.
const MOST_REMOTE_CACHE: Size = Size(1 << 30);
const FILES_OVER_CACHE: u64 = 6;
/// A file of over this share of the cache would be much of a window's reads on its own.
const LARGEST_SHARE: u64 = 16;
const WINDOW: Span = Span::from_millis(2000);
/// These give capacity to about 3%.
const FLAT_OUT: Span = Span::from_millis(4000);
/// Without a cap, one pause would open thousands. The wait for one counts in the latency.
const CONNECTIONS: usize = 256;
/// Nothing that is merely slow reaches it.
const TIMEOUT: Span = Span::from_millis(10_000);

/// A stage before its rate is known.
pub(crate) struct Timed {
    pub(crate) part: Part,
    pub(crate) experiment: Experiment,
}

impl Timed {
    pub(crate) fn on_real_machines(proposal: &Proposal) -> Result<Vec<Self>> {
        let mut all = vec![Self::new(proposal, Part::TimedCpu, "", &TargetSettings::default())?];
        if let Some(cache) = proposal.site.cache_limit() {
            let host =
                TargetSettings { memory: Some(cache.min(MOST_REMOTE_CACHE)), ..Default::default() };
            all.push(Self::new(proposal, Part::TimedDisk, "disk/", &host)?);
        }
        Ok(all)
    }

    pub(crate) fn under_kvm(proposal: &Proposal, cpus: u32) -> Result<Self> {
        let (memory, cpus) = (Some(KVM_MEMORY), Some(cpus));
        let guest = TargetSettings {
            memory,
            cpus,
            kvm: Some(true),
            pressure: Some(false),
            ..Default::default()
        };
        Self::new(proposal, Part::TimedCpu, "timed/", &guest)
    }

    fn new(proposal: &Proposal, part: Part, prefix: &str, common: &TargetSettings) -> Result<Self> {
        let cache = common.memory.filter(|_| part == Part::TimedDisk);
        let size = Some(cache.map_or(CACHED_FILES, |cache| Size(FILES_OVER_CACHE * cache.0)));
        let fileset = match proposal.traffic.design() {
            Some(logs) => {
                let largest = logs
                    .largest
                    .into_iter()
                    .chain(cache.map(|cache| Size(cache.0 / LARGEST_SHARE)))
                    .min();
                Design { size, largest, ..logs }
            }
            None => Design { size, ..Design::default() },
        };
        let mut load = LoadSettings::default();
        (load.duration, load.flat_out, load.timeout) =
            (Some(WINDOW), Some(FLAT_OUT), Some(TIMEOUT));
        (load.rates, load.headers) = (Rates::Fixed(vec![Rate(1.0)]), proposal.traffic.headers());
        load.connections = Some(CONNECTIONS);
        // A real machine is loaded from all of this one.
        load.threads = proposal
            .is_remote()
            .then(|| std::thread::available_parallelism().map_or(1, usize::from));
        let usual = if part == Part::TimedCpu { ServerTable::threaded } else { ServerTable::usual };
        let settings = Settings {
            name: Some("vet-timed".into()),
            fileset,
            load,
            server_tables: vec![proposal.traffic.server()?.unwrap_or_else(usual)],
            targets: proposal.targets(prefix, common)?,
            ..Settings::default()
        };
        Ok(Self {
            part,
            experiment: Experiment { is_about_capacity: true, ..Experiment::of(settings)? },
        })
    }

    pub(crate) fn at(&self, rate: Rate, proposal: &Proposal) -> Result<Stage> {
        let experiment =
            self.experiment.variant(|settings| settings.load.rates = Rates::Fixed(vec![rate]))?;
        Stage::new(self.part, experiment, proposal)
    }
}
