//! The requests that an experiment makes: its warm-up, its measured load, and their names.

use fileset::{Catalog, Random};
use loadgen::{Load, Order, Playlist, Verify, requested_files};
use probes::CacheProbe;
use trial::units::{Rate, Span};
use trial::{Benchmark, Facts, Result};

use crate::cache::Digest;
use crate::command::CommandBenchmark;
use crate::experiment::{Rates, Settings};
use crate::server::Server;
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

/// What one trial does.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Job<'a> {
    Web {
        server: &'a Server,
        rate: Rate,
        traced: bool,
    },
    /// For the highest rate that meets the requirements.
    Search(&'a Server),
    Probe(Probe),
    Command(&'a CommandBenchmark),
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

    /// Such as `web/event/read-write`, with the settings that tell it from its like in this file.
    pub(crate) fn server_name(&self, server: &Server) -> String {
        let alike = self.settings.servers.iter().filter(|other| other.family() == server.family());
        let alike: Vec<Facts> = alike.map(Server::parameters).collect();
        let own = server.parameters().into_iter();
        let telling =
            own.filter(|(key, value)| alike.iter().any(|other| other.get(key) != Some(value)));
        telling.fold(format!("web/{}", server.family()), |name, (key, value)| {
            format!("{name}/{key}={value}")
        })
    }

    /// What each target does in a round.
    pub(crate) fn jobs(&self, rates: &[Rate]) -> Vec<Job<'a>> {
        let mut jobs: Vec<Job> = self.settings.probes.iter().copied().map(Job::Probe).collect();
        jobs.extend(self.settings.commands.iter().map(Job::Command));
        if self.settings.load.rates == Rates::Search {
            jobs.extend(self.settings.servers.iter().map(Job::Search));
        }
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
            Job::Command(command) => command.benchmark(),
            Job::Search(server) => {
                let target: Vec<_> =
                    self.settings.load.requirements().iter().map(ToString::to_string).collect();
                self.web_benchmark("search", server, ("require", target.join(",")))
            }
            Job::Web { server, rate, traced: false } => {
                self.web_benchmark("web", server, (Benchmark::RATE, rate.to_string()))
            }
            // Without throughput, it is no point of a sweep.
            Job::Web { server, rate, traced: true } => {
                self.web_benchmark("trace", server, ("offered", rate.to_string()))
            }
        }
    }

    fn web_benchmark(&self, kind: &str, server: &Server, (key, last): (&str, String)) -> Benchmark {
        let name = format!("{}/{last}", self.server_name(server).replacen("web", kind, 1));
        let mut parameters = server.parameters();
        parameters.extend(self.load_parameters());
        parameters.extend([("kind".into(), kind.into()), (key.into(), last)]);
        Benchmark::new(name, parameters)
    }

    /// Most are left out unless set, so that a setting added later does not part old trials from new.
    fn load_parameters(&self) -> Facts {
        let (load, recipe, mut parameters) = (self.load, self.catalog.recipe(), Facts::new());
        let mut set =
            |key: &str, value: &dyn ToString| parameters.insert(key.to_owned(), value.to_string());
        set("fileset", recipe);
        recipe.lines().map(|_| set("rows", &Digest::of(recipe)));
        set("seed", &load.seed);
        load.duration.map(|duration| set("duration", &duration));
        set("timeout", &load.timeout);
        set("arrivals", &load.arrivals);
        load.steps().map(|steps| set("steps", steps));
        load.connections.map(|cap| set("connections", &cap));
        (load.pipeline > 1).then(|| set("pipeline", &load.pipeline));
        load.requests_per_connection.map(|most| set("requests_per_connection", &most));
        load.playlist.as_ref().map(|list| set("list", &Digest::of(list)));
        load.is_video().then(|| set("video_pause", &load.video_pause));
        load.method.as_ref().map(|method| set("method", method));
        load.body.as_ref().map(|body| set("body", &Digest::of(body)));
        (!load.headers.is_empty()).then(|| set("headers", &Digest::of(&load.headers)));
        (load.verify != Verify::default()).then(|| set("verify", &load.verify));
        self.settings.load.warmup.map(|count| set("warmup", &count));
        if let Some(sessions) = load.sessions {
            set("mean_requests", &sessions.mean_requests);
            set("max_requests", &sessions.max_requests);
            set("short_pause", &sessions.short_pause);
            set("long_pause", &sessions.long_pause);
        }
        parameters
    }
}
