//! The `[load]` table.

use std::net::IpAddr;
use std::path::PathBuf;

use fileset::{Design, Recipe};
use loadgen::{Arrivals, Load, Playlist, Requirement, Search, Sessions, Steps, Verify};
use serde::{Deserialize, Serialize};
use trial::units::{Rate, Span};
use trial::{Error, Result};

use super::shorthand::{self, Shorthand};

const DURATION: Span = Span::from_millis(10_000);
const TIMEOUT: Span = Span::from_millis(2000);

/// A setting that is `None` takes its default.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LoadSettings {
    #[serde(deserialize_with = "shorthand::deserialize")]
    pub(crate) rates: Rates,
    steps: Option<Steps>,
    duration: Option<Span>,
    timeout: Option<Span>,
    arrivals: Arrivals,
    /// A count of requests, in place of the one worked out from the cache's size.
    pub(crate) warmup: Option<u64>,

    #[serde(deserialize_with = "shorthand::deserialize")]
    pub(super) sessions: Option<Sessions>,
    replay: Option<bool>,
    pub(super) urls: Option<PathBuf>,
    pub(super) wlog: Option<PathBuf>,
    pub(super) wsesslog: Option<PathBuf>,
    think: Option<Span>,
    video_pause: Option<Span>,
    headers: Option<Vec<String>>,
    method: Option<String>,
    body: Option<String>,
    pub(super) body_file: Option<PathBuf>,
    verify: Option<Verify>,

    connections: Option<usize>,
    pub(crate) threads: Option<usize>,
    pipeline: Option<u32>,
    requests_per_connection: Option<u32>,
    sources: Option<Vec<IpAddr>>,

    require: Option<Vec<Requirement>>,
    pub(super) hdr_logs: Option<bool>,
}

impl LoadSettings {
    pub(crate) fn requirements(&self) -> &[Requirement] {
        self.require.as_deref().unwrap_or_default()
    }

    /// Reads the files that it names, and gives the measured load without its server's address.
    /// Steps settle the rates too.
    pub(super) fn resolve(&mut self, design: &Design, recipe: Recipe) -> Result<Load> {
        let mut load = Load::new("http://server/");
        (load.seed, load.playlist) = (recipe.seed(), self.playlist(design, &recipe)?);
        (load.fileset, load.verify) = (Some(recipe), self.verify.unwrap_or_default());
        (load.duration, load.timeout) =
            (self.duration.or(Some(DURATION)), self.timeout.unwrap_or(TIMEOUT));
        (load.arrivals, load.sessions) = (self.arrivals, self.sessions);
        load.video_pause = self.video_pause.unwrap_or(load.video_pause);
        (load.headers, load.method) =
            (self.headers.clone().unwrap_or_default(), self.method.clone());
        load.body = self.body.clone().map(String::into_bytes);
        self.body_file.as_deref().map(|path| load.read_body(path)).transpose()?;
        (load.connections, load.threads) = (self.connections, self.threads.unwrap_or(1));
        (load.pipeline, load.requests_per_connection) =
            (self.pipeline.unwrap_or(1), self.requests_per_connection);
        load.sources = self.sources.clone().unwrap_or_default();
        load.logs_intervals = self.hdr_logs == Some(true);
        if let Some(steps) = self.steps.clone() {
            if self.rates != Rates::Auto || self.duration.is_some() {
                return Err(Error::input(
                    "steps have rates and lengths of their own; leave out the others",
                ));
            }
            self.rates = Rates::Fixed(vec![steps.mean_rate()]);
            load.follow(steps);
        }
        self.check_rates(&mut load.clone()).map(|()| load)
    }

    fn playlist(&self, design: &Design, recipe: &Recipe) -> Result<Option<Playlist>> {
        let replay = || match &design.log {
            Some(log) => Playlist::of_log(log, recipe),
            None => Err(Error::input("a replay needs a `log` in [fileset]")),
        };
        let think = self.think.unwrap_or(Span::from_millis(0));
        let lists = [
            (self.replay == Some(true)).then(replay),
            self.urls.as_deref().map(Playlist::of_urls),
            self.wlog.as_deref().map(Playlist::of_wlog),
            self.wsesslog.as_deref().map(|path| Playlist::of_wsesslog(path, think)),
        ];
        let mut lists = lists.into_iter().flatten();
        match (lists.next(), lists.next()) {
            (list, None) => list.transpose(),
            _ => Err(Error::input("give only one of replay, urls, wlog and wsesslog")),
        }
    }

    fn check_rates(&self, load: &mut Load) -> Result<()> {
        let rates = match &self.rates {
            Rates::Auto => &[Rate(1.0)][..],
            Rates::Search => Search::target(self.requirements()).map(|_| &[Rate(1.0)])?,
            Rates::Fixed(rates) if rates.is_empty() => {
                return Err(Error::input("give at least one rate, or \"auto\""));
            }
            Rates::Fixed(rates) => rates,
        };
        for (index, &rate) in rates.iter().enumerate() {
            if rates[..index].contains(&rate) {
                return Err(Error::input(format!(
                    "the rate {rate} is listed twice; use `repeats` to repeat it"
                )));
            }
            load.rate = Some(rate);
            load.check()?;
        }
        // Building the requests checks methods and headers.
        loadgen::requested_files(load, |_| false)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) enum Rates {
    #[default]
    Auto,
    /// Each trial finds the highest that meets the requirements.
    Search,
    Fixed(Vec<Rate>),
}

impl Shorthand for Rates {
    type Full = Vec<Rate>;
    const EXPECTED: &str = "a list of rates such as [1000, 2000], \"auto\" or \"search\"";

    fn from_full(rates: Vec<Rate>) -> Self {
        Self::Fixed(rates)
    }

    fn from_word(word: &str) -> Option<Self> {
        [("auto", Self::Auto), ("search", Self::Search)]
            .into_iter()
            .find_map(|(name, rates)| (name == word).then_some(rates))
    }
}

impl Shorthand for Option<Sessions> {
    type Full = Sessions;
    const EXPECTED: &str = "true, false, or a table such as { mean_requests = 7 }";

    fn from_full(sessions: Sessions) -> Self {
        Some(sessions)
    }

    fn from_switch(on: bool) -> Option<Self> {
        Some(on.then(Sessions::default))
    }
}
