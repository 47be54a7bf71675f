use std::path::PathBuf;

use campaign::LoadSettings;
use fileset::{FileSet, Logs};
use loadgen::{Arrivals, Load, Playlist, Sessions};
use trial::units::{Rate, Span};
use trial::{Error, Result, Understood};

use crate::commands::LOG_FORMAT_HELP;
use crate::output::Format;

#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 if the result is invalid, nothing succeeded, a body was wrong, or a requirement was missed;
and 4 if some replies were malformed or cut short, or a bound on latency is not proven.

Examples:
  coldserve load http://127.0.0.1:8080/index.html -R 20k -d 30s --require 'p99<10ms'
  coldserve load http://127.0.0.1:8080/ --fileset files -R 2000 --arrivals poisson --sessions
  coldserve load https://localhost:8443/ --http2 --cacert cert.pem --replay access.log --speed 60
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
    pub(super) settings: LoadSettings,
    #[command(flatten)]
    sessions: SessionArguments,
    #[command(flatten)]
    pub(super) results: ResultArguments,
}

#[derive(clap::Args)]
#[command(next_help_heading = "When")]
struct PaceArguments {
    /// Requests a second in total, such as 0.5 or 20k; without it, closed-loop and flat out
    #[arg(short = 'R', long, group = "paced", conflicts_with = "steps")]
    rate: Option<Rate>,
    /// With --replay: how many times as fast as the log [default: 1]
    #[arg(
        long,
        value_name = "FACTOR",
        group = "paced",
        requires = "replay",
        conflicts_with = "steps"
    )]
    speed: Option<f64>,
    /// How many requests to send
    #[arg(short = 'n', long, conflicts_with = "search")]
    count: Option<u64>,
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
    /// Follow an access log's order and timing: its own paths, or the file set that was made from it
    #[arg(long, value_name = "LOG")]
    replay: Vec<PathBuf>,
    /// With --replay: more logs, as a shell gives them for access.log*
    #[arg(value_name = "LOG", requires = "replay")]
    more_logs: Vec<PathBuf>,
    #[arg(long, value_name = "FORMAT", requires = "replay", help = LOG_FORMAT_HELP)]
    log_format: Option<String>,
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
    /// Find the highest rate that meets the requirements, from -R on, with -d for each try
    #[arg(long, requires = "require", conflicts_with = "steps")]
    pub(super) search: bool,
    /// Show each second as it ends [default: on a terminal]
    #[arg(long)]
    pub(super) live: bool,
    /// Also print latency at each percentile, as wrk2 does
    #[arg(short = 'L', long)]
    pub(super) latency: bool,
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
    /// The load, and what was made of its log or list.
    pub(super) fn load(&self) -> Result<(Load, Understood)> {
        let mut load = Load::new(&self.url);
        let set = self.requests.fileset.as_deref().map(FileSet::open).transpose()?;
        load.fileset = set.map(|set| set.catalog().recipe().clone());
        // The usual duration holds only if nothing else ends the load.
        let usual_duration = load.duration.take();
        let logs = Logs::new(self.logs().cloned().collect(), self.requests.log_format.clone());
        let understood =
            self.settings.apply(&mut load, Some(&logs).filter(|logs| !logs.paths.is_empty()))?;
        self.pace.apply(&mut load, self.results.search)?;
        load.duration = load.duration.or(usual_duration.filter(|_| load.count.is_none()));
        if self.sessions.sessions {
            let sessions = load.sessions.insert(Sessions::default());
            sessions.mean_requests = self.sessions.mean_requests;
            sessions.max_requests = self.sessions.max_requests;
            sessions.short_pause = self.sessions.short_pause;
            sessions.long_pause = self.sessions.long_pause;
        }
        load.logs_intervals = self.results.hdr_log.is_some();
        Ok((load, understood))
    }

    fn logs(&self) -> impl Iterator<Item = &PathBuf> {
        self.requests.replay.iter().chain(&self.requests.more_logs)
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.settings.inputs().chain(self.logs())
    }
}

impl PaceArguments {
    fn apply(&self, load: &mut Load, searches: bool) -> Result<()> {
        let list = load.playlist.as_ref();
        let replay_rate =
            list.and_then(Playlist::own_rate).map(|rate| Rate(rate.0 * self.speed.unwrap_or(1.0)));
        let is_timed = load.duration.is_some() || searches;
        load.count = self.count.or(list.and_then(Playlist::requests).filter(|_| !is_timed));
        load.rate = load.rate.or(self.rate).or(replay_rate);
        load.seed = self.seed;
        if load.arrivals != Arrivals::Constant && load.rate.is_none() && !searches {
            return Err(Error::input("a closed loop has no arrivals; give --rate too"));
        }
        Ok(())
    }
}
