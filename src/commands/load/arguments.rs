use std::net::IpAddr;
use std::path::PathBuf;

use fileset::FileSet;
use loadgen::{Arrivals, Load, Playlist, Requirement, Sessions, Steps, Verify};
use trial::units::{Rate, Span};
use trial::{Error, Result};

use crate::commands::one_of;
use crate::output::Format;

#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 if the result is invalid, nothing succeeded, or a requirement was missed.

Examples:
  coldserve load http://127.0.0.1:8080/index.html -R 20k -d 30s --require 'p99<10ms'
  coldserve load http://127.0.0.1:8080/ --fileset files -R 2000 --arrivals poisson --sessions
  coldserve load http://127.0.0.1:8080/ --fileset files --replay access.log --speed 60
  coldserve load http://127.0.0.1:8080/ --urls urls.txt --search --require 'p99<10ms' -d 5s"
)]
pub(crate) struct Arguments {
    /// What to ask for; with --fileset, the folder that the files are under; with a list, the server
    url: String,
    #[command(flatten)]
    pace: PaceArguments,
    #[command(flatten)]
    requests: RequestArguments,
    #[command(flatten)]
    connections: ConnectionArguments,
    #[command(flatten)]
    sessions: SessionArguments,
    #[command(flatten)]
    pub(super) results: ResultArguments,
}

#[derive(clap::Args)]
#[command(next_help_heading = "When")]
struct PaceArguments {
    /// Requests a second in total, such as 0.5 or 20k; without it, closed-loop and flat out
    #[arg(short = 'R', long, group = "paced")]
    rate: Option<Rate>,
    /// Rates and ramps in turn, over the same connections, such as 1k:10s,1k..5k:30s
    #[arg(long, group = "paced", conflicts_with_all = ["duration", "search"])]
    steps: Option<Steps>,
    /// With --replay: how many times as fast as the log [default: 1]
    #[arg(long, value_name = "FACTOR", group = "paced", requires = "replay")]
    speed: Option<f64>,
    /// How long to send [default: 10s, unless there is a count or a list with an order]
    #[arg(short, long, value_name = "TIME")]
    duration: Option<Span>,
    /// How many requests to send
    #[arg(short = 'n', long, conflicts_with = "search")]
    count: Option<u64>,
    #[arg(long, default_value_t, value_parser = one_of::<Arrivals>())]
    arrivals: Arrivals,
    /// Counted from when a request is due
    #[arg(long, value_name = "TIME", default_value = "10s")]
    timeout: Span,
    /// Decides arrivals, files and sessions
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

#[derive(clap::Args)]
#[command(next_help_heading = "What")]
struct RequestArguments {
    /// Ask for this file set's files by popularity, and check the replies against it
    #[arg(long, value_name = "DIR")]
    fileset: Option<PathBuf>,
    /// Bodies to compare with the file set byte for byte: none, all, or like 10% [default: 1 in 64]
    #[arg(long, value_name = "SHARE", requires = "fileset")]
    verify: Option<Verify>,
    /// Follow the order and timing of the access log that the file set was made from
    #[arg(long, value_name = "LOG", group = "list", requires = "fileset")]
    replay: Option<PathBuf>,
    /// Paths or URLs, one on each line, with a weight after it or not
    #[arg(long, value_name = "FILE", group = "list")]
    urls: Option<PathBuf>,
    /// httperf's list of URIs with a NUL after each, in turn
    #[arg(long, value_name = "FILE", group = "list")]
    wlog: Option<PathBuf>,
    /// httperf's session log, in turn
    #[arg(long, value_name = "FILE", group = "list")]
    wsesslog: Option<PathBuf>,
    /// With --wsesslog: the pause after a burst that names none [default: 0s]
    #[arg(long, value_name = "TIME", requires = "wsesslog")]
    think: Option<Span>,
    /// With the video preset: between a viewer's ranges [default: 10s]
    #[arg(long, value_name = "TIME", requires = "fileset")]
    video_pause: Option<Span>,
    /// A header to send, as "Name: value"; may be repeated
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// [default: GET, or POST with a body]
    #[arg(short = 'X', long)]
    method: Option<String>,
    #[arg(long, value_name = "TEXT", conflicts_with = "body_file")]
    body: Option<String>,
    #[arg(long, value_name = "FILE")]
    body_file: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Connections")]
struct ConnectionArguments {
    /// The most connections; waiting for one counts in latency [default: no cap with a rate, else 64]
    #[arg(short, long, value_name = "CONNS")]
    connections: Option<usize>,
    #[arg(short, long, default_value_t = 1)]
    threads: usize,
    /// Send requests in bursts of this many on one connection
    #[arg(long, value_name = "DEPTH", default_value_t = 1)]
    pipeline: u32,
    /// Close each connection after this many
    #[arg(long, value_name = "N")]
    requests_per_connection: Option<u32>,
    /// Local addresses to connect from, in turn; may be repeated
    #[arg(long = "source", value_name = "ADDRESS", value_delimiter = ',')]
    sources: Vec<IpAddr>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sessions")]
struct SessionArguments {
    /// Send sessions: bursts and pauses over a connection each
    #[arg(long)]
    sessions: bool,
    /// Requests in a session, on average
    #[arg(long, value_name = "N", requires = "sessions", default_value_t = Sessions::default().mean_requests)]
    mean_requests: f64,
    /// Requests in a session, at most
    #[arg(long, value_name = "N", requires = "sessions", default_value_t = Sessions::default().max_requests)]
    max_requests: u32,
    /// Between a page and its objects
    #[arg(long, value_name = "TIME", requires = "sessions", default_value_t = Sessions::default().short_pause)]
    short_pause: Span,
    /// Before the next page
    #[arg(long, value_name = "TIME", requires = "sessions", default_value_t = Sessions::default().long_pause)]
    long_pause: Span,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
pub(super) struct ResultArguments {
    /// Exit 1 unless it holds, such as 'p99<10ms', 'failed<=0.1%' or 'goodput>20k'; may be repeated
    #[arg(long = "require", value_name = "BOUND")]
    pub(super) requirements: Vec<Requirement>,
    /// Find the highest rate that meets the requirements, from -R on, with -d for each try
    #[arg(long, requires = "requirements")]
    pub(super) search: bool,
    /// Show each second as it ends [default: on a terminal]
    #[arg(long)]
    pub(super) live: bool,
    /// Write each second's latencies as an HdrHistogram interval log
    #[arg(long, value_name = "FILE", conflicts_with = "search")]
    pub(super) hdr_log: Option<PathBuf>,
    /// Send nothing, and write the workload as a session log for httperf
    #[arg(long, value_name = "FILE", conflicts_with_all = ["search", "hdr_log"])]
    pub(super) write_wsesslog: Option<PathBuf>,
    #[command(flatten)]
    pub(super) format: Format,
}

impl Arguments {
    pub(super) fn load(&self) -> Result<Load> {
        let mut load = Load::new(&self.url);
        self.requests.apply(&mut load)?;
        self.pace.apply(&mut load, self.results.search)?;
        let ConnectionArguments { connections, threads, pipeline, requests_per_connection, .. } =
            self.connections;
        (load.connections, load.threads, load.pipeline) = (connections, threads, pipeline);
        load.requests_per_connection = requests_per_connection;
        load.sources.clone_from(&self.connections.sources);
        if self.sessions.sessions {
            let sessions = load.sessions.insert(Sessions::default());
            sessions.mean_requests = self.sessions.mean_requests;
            sessions.max_requests = self.sessions.max_requests;
            sessions.short_pause = self.sessions.short_pause;
            sessions.long_pause = self.sessions.long_pause;
        }
        load.logs_intervals = self.results.hdr_log.is_some();
        Ok(load)
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        let RequestArguments { replay, urls, wlog, wsesslog, body_file, .. } = &self.requests;
        [replay, urls, wlog, wsesslog, body_file].into_iter().flatten()
    }
}

impl RequestArguments {
    fn apply(&self, load: &mut Load) -> Result<()> {
        let set = self.fileset.as_deref().map(FileSet::open).transpose()?;
        load.fileset = set.map(|set| set.catalog().recipe().clone());
        let think = self.think.unwrap_or(Span::from_millis(0));
        let lists = [
            self.replay
                .as_ref()
                .zip(load.fileset.as_ref())
                .map(|(log, set)| Playlist::of_log(log, set)),
            self.urls.as_deref().map(Playlist::of_urls),
            self.wlog.as_deref().map(Playlist::of_wlog),
            self.wsesslog.as_deref().map(|path| Playlist::of_wsesslog(path, think)),
        ];
        load.playlist = lists.into_iter().flatten().next().transpose()?;
        load.verify = self.verify.unwrap_or_default();
        load.video_pause = self.video_pause.unwrap_or(load.video_pause);
        (load.headers, load.method) = (self.headers.clone(), self.method.clone());
        load.body = self.body.clone().map(String::into_bytes);
        self.body_file.as_deref().map_or(Ok(()), |path| load.read_body(path))
    }
}

impl PaceArguments {
    fn apply(&self, load: &mut Load, searches: bool) -> Result<()> {
        let list = load.playlist.as_ref();
        let replay_rate =
            list.and_then(Playlist::own_rate).map(|rate| Rate(rate.0 * self.speed.unwrap_or(1.0)));
        let is_timed = self.duration.is_some() || self.steps.is_some() || searches;
        load.count = self.count.or(list.and_then(Playlist::requests).filter(|_| !is_timed));
        load.duration = self.duration.or(load.duration.filter(|_| load.count.is_none()));
        load.rate = self.rate.or(replay_rate);
        self.steps.iter().for_each(|steps| load.follow(steps.clone()));
        (load.arrivals, load.timeout, load.seed) = (self.arrivals, self.timeout, self.seed);
        if load.arrivals != Arrivals::Constant && load.rate.is_none() && !searches {
            return Err(Error::input("a closed loop has no arrivals; give --rate too"));
        }
        Ok(())
    }
}
