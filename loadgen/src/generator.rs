use std::net::SocketAddr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::time::Instant;
use std::{io, thread};

use fileset::Catalog;
use trial::{Context, Result};

use crate::destination::{Requests, Url};
use crate::engine::{Engine, Workload};
use crate::schedule::Share;
use crate::script::Script;
use crate::sockets::Sockets;
use crate::tally::Tally;
use crate::{Load, Report, sys};

/// A load with its slow preparation done, so that it starts on cue.
pub struct Generator {
    workload: Workload,
    address: SocketAddr,
}

impl Workload {
    pub(crate) fn new(load: &Load) -> Result<Self> {
        load.check()?;
        let catalog = load.fileset.as_ref().map(Catalog::new).transpose()?;
        Ok(Self {
            script: Script::new(load, catalog.as_ref()),
            requests: Requests::new(&Url::parse(&load.url)?, load, catalog.as_ref())?,
            load: load.clone(),
            catalog,
        })
    }
}

impl Generator {
    pub fn new(load: &Load) -> Result<Self> {
        Ok(Self { workload: Workload::new(load)?, address: Url::parse(&load.url)?.resolve()? })
    }

    /// Sends the load. Setting `stop` ends it early, with a report of the part that was sent.
    pub fn run(&self, stop: &AtomicBool) -> Result<Report> {
        let load = &self.workload.load;
        let threads = load.threads.min(load.connection_cap().unwrap_or(usize::MAX));
        let engine = |index| {
            let share = Share { index, of: threads };
            Ok(Engine::new(Sockets::new(self.address)?, &self.workload, share))
        };
        let engines: io::Result<Vec<_>> = (0..threads).map(engine).collect();
        let tally = engines.and_then(|engines| run_together(engines, stop));
        Ok(Report::new(load, tally.context("the load generator failed")?))
    }
}

fn run_together(engines: Vec<Engine<Sockets>>, stop: &AtomicBool) -> io::Result<Tally> {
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
        workers?.into_iter().try_fold(Tally::default(), |sum, worker| {
            let part: io::Result<Tally> =
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok(sum.merge(part?))
        })
    })
}
