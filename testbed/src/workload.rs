//! The requests that an experiment makes: its warm-up, its measured load, and their names.

use fileset::{Catalog, Random};
use loadgen::{Load, Order, requested_files};
use probes::CacheProbe;
use server_variants::Variant;
use trial::units::{Rate, Span};
use trial::{Benchmark, Facts, Result};

use crate::Probe;
use crate::experiment::Settings;
use crate::target::Outline;

/// Enough to keep an unthrottled disk busy, and few enough that the order of reads hardly varies.
const WARMUP_CONNECTIONS: usize = 8;
const LONGEST_WARMUP: Span = Span::from_millis(3_600_000);
const MOST_WARMUP_REQUESTS: u64 = 20_000_000;
/// Branches 0 to 4 of a seed belong to file contents and the generator.
const WARMUP_BRANCH: u64 = 5;
pub(crate) const SHUFFLE_BRANCH: u64 = 6;

pub(crate) struct Workload<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) catalog: Catalog,
}

/// What one trial does.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Job<'a> {
    Web { server: &'a Variant, rate: Rate, traced: bool },
    Probe(Probe),
}

/// The distinct files that some loads ask for.
#[derive(Clone)]
pub(crate) struct Touched {
    seen: Vec<bool>,
    pub(crate) bytes: u64,
}

impl<'a> Workload<'a> {
    pub(crate) fn new(settings: &'a Settings) -> Result<Self> {
        Ok(Self { settings, catalog: Catalog::new(&settings.recipe())? })
    }

    pub(crate) fn check_fits(&self, target: &Outline) -> Result<()> {
        if self.settings.probes.contains(&Probe::Cache) {
            CacheProbe::check(&self.catalog, target.cache_bytes)?;
        }
        Ok(())
    }

    pub(crate) fn measured(&self, rate: Rate) -> Load {
        let mut load = self.settings.load.at(rate);
        load.seed = self.settings.seed;
        load.fileset = Some(self.settings.recipe());
        load
    }

    /// A fixed sequence, sent flat out, that turns over a cache of `cache_bytes`: it touches half
    /// as much again as fits. A set that fits whole is read once, file by file.
    pub(crate) fn warmup(&self, cache_bytes: u64) -> Load {
        let mut load = Load::new("");
        load.seed = Random::new(self.settings.seed).bits(WARMUP_BRANCH);
        load.fileset = Some(self.settings.recipe());
        load.connections = Some(WARMUP_CONNECTIONS);
        load.duration = Some(LONGEST_WARMUP);
        load.fail_fast = true;

        let footprint = self.catalog.footprint_bytes();
        if let Some(count) = self.settings.load.warmup {
            load.count = Some(count);
        } else if footprint <= cache_bytes {
            (load.order, load.count) = (Order::InTurn, Some(self.catalog.files().len() as u64));
        } else {
            // The last files of a set are so rarely asked for that waiting for them takes ages.
            let enough = (cache_bytes + cache_bytes / 2).min(cache_bytes.midpoint(footprint));
            load.count = Some(self.touch(&load, &mut self.nothing_touched(), enough));
        }
        load
    }

    pub(crate) fn nothing_touched(&self) -> Touched {
        Touched { seen: vec![false; self.catalog.files().len()], bytes: 0 }
    }

    /// Adds `load`'s files until `enough` bytes are touched. Returns how many requests that took.
    pub(crate) fn touch(&self, load: &Load, touched: &mut Touched, enough: u64) -> u64 {
        let mut requests = 0;
        requested_files(load, &self.catalog, |file| {
            if !std::mem::replace(&mut touched.seen[file], true) {
                touched.bytes += self.catalog.files()[file].footprint_bytes();
            }
            requests += 1;
            touched.bytes < enough && requests < MOST_WARMUP_REQUESTS
        });
        requests
    }

    /// Such as `web/event/read-write`, with the settings that tell it from its like in this file.
    pub(crate) fn server_name(&self, server: &Variant) -> String {
        let alike = self
            .settings
            .servers
            .iter()
            .filter(|other| (other.arch, other.send) == (server.arch, server.send));
        let alike: Vec<Facts> = alike.map(Variant::parameters).collect();
        let own = server.parameters().into_iter();
        let telling =
            own.filter(|(key, value)| alike.iter().any(|other| other.get(key) != Some(value)));
        telling.fold(format!("web/{}/{}", server.arch, server.send), |name, (key, value)| {
            format!("{name}/{key}={value}")
        })
    }

    /// What each target does in a round.
    pub(crate) fn jobs(&self, rates: &[Rate]) -> Vec<Job<'a>> {
        let mut jobs: Vec<Job> = self.settings.probes.iter().copied().map(Job::Probe).collect();
        for traced in [false, true].into_iter().filter(|&traced| !traced || self.settings.trace) {
            for server in &self.settings.servers {
                jobs.extend(rates.iter().map(|&rate| Job::Web { server, rate, traced }));
            }
        }
        jobs
    }

    pub(crate) fn benchmark(&self, job: Job) -> Benchmark {
        match job {
            Job::Probe(probe) => probe.benchmark(),
            Job::Web { server, rate, traced: false } => self.web_benchmark(server, rate),
            Job::Web { server, rate, traced: true } => {
                let Benchmark { name, mut parameters } = self.web_benchmark(server, rate);
                // Without throughput, it is no point of a sweep.
                parameters.remove(Benchmark::RATE);
                parameters.extend([
                    ("kind".into(), "trace".into()),
                    ("offered".into(), rate.to_string()),
                ]);
                Benchmark { name: name.replacen("web", "trace", 1), parameters }
            }
        }
    }

    fn web_benchmark(&self, server: &Variant, rate: Rate) -> Benchmark {
        let (load, recipe) = (&self.settings.load, self.settings.recipe());
        let mut parameters = server.parameters();
        let mut set =
            |key: &str, value: &dyn ToString| parameters.insert(key.to_owned(), value.to_string());
        set("kind", &"web");
        set(Benchmark::RATE, &rate);
        set("preset", &recipe.preset);
        set("size", &recipe.size);
        set("seed", &recipe.seed);
        set("duration", &load.duration);
        set("timeout", &load.timeout);
        set("arrivals", &load.arrivals);
        // Left out unless set, so that a setting added later does not part old trials from new.
        load.connections.map(|cap| set("connections", &cap));
        load.warmup.map(|count| set("warmup", &count));
        if let Some(sessions) = load.sessions {
            set("mean_requests", &sessions.mean_requests);
            set("max_requests", &sessions.max_requests);
            set("short_pause", &sessions.short_pause);
            set("long_pause", &sessions.long_pause);
        }
        Benchmark { name: format!("{}/{rate}", self.server_name(server)), parameters }
    }
}
