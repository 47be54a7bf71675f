//! What an experiment's trials do, and the benchmarks that they are stored as.

use loadgen::Verify;
use trial::units::Rate;
use trial::{Benchmark, Facts};

use crate::Probe;
use crate::cache::Digest;
use crate::command::CommandBenchmark;
use crate::experiment::Rates;
use crate::server::Server;
use crate::workload::Workload;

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

impl<'a> Workload<'a> {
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
