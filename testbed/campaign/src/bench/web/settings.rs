//! The settings of a load, declared and checked once: as flags of `coldserve load`, and as the keys
//! of an experiment's `[load]`.

use std::net::IpAddr;
use std::path::PathBuf;

use agent::spec::shorthand;
use agent::spec::{Bases, Digest, Network, Writes};
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use fileset::{Logs, Recipe};
use loadgen::{
    Arrivals, Drift, Load, Playlist, Requirement, Search, Sessions, Steps, TlsVersion, UrlWeights,
    Verify, Viewers,
};
use serde::{Deserialize, Serialize};
use strum::VariantNames;
use trial::units::{Bandwidth, Rate, Span};
use trial::{Error, Facts, Result, Understood};

use super::rates::Rates;
use super::recovery;

/// An experiment's requests time out sooner than the command's, to keep its trials short.
const TRIAL_TIMEOUT: Span = Span::from_millis(2000);
const LARGEST_CACERT: u64 = 8 << 20;
const MOST_FILLED: f64 = (1_u64 << 40) as f64;

// The fields' comments are the command's help.
#[derive(Clone, Debug, Default, Deserialize, Serialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct LoadSettings {
    /// Rates and ramps in turn, over the same connections, such as 1k:10s,1k..5k:30s
    #[arg(long, help_heading = "When")]
    steps: Option<Steps>,
    /// How long to send [default: 10s, unless there is a count or a list with an order]
    #[arg(short, long, value_name = "TIME", help_heading = "When")]
    pub(crate) duration: Option<Span>,
    #[arg(long, default_value_t, help_heading = "When")]
    #[arg(value_parser = PossibleValuesParser::new(Arrivals::VARIANTS).try_map(|name| name.parse::<Arrivals>()))]
    arrivals: Arrivals,
    /// Counted from when a request is due
    #[arg(long, value_name = "TIME", default_value = "10s", help_heading = "When")]
    pub(crate) timeout: Option<Span>,

    /// Bodies to compare with the file set byte for byte: none, all, or like 10% [default: 1 in 64]
    #[arg(long, value_name = "SHARE", help_heading = "What")]
    verify: Option<Verify>,
    /// Paths or URLs, one on each line, with a method before it or a weight after it; or a table
    #[arg(long, value_name = "FILE", help_heading = "What")]
    urls: Option<PathBuf>,
    /// With --urls: what parts a URL from its weight, where the list leaves that in doubt
    #[arg(long, value_name = "MARK", help_heading = "What")]
    #[arg(value_parser = PossibleValuesParser::new(UrlWeights::VARIANTS).try_map(|name| name.parse::<UrlWeights>()))]
    url_weights: Option<UrlWeights>,
    /// httperf's list of URIs with a NUL after each, in turn
    #[arg(long, value_name = "FILE", help_heading = "What")]
    wlog: Option<PathBuf>,
    /// httperf's session log, in turn
    #[arg(long, value_name = "FILE", help_heading = "What")]
    wsesslog: Option<PathBuf>,
    /// With --wsesslog: the pause after a burst that names none [default: 0s]
    #[arg(long, value_name = "TIME", help_heading = "What")]
    think: Option<Span>,
    /// With the video preset: between a viewer's ranges [default: 10s]
    #[arg(long, value_name = "TIME", help_heading = "What")]
    video_pause: Option<Span>,
    /// With --fileset: when its popularity moves, at once like 10s, or gradually like 10s..20s
    #[arg(long, value_name = "TIMES", help_heading = "What")]
    drift: Option<Drift>,
    /// A header to send, as "Name: value"; may be repeated
    #[arg(short = 'H', long = "header", value_name = "HEADER", help_heading = "What")]
    pub(crate) headers: Option<Vec<String>>,
    /// [default: GET, or POST with a body]
    #[arg(short = 'X', long, help_heading = "What")]
    method: Option<String>,
    #[arg(long, value_name = "TEXT", help_heading = "What")]
    body: Option<String>,
    #[arg(long, value_name = "FILE", help_heading = "What")]
    body_file: Option<PathBuf>,

    /// The most connections; waiting for one counts in latency [default: no cap with a rate, else 64]
    #[arg(short, long, value_name = "CONNS", help_heading = "Connections")]
    pub(crate) connections: Option<usize>,
    #[arg(short, long, default_value = "1", help_heading = "Connections")]
    pub(crate) threads: Option<usize>,
    /// Send requests in bursts of this many on one connection
    #[arg(long, value_name = "DEPTH", default_value = "1", help_heading = "Connections")]
    pipeline: Option<u32>,
    /// Close each connection after this many
    #[arg(long, value_name = "N", help_heading = "Connections")]
    requests_per_connection: Option<u32>,
    /// Local addresses to connect from, in turn; may be repeated
    #[arg(
        long = "source",
        value_name = "ADDRESS",
        value_delimiter = ',',
        help_heading = "Connections"
    )]
    sources: Option<Vec<IpAddr>>,

    /// Speak HTTP/2: by ALPN with https://, and by prior knowledge with http://
    #[arg(long, help_heading = "Protocol")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) http2: bool,
    /// With --http2: the most streams on a connection [default: 100 with a rate, else 1]
    #[arg(short = 'm', long, value_name = "N", help_heading = "Protocol")]
    streams: Option<u32>,
    /// Trust these certificates, in PEM, in place of the system's
    #[arg(long, value_name = "FILE", help_heading = "Protocol")]
    cacert: Option<PathBuf>,
    /// Accept any certificate
    #[arg(short = 'k', long, help_heading = "Protocol")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    insecure: bool,
    /// 1.2 or 1.3 [default: the server's choice]
    #[arg(long, value_name = "VERSION", help_heading = "Protocol")]
    tls_version: Option<TlsVersion>,
    /// Whether new connections resume TLS sessions [default: on]
    #[arg(long, value_name = "on|off", help_heading = "Protocol")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    resumption: Option<bool>,

    /// Exit 1 unless it holds, such as 'p99<10ms', 'failed<=0.1%' or 'goodput>20k'; may be repeated
    #[arg(long, value_name = "BOUND", help_heading = "Results")]
    require: Option<Vec<Requirement>>,

    // Only an experiment has the rest in this form.
    #[arg(skip)]
    #[serde(deserialize_with = "shorthand::deserialize")]
    pub(crate) rates: Rates,
    /// A count of requests, in place of the one worked out from the cache's size.
    #[arg(skip)]
    pub(super) warmup: Option<u64>,
    #[arg(skip)]
    #[serde(deserialize_with = "shorthand::deserialize")]
    pub(crate) sessions: Option<Sessions>,
    #[arg(skip)]
    viewers: Option<Viewers>,
    /// How long load is sent flat out after the window, to measure capacity.
    #[arg(skip)]
    pub(crate) flat_out: Option<Span>,
    /// The rate at which new files are written during the window.
    #[arg(skip)]
    pub(super) fill: Option<Bandwidth>,
    /// What is written for each request of a count.
    #[arg(skip)]
    pub(crate) writers: Option<Writes>,
    /// A count of this fixed length, in place of one that waits for the reads to settle.
    #[arg(skip)]
    pub(crate) turnovers: Option<u32>,
    #[arg(skip)]
    pub(crate) network: Option<Network>,
    #[arg(skip)]
    replay: Option<bool>,
    #[arg(skip)]
    pub(crate) hdr_logs: Option<bool>,
}

impl LoadSettings {
    pub fn requirements(&self) -> &[Requirement] {
        self.require.as_deref().unwrap_or_default()
    }

    /// The files that [`Self::apply`] reads.
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.urls, &self.wlog, &self.wsesslog, &self.body_file, &self.cacert]
            .into_iter()
            .flatten()
    }

    /// Checks the settings, and puts those that are given into `load`, which must already have its
    /// file set, if it is to have one. `replayed` are access logs to follow. It returns what was
    /// made of those, or of a list of URLs.
    pub fn apply(&self, load: &mut Load, replayed: Option<&Logs>) -> Result<Understood> {
        self.check(load, replayed)?;
        load.duration = self.duration.or(load.duration);
        load.arrivals = self.arrivals;
        load.timeout = self.timeout.unwrap_or(load.timeout);
        load.verify = self.verify.unwrap_or(load.verify);
        let (playlist, understood) =
            self.playlist(replayed, load.fileset.as_ref()).transpose()?.unzip();
        load.playlist = playlist;
        load.viewers = self.viewers;
        load.video_pause = self.video_pause.unwrap_or(load.video_pause);
        load.headers = self.headers.clone().unwrap_or_default();
        load.method.clone_from(&self.method);
        load.body = self.body.clone().map(String::into_bytes);
        load.connections = self.connections;
        load.threads = self.threads.unwrap_or(load.threads);
        load.pipeline = self.pipeline.unwrap_or(load.pipeline);
        load.requests_per_connection = self.requests_per_connection;
        load.sources = self.sources.clone().unwrap_or_default();
        (load.http2, load.streams, load.drift) = (self.http2, self.streams, self.drift);
        (load.tls.insecure, load.tls.version) = (self.insecure, self.tls_version);
        load.tls.no_resumption = self.resumption == Some(false);
        let read = |path| input::read_text(path, LARGEST_CACERT);
        load.tls.cacert = self.cacert.as_deref().map(read).transpose()?;
        if let Some(steps) = &self.steps {
            load.follow(steps.clone());
        }
        self.body_file.as_deref().map_or(Ok(()), |path| load.read_body(path))?;
        Ok(understood.unwrap_or_default())
    }

    /// Refuses settings that would be ignored. [`Load::check`] judges their values.
    fn check(&self, load: &Load, replayed: Option<&Logs>) -> Result<()> {
        let lists =
            [replayed.is_some(), self.urls.is_some(), self.wlog.is_some(), self.wsesslog.is_some()];
        let (has_rates, lacks_set) = (self.rates != Rates::Auto, load.fileset.is_none());
        let mistakes = [
            (
                self.steps.is_some() && (has_rates || self.duration.is_some()),
                "steps have rates and lengths of their own; leave out the others",
            ),
            (
                lists.iter().filter(|&&is_given| is_given).count() > 1,
                "give only one of replay, urls, wlog and wsesslog",
            ),
            (
                self.url_weights.is_some() && self.urls.is_none(),
                "url weights are those of a list of urls; give one, or leave them out",
            ),
            (
                self.think.is_some() && self.wsesslog.is_none(),
                "think is a pause in a wsesslog; give one, or leave it out",
            ),
            (
                self.body.is_some() && self.body_file.is_some(),
                "body and body file cannot both be sent; leave one out",
            ),
            (lacks_set && self.verify.is_some(), "verify needs a --fileset to compare with"),
            (
                self.verify.is_some_and(|share| share != Verify::NONE)
                    && load.fileset.as_ref().is_some_and(|recipe| !recipe.has_contents()),
                "the files have no contents to verify; leave it out, or set `contents = \"random\"`",
            ),
            (
                self.viewers.is_some() && lists.contains(&true),
                "viewers choose their own requests; leave them out, or the list",
            ),
            (lacks_set && self.video_pause.is_some(), "a video pause needs a --fileset of videos"),
        ];
        mistakes
            .iter()
            .find(|(is_made, _)| *is_made)
            .map_or(Ok(()), |(_, rule)| Err(Error::input(rule)))
    }

    fn playlist(
        &self,
        replayed: Option<&Logs>,
        recipe: Option<&Recipe>,
    ) -> Option<Result<(Playlist, Understood)>> {
        let think = self.think.unwrap_or(Span::from_millis(0));
        let of_httperf = || {
            (self.wlog.as_deref().map(Playlist::of_wlog))
                .or_else(|| self.wsesslog.as_deref().map(|path| Playlist::of_wsesslog(path, think)))
        };
        replayed
            .map(|logs| Playlist::read_logs(logs, recipe))
            .or_else(|| {
                self.urls.as_deref().map(|path| Playlist::read_urls(path, self.url_weights))
            })
            .or_else(|| Some(of_httperf()?.map(|list| (list, Understood::default()))))
    }

    /// What a benchmark is stored under. Most are left out unless set, so that a setting added
    /// later does not part old trials from new.
    pub(super) fn parameters(&self, load: &Load, recipe: &Recipe) -> Facts {
        fn text(value: Option<impl ToString>) -> Option<String> {
            value.map(|value| value.to_string())
        }
        let parameters = [
            ("fileset", text(Some(recipe))),
            ("rows", recipe.lines().map(|_| Digest::of(recipe))),
            ("seed", text(Some(load.seed))),
            ("duration", text(load.duration)),
            ("timeout", text(Some(load.timeout))),
            ("arrivals", text(Some(load.arrivals))),
            ("steps", text(load.steps())),
            ("connections", text(load.connections)),
            ("pipeline", text(Some(load.pipeline).filter(|&depth| depth > 1))),
            ("requests_per_connection", text(load.requests_per_connection)),
            ("list", load.playlist.as_ref().map(Digest::of)),
            ("video_pause", text(load.is_video().then_some(load.video_pause))),
            ("viewer_range", text(load.viewers.map(|viewers| viewers.range))),
            ("viewer_leave", text(load.viewers.map(|viewers| viewers.leave))),
            ("viewer_seek", text(load.viewers.and_then(|viewers| viewers.seek))),
            ("method", load.method.clone()),
            ("body", load.body.as_ref().map(Digest::of)),
            ("headers", (!load.headers.is_empty()).then(|| Digest::of(&load.headers))),
            ("verify", text(Some(load.verify).filter(|&share| share != Verify::default()))),
            ("http", text(load.http2.then_some(2))),
            ("streams", text(load.streams)),
            ("tls_version", text(load.tls.version)),
            ("resumption", text(load.tls.no_resumption.then_some("off"))),
            ("drift", text(load.drift)),
            ("fill", text(self.fill)),
            ("fill_per_request", text(self.writers.map(|writers| writers.fill))),
            ("log_per_request", text(self.writers.map(|writers| writers.log))),
            ("turnovers", text(self.turnovers)),
            ("flat_out", text(self.flat_out)),
            ("warmup", text(self.warmup)),
            ("mean_requests", text(load.sessions.map(|sessions| sessions.mean_requests))),
            ("max_requests", text(load.sessions.map(|sessions| sessions.max_requests))),
            ("short_pause", text(load.sessions.map(|sessions| sessions.short_pause))),
            ("long_pause", text(load.sessions.map(|sessions| sessions.long_pause))),
        ];
        parameters.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }
}

/// What an experiment does with the settings.
impl LoadSettings {
    /// The same settings, with each file named by the place where it is.
    pub(crate) fn located(mut self, bases: &Bases) -> Self {
        let Self { urls, wlog, wsesslog, body_file, cacert, .. } = &mut self;
        for path in [urls, wlog, wsesslog, body_file, cacert] {
            bases.resolve(path);
        }
        self
    }

    /// Whether a list of the user's names the files.
    pub(crate) fn has_list(&self) -> bool {
        self.urls.is_some() || self.wlog.is_some() || self.wsesslog.is_some()
    }

    pub(crate) fn counts_disk_reads(&self) -> bool {
        self.rates == Rates::Count
    }

    /// Refuses what would be ignored by a count, or by a trial over a network. Both send fixed GETs, and
    /// have no window.
    pub(crate) fn check_for_count(&self, has_log: bool) -> Result<()> {
        let is_distant = self.network.is_some();
        let keys = [
            ("rates", is_distant && self.rates != Rates::Auto),
            ("steps", self.steps.is_some()),
            ("duration", self.duration.is_some()),
            ("timeout", self.timeout.is_some()),
            ("connections", self.connections.is_some()),
            ("threads", self.threads.is_some()),
            ("video_pause", self.video_pause.is_some()),
            ("hdr_logs", self.hdr_logs.is_some()),
            ("require", self.require.is_some()),
            ("fill", self.fill.is_some()),
            ("drift", self.drift.is_some()),
            ("flat_out", self.flat_out.is_some()),
            ("warmup", self.warmup.is_some()),
            ("sessions", self.sessions.is_some()),
            ("pipeline", self.pipeline.is_some()),
            ("requests_per_connection", self.requests_per_connection.is_some()),
            ("method", self.method.is_some()),
            ("body", self.body.is_some() || self.body_file.is_some()),
            ("urls", self.urls.is_some()),
            ("wlog", self.wlog.is_some()),
            ("wsesslog", self.wsesslog.is_some()),
            ("replay", self.replay.is_some()),
            ("viewers", self.viewers.is_some() && (has_log || is_distant)),
        ];
        let trial = match is_distant {
            true => "a trial over a `network`, which sends a few fixed GETs",
            false => "a count, which sends fixed GETs in the order of the log or the file set",
        };
        keys.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |&(key, _)| {
            let instead = if key == "fill" && !is_distant { ", or give `writers`" } else { "" };
            Err(Error::input(format!("`{key}` is not for {trial}; remove it{instead}")))
        })
    }

    /// Steps are measured as one rate, their mean.
    pub(super) fn settle_rates(&mut self) {
        if let Some(steps) = &self.steps {
            self.rates = Rates::Fixed(vec![steps.mean_rate()]);
        }
    }

    /// The measured load, but for its server's address and its rate. `logs` are the file set's.
    pub(super) fn measured_load(
        &self,
        recipe: &Recipe,
        logs: Option<&Logs>,
    ) -> Result<(Load, Understood)> {
        let no_log = || Error::input("a replay needs a `log` in [fileset]");
        let replayed = (self.replay == Some(true)).then(|| logs.ok_or_else(no_log)).transpose()?;
        let mut load = Load::new("http://server/");
        load.seed = recipe.seed();
        load.fileset = Some(recipe.clone());
        load.timeout = TRIAL_TIMEOUT;
        load.sessions = self.sessions;
        load.logs_intervals = self.hdr_logs == Some(true);
        // What was made of the logs is told with the file set.
        let understood = Some(self.apply(&mut load, replayed)?).filter(|_| replayed.is_none());
        load.drift.map(recovery::check).transpose()?;
        if self.flat_out.is_some_and(|length| length.0.is_zero()) {
            return Err(Error::input("flat_out must be longer than no time; or leave it out"));
        }
        let seconds = load.duration.map_or(0.0, |span| span.0.as_secs_f64());
        if self.fill.is_some_and(|rate| !(1.0..=MOST_FILLED).contains(&(rate.0 as f64 * seconds))) {
            return Err(Error::input("a fill must write something in a window, and at most 1 TiB"));
        }
        self.check_rates(&mut load.clone()).map(|()| (load, understood.unwrap_or_default()))
    }

    fn check_rates(&self, load: &mut Load) -> Result<()> {
        let rates = match &self.rates {
            Rates::Auto | Rates::Count | Rates::Memory => &[load.rate.unwrap_or(Rate(1.0))][..],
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
