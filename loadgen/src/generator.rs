use std::net::SocketAddr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::channel;
use std::time::{Instant, SystemTime};
use std::{io, thread};

use fileset::Catalog;
use trial::{Context, Error, Result};

use crate::destination::Url;
use crate::engine::{Engine, Workload};
use crate::intervals::{self, Interval, IntervalLog};
use crate::requests::Requests;
use crate::schedule::Share;
use crate::script::Script;
use crate::sockets::Sockets;
use crate::tally::Tally;
use crate::{Load, Report, sys};

/// Sessions under way when the window opens are worked out in advance, and held in memory.
const MOST_SESSIONS_AT_ONCE: f64 = 5e6;

/// A load with its slow preparation done, so that it starts on cue.
pub struct Generator {
    workload: Workload,
    address: SocketAddr,
}

impl Workload {
    pub(crate) fn new(load: &Load) -> Result<Self> {
        load.check()?;
        let catalog = load.fileset.as_ref().map(Catalog::new).transpose()?;
        let script = Script::new(load, catalog.as_ref());
        let arrivals = load.rate.map_or(0.0, |rate| rate.0) / script.mean_requests();
        let opening = load.steps.as_ref().map_or(1.0, |steps| steps.opening_share());
        if arrivals * opening * (script.longest() as f64 / 1e9) > MOST_SESSIONS_AT_ONCE {
            return Err(Error::input(
                "too many sessions would be open at once; lower the rate or shorten the pauses",
            ));
        }
        let requests = Requests::new(&Url::parse(&load.url)?, load, catalog.as_ref())?;
        Ok(Self { load: load.clone(), catalog, script, requests })
    }
}

impl Generator {
    pub fn new(load: &Load) -> Result<Self> {
        let workload = Workload::new(load)?;
        Ok(Self { workload, address: Url::parse(&load.url)?.resolve(&load.sources)? })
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
        let threads = load.threads.min(load.connection_cap().unwrap_or(usize::MAX));
        let mut log = load.logs_intervals.then(|| IntervalLog::new(SystemTime::now()));
        let (sender, parts) = channel();
        let sender = Some(sender).filter(|_| watcher.is_some() || log.is_some());
        let engine = |index| {
            let wire = Sockets::new(self.address, &load.sources)?;
            Ok(Engine::new(wire, &self.workload, Share { index, of: threads }, sender.clone()))
        };
        let engines: io::Result<Vec<_>> = (0..threads).map(engine).collect();
        drop(sender);
        let watch = || {
            intervals::gather(parts, threads, |interval| {
                watcher.iter().for_each(|watcher| watcher(interval));
                log.iter_mut().for_each(|log| log.add(interval));
            });
        };
        let tally = engines.and_then(|engines| run_together(engines, stop, watch));
        let report = Report::new(load, tally.context("the load generator failed")?);
        Ok(Report { interval_log: log.map(IntervalLog::into_text), ..report })
    }
}

fn run_together(
    engines: Vec<Engine<Sockets>>,
    stop: &AtomicBool,
    meanwhile: impl FnOnce(),
) -> io::Result<Tally> {
    // Set once every thread exists; to `None` if one could not be made.
    let start = OnceLock::new();
    let run = |mut engine: Engine<Sockets>| {
        let Some(start) = *start.wait() else { return Ok(Tally::default()) };
        engine.wire.start_clock(start);
        let tally = engine.run(stop)?;
        let cpu = sys::thread_cpu_time()?;
        Ok(Tally { cpu, busiest_share: cpu.div_duration_f64(start.elapsed()), ..tally })
    };
    thread::scope(|scope| {
        let spawn =
            |engine| thread::Builder::new().name("load".into()).spawn_scoped(scope, || run(engine));
        let workers: io::Result<Vec<_>> = engines.into_iter().map(spawn).collect();
        start.get_or_init(|| workers.is_ok().then(Instant::now));
        meanwhile();
        workers?.into_iter().try_fold(Tally::default(), |sum, worker| {
            let part: io::Result<Tally> =
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok(sum.merge(part?))
        })
    })
}
