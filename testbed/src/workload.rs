//! The requests that an experiment makes: its warm-up and its measured load.

use fileset::{Catalog, Random};
use loadgen::{Load, Order, Playlist, requested_files};
use probes::CacheProbe;
use trial::Result;
use trial::units::{Rate, Span};

use crate::experiment::Settings;
use crate::target::Outline;
use crate::{Experiment, Probe};

/// Enough to keep an unthrottled disk busy, and few enough that the order of reads hardly varies.
const WARMUP_CONNECTIONS: usize = 8;
const LONGEST_WARMUP: Span = Span::from_millis(3_600_000);
const MOST_WARMUP_REQUESTS: u64 = 20_000_000;
/// A list may touch less than the cache holds, however long it is played.
const WARMUP_REQUESTS_PER_LISTED: u64 = 10;
/// Branches 0 to 4 of a seed belong to file contents and the generator.
const WARMUP_BRANCH: u64 = 5;
pub(crate) const SHUFFLE_BRANCH: u64 = 6;

pub(crate) struct Workload<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) catalog: &'a Catalog,
    pub(crate) load: &'a Load,
}

/// The distinct files that some loads ask for.
#[derive(Clone)]
pub(crate) struct Touched {
    /// From each one's start.
    pages: Vec<u32>,
    pub(crate) bytes: u64,
}

impl<'a> Workload<'a> {
    pub(crate) fn new(experiment: &'a Experiment) -> Self {
        Self {
            settings: &experiment.settings,
            catalog: &experiment.catalog,
            load: &experiment.load,
        }
    }

    pub(crate) fn check_fits(&self, target: &Outline) -> Result<()> {
        if self.settings.probes.contains(&Probe::Cache) {
            CacheProbe::check(self.catalog, target.cache_bytes)?;
        }
        Ok(())
    }

    pub(crate) fn measured(&self, rate: Rate) -> Load {
        let mut load = self.load.clone();
        load.rate = Some(rate);
        load
    }

    /// A fixed sequence, sent flat out, that turns over a cache of `cache_bytes`: it touches half
    /// as much again as fits. A set that fits whole is read once, file by file.
    pub(crate) fn warmup(&self, cache_bytes: u64) -> Result<Load> {
        let mut load =
            Load::new(&self.load.url).flat_out(self.within_servers_caps(WARMUP_CONNECTIONS));
        load.timeout = load.timeout.max(self.load.timeout);
        load.seed = Random::new(self.settings.seed).bits(WARMUP_BRANCH);
        (load.fileset, load.headers) = (self.load.fileset.clone(), self.load.headers.clone());
        // A log's popularity is the file set's own, and its first requests must not come twice.
        load.playlist = self.load.playlist.clone().filter(|list| list.variety().is_some());
        (load.duration, load.fail_fast) = (Some(LONGEST_WARMUP), true);
        let listed = load.playlist.as_ref().and_then(Playlist::variety);
        let footprint = self.catalog.footprint_bytes();
        if let Some(count) = self.settings.load.warmup {
            load.count = Some(count);
        } else if footprint <= cache_bytes {
            (load.order, load.playlist) = (Order::InTurn, None);
            load.count = Some(self.catalog.files().len() as u64);
        } else {
            // The last files of a set are so rarely asked for that waiting for them takes ages.
            let enough = (cache_bytes + cache_bytes / 2).min(cache_bytes.midpoint(footprint));
            load.count = listed.map(|variety| WARMUP_REQUESTS_PER_LISTED * variety as u64);
            load.count = Some(self.touch(&load, &mut self.nothing_touched(), enough)?);
        }
        Ok(load)
    }

    /// In a closed loop, a connection over a server's cap would wait for ever.
    pub(crate) fn within_servers_caps(&self, connections: usize) -> usize {
        let caps = self
            .settings
            .servers
            .iter()
            .filter_map(|server| server.parameters().get("connections")?.parse().ok());
        caps.fold(connections, usize::min)
    }

    pub(crate) fn nothing_touched(&self) -> Touched {
        Touched { pages: vec![0; self.catalog.files().len()], bytes: 0 }
    }

    /// Adds `load`'s files until `enough` bytes are touched. Returns how many requests that took.
    pub(crate) fn touch(&self, load: &Load, touched: &mut Touched, enough: u64) -> Result<u64> {
        const PAGE_BYTES: u64 = 4096;
        let mut requests = 0;
        let add = |asked: Option<(usize, u64)>| {
            if let Some((file, end)) = asked {
                let more = (end.div_ceil(PAGE_BYTES) as u32).saturating_sub(touched.pages[file]);
                touched.pages[file] += more;
                touched.bytes += u64::from(more) * PAGE_BYTES;
            }
            requests += 1;
            touched.bytes < enough && requests < MOST_WARMUP_REQUESTS
        };
        if load.count != Some(0) {
            requested_files(load, add)?;
        }
        Ok(requests)
    }
}
