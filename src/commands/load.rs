use std::path::PathBuf;

use analysis::{Table, row};
use fileset::FileSet;
use loadgen::{Arrivals, Generator, Load, Outcome, Outcomes, Percentiles, Report, Sessions};
use trial::units::{Rate, Span, figure, rounded_size};
use trial::{Error, Result};

use super::{Exit, one_of};
use crate::output::{Format, table, warnings};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  coldserve load http://127.0.0.1:8080/index.html -R 20k -d 30s
  coldserve load http://127.0.0.1:8080/ --fileset files -R 2000 --arrivals poisson --sessions")]
pub(crate) struct Arguments {
    /// What to ask for; with --fileset, the folder that the files are under
    url: String,
    /// Requests a second in total, such as 0.5 or 20k; without it, closed-loop and flat out
    #[arg(short = 'R', long)]
    rate: Option<Rate>,
    /// How long to send [default: 10s, unless there is a count]
    #[arg(short, long, value_name = "TIME")]
    duration: Option<Span>,
    /// How many requests to send
    #[arg(short = 'n', long)]
    count: Option<u64>,
    /// The most connections; waiting for one counts in latency [default: no cap with -R, else 64]
    #[arg(short, long, value_name = "CONNS")]
    connections: Option<usize>,
    #[arg(short, long, default_value_t = 1)]
    threads: usize,
    /// A header to send, as "Name: value"; may be repeated
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// Counted from when a request is due
    #[arg(long, value_name = "TIME", default_value = "10s")]
    timeout: Span,
    #[arg(long, default_value_t, value_parser = one_of::<Arrivals>(), requires_if("poisson", "rate"))]
    arrivals: Arrivals,
    /// Ask for this file set's files by popularity, and check the replies against it
    #[arg(long, value_name = "DIR")]
    fileset: Option<PathBuf>,
    /// Decides arrivals, files and sessions
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    sessions: SessionArguments,
    #[command(flatten)]
    format: Format,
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

impl Arguments {
    fn resolve(self) -> Result<Load> {
        let mut load = Load::new(self.url);
        load.rate = self.rate;
        load.duration = self.duration.or(load.duration.filter(|_| self.count.is_none()));
        load.count = self.count;
        load.connections = self.connections;
        load.threads = self.threads;
        load.headers = self.headers;
        load.timeout = self.timeout;
        load.arrivals = self.arrivals;
        load.seed = self.seed;
        load.fileset = self
            .fileset
            .as_deref()
            .map(FileSet::open)
            .transpose()?
            .map(|set| set.catalog().recipe().clone());
        if self.sessions.sessions {
            let sessions = load.sessions.insert(Sessions::default());
            sessions.mean_requests = self.sessions.mean_requests;
            sessions.max_requests = self.sessions.max_requests;
            sessions.short_pause = self.sessions.short_pause;
            sessions.long_pause = self.sessions.long_pause;
        }
        Ok(load)
    }
}

pub(super) fn run(arguments: Arguments) -> Result<Exit> {
    let format = arguments.format;
    let report = Generator::new(&arguments.resolve()?)?.run(&*crate::stop_flag()?)?;
    format.print(&report, || text(&report))?;
    if report.interrupted {
        return Err(Error::interrupted());
    }
    Ok(Exit::fine_if(report.valid && report.requests[Outcome::Ok] > 0))
}

fn text(report: &Report) -> String {
    let pace = report.offered_rps.map_or("closed-loop, flat out".into(), |rate| {
        format!("open-loop at {rate} requests a second")
    });
    let ending = if report.interrupted { ", interrupted" } else { "" };
    let times = [
        ("latency", report.latency_us),
        ("service", report.service_us),
        ("send lag", report.send_lag_us),
    ];
    let mut text = format!(
        "{} s {pace}{ending}\n\
         goodput   {} requests a second, {} Mbit/s\n\
         requests  {}\n\
         bodies    {}, {} checked byte for byte\n\
         opened    {} connections, {} of them after the server closed one\n\n{}",
        figure(report.duration_s),
        figure(report.goodput_rps),
        figure(report.throughput_mbps),
        outcomes(&report.requests),
        rounded_size(report.body_bytes),
        report.bodies_verified,
        report.connections,
        report.reconnects,
        table(&Table::new(
            row!["µs", "p50", "p90", "p99", "p99.9", "max"],
            1,
            times.map(percentile_row)
        )),
    );
    if !report.by_size.is_empty() {
        let rows = report.by_size.iter().map(|class| row![class.size, outcomes(&class.requests)]);
        text += &format!("\n{}", table(&Table::new(row!["file size", "requests"], 2, rows)));
    }
    format!("{text}\n{}", warnings(&report.warnings))
}

fn outcomes(requests: &Outcomes) -> String {
    let shown = requests.iter().filter(|&(outcome, count)| count > 0 || outcome == Outcome::Ok);
    let parts: Vec<_> = shown.map(|(outcome, count)| format!("{count} {outcome}")).collect();
    format!("{} scheduled: {}", requests.scheduled, parts.join(", "))
}

fn percentile_row((name, times): (&str, Percentiles)) -> Vec<String> {
    let cells = [times.p50, times.p90, times.p99, times.p999, times.max]
        .map(|time| time.map_or("–".into(), figure));
    [name.to_owned()].into_iter().chain(cells).collect()
}
