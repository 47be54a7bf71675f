use std::net::IpAddr;
use std::path::Path;
use std::str::FromStr;

use fileset::{Preset, Recipe};
use serde::{Deserialize, Serialize};
use trial::units::{Rate, Share, Size, Span};
use trial::{Error, Result};

use crate::destination::Url;
use crate::playlist::List;
use crate::{Drift, Nanos, Playlist, Steps, nanos};

/// Far above what a machine can send, and low enough that merely counting a schedule keeps pace.
const HIGHEST_RATE: f64 = 1e7;
const MOST_THREADS: usize = 1024;
/// A small machine may still try out a command that is meant for a usual one.
const THREADS_ON_ANY_MACHINE: usize = 8;
/// The headers that a server answers with 304.
const CONDITIONS: [&str; 2] = ["if-none-match", "if-modified-since"];
const MOST_CONNECTIONS: usize = 10_000_000;
const LONGEST_SESSION: u32 = 1000;
/// The ranges of the largest file can then be numbered in 32 bits.
const LEAST_RANGE: Size = Size(1 << 10);
const DEEPEST_PIPELINE: u32 = 1000;
/// A burst is held in memory whole.
pub(crate) const LARGEST_BURST_BYTES: usize = 64 << 20;
const SECONDS_IN_A_YEAR: f64 = 365.0 * 24.0 * 3600.0;
const CLOSED_LOOP_CONNECTIONS: usize = 64;
/// The least that RFC 9113 would have a server allow.
const USUAL_STREAMS: u32 = 100;
const MOST_STREAMS: usize = 1000;

input::choices! {
    pub enum Arrivals {
        #[default]
        Constant,
        Poisson,
    }
}

/// How each request's file is chosen from the file set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    #[default]
    ByPopularity,
    InTurn,
    /// The smallest, again and again.
    Smallest,
}

/// The share of bodies that are compared with the file byte for byte: `none`, `all`, or like `10%`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verify(pub(crate) f64);

trial::serde_as_text!(Verify);

impl Verify {
    pub const NONE: Self = Self(0.0);
}

impl Default for Verify {
    /// Checking a body costs about three times as much as discarding it, so this adds about 3%.
    fn default() -> Self {
        Self(1.0 / 64.0)
    }
}

impl FromStr for Verify {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "none" | "0" | "0%" => Ok(Self(0.0)),
            "all" | "1" | "100%" => Ok(Self(1.0)),
            share => share.parse().map(|Share(share)| Self(share)).map_err(|_| {
                Error::input(format!(
                    "cannot verify {text:?}; write none, all, or a share like 10%"
                ))
            }),
        }
    }
}

impl std::fmt::Display for Verify {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// A visitor on one connection: a page, a short pause, a pipelined burst of the objects on it,
/// a long pause, and the next page.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sessions {
    pub mean_requests: f64,
    pub max_requests: u32,
    pub short_pause: Span,
    pub long_pause: Span,
}

impl Default for Sessions {
    fn default() -> Self {
        Self {
            mean_requests: 7.0,
            max_requests: 15,
            short_pause: Span::from_millis(343),
            long_pause: Span::from_millis(3000),
        }
    }
}

impl Sessions {
    pub fn check(&self) -> Result<()> {
        let Self { mean_requests, max_requests, .. } = *self;
        require(
            max_requests <= LONGEST_SESSION
                && (1.0..=f64::from(max_requests)).contains(&mean_requests),
            &format!(
                "sessions cannot have a mean of {mean_requests} requests and at most {max_requests}; \
                 keep 1 <= mean_requests <= max_requests <= {LONGEST_SESSION}"
            ),
        )
    }
}

/// Clients who each fetch one file in paced ranges, and mostly leave before its end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Viewers {
    pub range: Size,
    /// These are chances after each range. A seek goes to any byte of the file.
    pub leave: Share,
    pub seek: Option<Share>,
}

impl Default for Viewers {
    /// A range is 10 s of video at 419 kbit/s. Half of the viewers are gone within a minute, and one
    /// in twelve sees the preset's median video out.
    fn default() -> Self {
        Self { range: Size(512 << 10), leave: Share(0.125), seek: None }
    }
}

/// What an `https` URL is asked with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TlsSettings {
    /// Accepts any certificate.
    pub insecure: bool,
    /// The certificates to trust in place of the system's, in PEM.
    pub cacert: Option<String>,
    /// By default, the server's choice.
    pub version: Option<tls::Version>,
    pub no_resumption: bool,
}

/// What to send, where, and how fast.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Load {
    /// With a file set, the folder that its paths are added to. With a playlist, only its host counts.
    pub url: String,
    /// Each as `Name: value`.
    pub headers: Vec<String>,
    /// By default GET, or POST with a body.
    pub method: Option<String>,
    pub body: Option<Vec<u8>>,
    /// Requests a second, over all threads. Without it the load is closed-loop.
    pub rate: Option<Rate>,
    pub(crate) steps: Option<Steps>,
    pub arrivals: Arrivals,
    pub duration: Option<Span>,
    pub count: Option<u64>,
    /// A cap. The wait for a connection counts in latency.
    pub connections: Option<usize>,
    /// Requests that fall due together and go out on one connection.
    pub pipeline: u32,
    pub requests_per_connection: Option<u32>,
    /// Local addresses to connect from, in turn. Each brings ports of its own.
    pub sources: Vec<IpAddr>,
    pub threads: usize,
    /// Counted from when a request was due.
    pub timeout: Span,
    pub seed: u64,
    pub fileset: Option<Recipe>,
    pub order: Order,
    pub verify: Verify,
    /// What to ask for, in place of the file set's files by popularity.
    pub playlist: Option<Playlist>,
    pub sessions: Option<Sessions>,
    /// The `video` preset has the default ones, unless this is given.
    pub viewers: Option<Viewers>,
    /// Between a viewer's ranges.
    pub video_pause: Span,
    pub skips_pauses: bool,
    /// Ends the load soon after a request fails.
    pub fail_fast: bool,
    /// Whether the report lists the files served, which takes memory for each request.
    pub lists_served: bool,
    /// Whether the report has each reply's times. It is for a load of few requests, on one thread.
    pub lists_times: bool,
    /// Whether the report has an HdrHistogram interval log.
    pub logs_intervals: bool,
    pub tls: TlsSettings,
    /// Over TLS by ALPN, and in the clear by prior knowledge.
    pub http2: bool,
    /// A cap on the streams of one connection. By default 100, and in a closed loop, one burst's.
    pub streams: Option<u32>,
    pub drift: Option<Drift>,
}

fn require(holds: bool, rule: &str) -> Result<()> {
    holds.then_some(()).ok_or_else(|| Error::input(rule))
}

fn require_up_to(most: usize, things: &str, number: Option<usize>) -> Result<()> {
    let holds = number.is_none_or(|number| (1..=most).contains(&number));
    require(holds, &format!("the number of {things} must be from 1 to {most}"))
}

impl Load {
    /// Closed-loop load for 10 seconds.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            headers: Vec::new(),
            method: None,
            body: None,
            rate: None,
            steps: None,
            arrivals: Arrivals::default(),
            duration: Some(Span::from_millis(10_000)),
            count: None,
            connections: None,
            pipeline: 1,
            requests_per_connection: None,
            sources: Vec::new(),
            threads: 1,
            timeout: Span::from_millis(10_000),
            seed: 1,
            fileset: None,
            order: Order::default(),
            verify: Verify::default(),
            playlist: None,
            sessions: None,
            viewers: None,
            video_pause: Span::from_millis(10_000),
            skips_pauses: false,
            fail_fast: false,
            lists_served: false,
            lists_times: false,
            logs_intervals: false,
            tls: TlsSettings::default(),
            http2: false,
            streams: None,
            drift: None,
        }
    }

    /// Sets the rate to their mean and the duration to their sum.
    pub fn follow(&mut self, steps: Steps) {
        (self.rate, self.duration) = (Some(steps.mean_rate()), Some(steps.duration()));
        self.steps = Some(steps);
    }

    pub fn steps(&self) -> Option<&Steps> {
        self.steps.as_ref()
    }

    pub fn read_body(&mut self, path: &Path) -> Result<()> {
        self.body = Some(input::read_bytes(path, LARGEST_BURST_BYTES as u64)?);
        Ok(())
    }

    /// The same requests in a closed loop, without pauses.
    pub fn flat_out(&self, connections: usize) -> Self {
        Self {
            rate: None,
            steps: None,
            arrivals: Arrivals::Constant,
            drift: None,
            sessions: None,
            skips_pauses: true,
            connections: Some(connections),
            streams: None,
            ..self.clone()
        }
    }

    /// Whether viewers ask for ranges of the files.
    pub fn is_video(&self) -> bool {
        let has_viewers =
            |recipe: &Recipe| self.viewers.is_some() || recipe.preset() == Some(Preset::Video);
        self.fileset.as_ref().is_some_and(has_viewers)
            && self.playlist.is_none()
            && self.order == Order::ByPopularity
    }

    /// The value of its Host header, if it has one.
    pub fn host_header(&self) -> Option<&str> {
        let mut fields = self.headers.iter().filter_map(|header| header.split_once(':'));
        fields.rfind(|(name, _)| name.eq_ignore_ascii_case("host")).map(|(_, host)| host.trim())
    }

    /// The name that TLS asks for: that of the Host header, of the file set's first host, or of the URL.
    pub fn server_name(&self) -> Result<String> {
        let of_a_file = || self.fileset.as_ref()?.urls()?.iter().find_map(fileset::Url::host);
        let host = self.host_header().or_else(of_a_file);
        let url = host.map_or(self.url.clone(), |host| format!("https://{host}/"));
        Url::parse(&url).map(|url| url.host)
    }

    /// Whether some request has a method with which a server changes its files.
    pub fn changes_files(&self) -> bool {
        let calls = self.playlist.iter().flat_map(|list| list.calls().unwrap_or_default());
        let mut methods = calls.map(|call| &call.method).chain([&self.method]).flatten();
        methods.any(|method| !["GET", "HEAD", "OPTIONS", "POST"].contains(&method.as_str()))
    }

    /// Leaves out the listed files for which `is_kept` is false, and their requests.
    pub fn keep_files(&mut self, is_kept: &[bool]) {
        self.fileset = self.fileset.take().map(|recipe| recipe.keeping(is_kept));
        if let Some(Playlist(list)) = &mut self.playlist
            && let List::Log(visits) = &**list
        {
            *list = List::Log(visits.keeping(is_kept)).into();
        }
    }

    pub(crate) fn stream_cap(&self) -> usize {
        let is_paced = self.rate.is_some() || self.has_sessions();
        self.streams.unwrap_or(self.pipeline.max(if is_paced { USUAL_STREAMS } else { 1 })) as usize
    }

    fn has_sessions(&self) -> bool {
        self.sessions.is_some()
            || self.is_video()
            || self.playlist.as_ref().is_some_and(Playlist::has_sessions)
    }

    pub(crate) fn is_conditional(&self) -> bool {
        let mut names = self.headers.iter().filter_map(|header| header.split(':').next());
        names.any(|name| CONDITIONS.iter().any(|known| name.trim().eq_ignore_ascii_case(known)))
    }

    /// The threads that really run. Any number gives the same requests, and those beyond the CPUs
    /// would only wait for each other and take 2 MB each.
    pub(crate) fn useful_threads(&self) -> usize {
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        self.threads.min(cpus.max(THREADS_ON_ANY_MACHINE))
    }

    pub fn check(&self) -> Result<()> {
        self.check_amounts()?;
        self.check_combinations()?;
        self.check_protocol()?;
        self.drift.map_or(Ok(()), |drift| self.check_drift(drift))?;
        self.sessions.map_or(Ok(()), |sessions| sessions.check())
    }

    fn check_amounts(&self) -> Result<()> {
        let rate = self.rate.map_or(HIGHEST_RATE, |rate| rate.0);
        require(self.duration.is_some() || self.count.is_some(), "give a duration or a count")?;
        require(
            self.duration.is_none_or(|span| !span.0.is_zero()),
            "the duration must be above zero",
        )?;
        require(!self.timeout.0.is_zero(), "the timeout must be above zero")?;
        require(self.count != Some(0), "the count must be at least 1")?;
        require(
            rate > 0.0 && rate <= HIGHEST_RATE,
            &format!("the rate must be above zero and at most {HIGHEST_RATE} a second"),
        )?;
        require(
            self.viewers.is_none_or(|viewers| viewers.range >= LEAST_RANGE),
            &format!("a viewer's range must be {LEAST_RANGE} or more; give a unit, as in \"2MiB\""),
        )?;
        require_up_to(MOST_THREADS, "threads", Some(self.threads))?;
        require_up_to(MOST_CONNECTIONS, "connections", self.connections)?;
        require(
            self.duration.is_some() || self.count.unwrap_or(0) as f64 / rate <= SECONDS_IN_A_YEAR,
            "that would take over a year; lower the count or raise the rate",
        )?;
        require(
            (1..=DEEPEST_PIPELINE).contains(&self.pipeline),
            &format!("the pipeline must be from 1 to {DEEPEST_PIPELINE} deep"),
        )?;
        require(
            self.body.as_ref().map_or(0, Vec::len) * self.pipeline as usize <= LARGEST_BURST_BYTES,
            "the body, times the pipeline's depth, must be at most 64 MiB",
        )
    }

    fn check_combinations(&self) -> Result<()> {
        let (list, has_sessions) = (self.playlist.as_ref(), self.has_sessions());
        require(
            self.sessions.is_none() || !self.is_video() && list.is_none_or(Playlist::is_unordered),
            "sessions cannot be added to videos, or to a list that has an order; leave them out",
        )?;
        require(
            self.fileset.is_none()
                || self.headers.iter().all(|header| !header.to_lowercase().starts_with("range:")),
            "replies to a Range header would not match the file set; leave one of them out",
        )?;
        require(
            !has_sessions || self.pipeline == 1 && self.requests_per_connection.is_none(),
            "sessions have bursts and connections of their own; leave out pipeline and requests per connection",
        )?;
        require(
            self.requests_per_connection
                .is_none_or(|most| most > 0 && most.is_multiple_of(self.pipeline)),
            "requests per connection must be above zero, and a multiple of the pipeline's depth",
        )?;
        require(
            list.and_then(Playlist::own_rate).is_none()
                || self.pipeline == 1 && self.arrivals == Arrivals::Constant,
            "a replay has the log's own timing; leave out pipeline and arrivals",
        )
    }

    fn check_protocol(&self) -> Result<()> {
        require(self.http2 || self.streams.is_none(), "streams are HTTP/2's; add http2")?;
        require_up_to(MOST_STREAMS, "streams", self.streams.map(|cap| cap as usize))?;
        require(
            !self.tls.insecure || self.tls.cacert.is_none(),
            "insecure checks no certificate, and cacert does; leave one out",
        )
    }

    fn check_drift(&self, drift: Drift) -> Result<()> {
        require(
            self.fileset.is_some() && self.playlist.is_none() && self.order == Order::ByPopularity,
            "drift moves a file set's popularity; give a file set, and no list",
        )?;
        require(self.rate.is_some(), "a closed loop has no times to drift at; give a rate")?;
        require(
            nanos(drift.end) < self.end(),
            "the drift must end inside the window; start it sooner, or lengthen the duration",
        )
    }

    pub fn connection_cap(&self) -> Option<usize> {
        self.connections.or(self.rate.is_none().then_some(CLOSED_LOOP_CONNECTIONS))
    }

    /// When the window closes, unless the count runs out first.
    pub(crate) fn end(&self) -> Nanos {
        self.duration.map_or(Nanos::MAX, nanos)
    }
}
