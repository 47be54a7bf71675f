use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use serde::{Deserialize, Serialize};
use tls::Connector;
use trial::{Error, Result};

use crate::destination::Url;
use crate::engine::{Engine, Exchange, Http1, Http2, Protocol};
use crate::intervals::{self, Interval, IntervalLog};
use crate::schedule::Share;
use crate::secure::{self, Secure};
use crate::socket_calls::{Meter, SocketCalls};
use crate::sockets::Sockets;
use crate::tally::Tally;
use crate::wire::Wire;
use crate::workload::Workload;
use crate::{Load, Report, doubts, sys};

/// A load with its slow preparation done, so that it starts on cue.
pub struct Generator {
    workload: Workload,
    address: SocketAddr,
    connector: Option<Connector>,
    meter: Meter,
}

impl Generator {
    pub fn new(load: &Load) -> Result<Self> {
        let (workload, url) = (Workload::new(load)?, Url::parse(&load.url)?);
        let connector = secure::connector(load, &url)?;
        Ok(Self {
            workload,
            connector,
            address: url.resolve(&load.sources)?,
            meter: Meter::default(),
        })
    }

    /// Sends the load from beside the server, on a guest's only CPU, and adds to `calls`.
    ///
    /// It runs only when nothing else wants to. So every kernel's scheduler gives the two the same
    /// turns, and the server sleeps and wakes as it would for distant clients.
    pub fn run_beside_server(
        mut self,
        calls: &Arc<Mutex<SocketCalls>>,
        stop: &AtomicBool,
    ) -> Result<Report> {
        self.meter = Meter(Some(Arc::clone(calls)));
        let run = || sys::run_only_when_idle().map(|()| self.run(stop))?;
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, run).map(|run| run.join())
        })?
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Sends the load. Setting `stop` ends it early, with a report of the part that was sent.
    pub fn run(&self, stop: &AtomicBool) -> Result<Report> {
        self.run_watched(stop, None)
    }

    /// `watcher` is told of each second as it ends, on the caller's thread.
    pub fn run_watched(
        &self,
        stop: &AtomicBool,
        watcher: Option<&dyn Fn(&Interval)>,
    ) -> Result<Report> {
        let load = &self.workload.load;
        let mut log = load.logs_intervals.then(|| IntervalLog::new(SystemTime::now()));
        let is_watched = watcher.is_some() || log.is_some();
        let mut watch = |interval: &Interval| {
            watcher.iter().for_each(|watcher| watcher(interval));
            log.iter_mut().for_each(|log| log.add(interval));
        };
        let tally = self.send(Share::WHOLE, None, stop, is_watched.then_some(&mut watch))?;
        Ok(Report { interval_log: log.map(IntervalLog::into_text), ..Report::new(load, tally) })
    }

    /// Sends the part of the schedule that falls to one of several machines, from `start` on.
    /// A cap on connections is for all together, and must allow each machine one.
    pub fn run_portion(
        &self,
        index: usize,
        machines: usize,
        start: Instant,
        stop: &AtomicBool,
    ) -> Result<Portion> {
        self.send(Share { index, of: machines }, Some(start), stop, None).map(Portion)
    }

    fn send(
        &self,
        machine: Share,
        start: Option<Instant>,
        stop: &AtomicBool,
        watcher: Option<&mut dyn FnMut(&Interval)>,
    ) -> Result<Tally> {
        let load = &self.workload.load;
        let threads = load
            .useful_threads()
            .min(load.connection_cap().unwrap_or(usize::MAX) / machine.of)
            .max(1);
        let (sender, parts) = channel();
        let sender = watcher.is_some().then_some(sender);
        let engine = |thread| {
            let share =
                Share { index: machine.index + thread * machine.of, of: threads * machine.of };
            let (sockets, sender) =
                (Sockets::new(self.address, &load.sources, self.meter.clone())?, sender.clone());
            Ok(match &self.connector {
                Some(tls) => self.engine_on(Secure::new(sockets, tls, load), share, sender),
                None => self.engine_on(sockets, share, sender),
            })
        };
        let engines: io::Result<Vec<_>> = (0..threads).map(engine).collect();
        drop(sender);
        let watch = watcher.map(|watcher| || intervals::gather(parts, threads, watcher));
        let tally = engines.and_then(|engines| run_together(engines, start, stop, watch));
        let mut tally = tally.map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory | io::ErrorKind::WouldBlock => Error::environment(format!(
                "there is no room for {threads} threads of the load generator ({error}); ask for fewer"
            )),
            _ => Error::environment(format!("the load generator failed: {error}")),
        })?;
        tally.threads_left_out = load.threads - load.useful_threads();
        Ok(tally)
    }

    fn engine_on<W: Wire + Send + 'static>(
        &self,
        wire: W,
        share: Share,
        intervals: Option<Sender<Interval>>,
    ) -> Runner<'_> {
        match self.workload.load.http2 {
            true => runner(Engine::<_, Http2>::new(wire, &self.workload, share, intervals)),
            false => runner(Engine::<_, Http1>::new(wire, &self.workload, share, intervals)),
        }
    }
}

/// An engine of any kind, to be run from a given start until it is done or stopped.
type Runner<'a> = Box<dyn FnMut(Instant, &AtomicBool) -> io::Result<Tally> + Send + 'a>;

fn runner<'a, W, P>(mut engine: Engine<'a, W, P>) -> Runner<'a>
where
    W: Wire + Send + 'a,
    P: Protocol<'a> + Send + 'a,
    Engine<'a, W, P>: Exchange,
{
    Box::new(move |start, stop| {
        engine.wire.start_clock(start);
        engine.run(stop)
    })
}

/// One machine's account of a load, in full.
#[derive(Debug, Serialize, Deserialize)]
pub struct Portion(Tally);

impl Portion {
    /// Each machine is judged by itself, since the others would dilute its lag.
    pub fn merge(load: &Load, portions: Vec<(String, Self)>) -> Report {
        let mut spoilers = Vec::new();
        let whole = portions.into_iter().fold(Tally::default(), |whole, (name, Self(part))| {
            let doubts = doubts::about(load, &part).into_iter().filter(|doubt| doubt.invalidates);
            for mut doubt in doubts {
                doubt.message.insert_str(0, &format!("on the client {name}, "));
                spoilers.push(doubt);
            }
            whole.merge(part)
        });
        let mut report = Report::new(load, whole);
        report.warnings.retain(|doubt| spoilers.iter().all(|named| named.code != doubt.code));
        report.valid &= spoilers.is_empty();
        report.warnings.splice(..0, spoilers);
        report
    }
}

fn run_together(
    mut engines: Vec<Runner>,
    cue: Option<Instant>,
    stop: &AtomicBool,
    watch: Option<impl FnOnce()>,
) -> io::Result<Tally> {
    // Set once every thread exists; to `None` if one could not be made.
    let start = OnceLock::<Option<Instant>>::new();
    let run = |mut engine: Runner| {
        let waited_before = sys::thread_cpu_wait();
        let Some(start) = *start.wait() else { return Ok(Tally::default()) };
        thread::sleep(start.saturating_duration_since(Instant::now()));
        let cpu_before = sys::thread_cpu_time()?;
        let tally = engine(start, stop)?;
        let cpu_wait = sys::thread_cpu_wait().zip(waited_before).map(|(now, before)| now - before);
        let cpu = sys::thread_cpu_time()? - cpu_before;
        // A thread that got no requests ends at once, and was not busy.
        let busiest_share =
            cpu.div_duration_f64(start.elapsed().max(Duration::from_nanos(tally.end)));
        Ok(Tally { cpu, busiest_share, cpu_wait, ..tally })
    };
    // In a process of one thread, each system call is a few percent cheaper.
    let own = engines.pop_if(|_| watch.is_none());
    thread::scope(|scope| {
        let spawn =
            |engine| thread::Builder::new().name("load".into()).spawn_scoped(scope, || run(engine));
        let workers: io::Result<Vec<_>> = engines.into_iter().map(spawn).collect();
        start.get_or_init(|| workers.is_ok().then(|| cue.unwrap_or_else(Instant::now)));
        watch.into_iter().for_each(|watch| watch());
        let first = own.map_or(Ok(Tally::default()), run)?;
        workers?.into_iter().try_fold(first, |sum, worker| {
            let part: io::Result<Tally> =
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok(sum.merge(part?))
        })
    })
}
