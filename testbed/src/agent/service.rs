//! The agent's end of the stream.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::thread;
use std::time::Duration;

use fileset::FileSet;
use loadgen::Generator;
use probes::CacheProbe;
use serde::Serialize;
use serde_json::Value;
use trial::{Context, Error, Result};

use super::hook::Hook;
use super::protocol::{HEARTBEAT, Message, Request, VERSION};
use super::sampler::Sampler;
use super::server_process::ServerProcess;
use super::{Agent, lines};
use crate::Probe;
use crate::cache_model::{self, Served};
use crate::sys::guest::Ballast;
use crate::sys::{self, Hierarchy, Tracer};

/// Serves requests from standard input until it closes or `stop` is set.
///
/// `delegated` says that systemd made this process's control group for it to divide.
pub fn run_agent(delegated: bool, stop: &Arc<AtomicBool>) -> Result<()> {
    let mut service = Service {
        hierarchy: Hierarchy::find(delegated)?,
        hook: None,
        tracer: None,
        served: Served::default(),
        ballast: None,
        sampler: None,
        server: None,
        generator: None,
    };
    let on_end = Arc::clone(stop);
    let requests = lines::receive(io::stdin(), move || on_end.store(true, Ordering::Relaxed))?;
    let send = |message: &Message| lines::send(&mut io::stdout().lock(), message);
    send(&Message::Hello { protocol: VERSION })?;
    thread::Builder::new().name("heartbeat".into()).spawn(move || {
        while send(&Message::Alive).is_ok() {
            thread::sleep(HEARTBEAT);
        }
    })?;

    while !stop.load(Ordering::Relaxed) {
        match requests.recv_timeout(Duration::from_millis(250)) {
            Ok(request) => {
                let reply = service.handle(request, stop);
                // A load that was cut short must not pass for a whole one.
                if !stop.load(Ordering::Relaxed) {
                    send(&Message::Reply(reply))?;
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Ok(())
}

struct Service {
    hierarchy: Hierarchy,
    hook: Option<Hook>,
    tracer: Option<Tracer>,
    served: Served,
    ballast: Option<Ballast>,
    sampler: Option<Sampler>,
    server: Option<ServerProcess>,
    generator: Option<Generator>,
}

fn reply(value: impl Serialize) -> Result<Value> {
    serde_json::to_value(value).context("cannot encode a reply")
}

fn started<T>(thing: Option<T>) -> Result<T> {
    thing.ok_or_else(|| Error::environment("the agent got its requests out of order"))
}

impl Service {
    fn handle(&mut self, request: Request, stop: &Arc<AtomicBool>) -> Result<Value> {
        match request {
            Request::Pin(cpus) => reply(sys::pin(&cpus).context("cannot pin the agent")?),
            Request::MakeTap => reply(sys::network::make_tap()?),
            Request::SetUpGuest(setup) => {
                let (ready, ballast) = sys::guest::set_up(&setup)?;
                self.ballast = ballast;
                reply(ready)
            }
            Request::Describe { folder } => reply(sys::describe(&folder)?),
            Request::TryLimits { limits, folder } => {
                reply(self.hierarchy.create(limits, &folder)?.throttle(limits.disk)?)
            }
            Request::Evict { folder } => reply(FileSet::open(&folder)?.evict()?),
            Request::StartServer { server, place } => {
                let group = self.hierarchy.create(place.limits, &place.folder)?;
                reply(
                    self.server
                        .insert(ServerProcess::spawn(&server, &place, group)?)
                        .await_start(stop)?,
                )
            }
            Request::Throttle(disk) => reply(started(self.server.as_ref())?.throttle(disk)?),
            Request::ServerStats => reply(started(self.server.as_mut())?.stats()?),
            Request::StartSampling(window) => {
                self.ballast.take().map(Ballast::freeze).transpose()?;
                let sources = started(self.server.as_ref())?.counter_sources();
                self.sampler = Some(Sampler::start(sources, window, Arc::clone(stop))?);
                reply(())
            }
            Request::FinishSampling => reply(started(self.sampler.take())?.finish()?),
            Request::PrepareLoad(load) => {
                self.generator = Some(Generator::new(&load)?);
                self.served.recipe = load.fileset;
                reply(())
            }
            Request::SendLoad => {
                let mut report = started(self.generator.take())?.run(stop)?;
                self.served.loads.push(report.served.take());
                reply(report)
            }
            Request::ReplayServed { cache_mib, seconds } => {
                reply(self.served.replay(cache_mib, seconds)?)
            }
            Request::WhatIsCached { folder } => {
                reply(cache_model::what_is_cached(&FileSet::open(&folder)?)?)
            }
            Request::StartTracing { folder } => {
                self.tracer = Some(Tracer::start(
                    &FileSet::open(&folder)?,
                    started(self.server.as_ref())?.id(),
                )?);
                reply(())
            }
            Request::FinishTracing => reply(started(self.tracer.take())?.finish()?),
            Request::RunHook(script) => reply(Hook::start(&script, None)?.finish(stop)?),
            Request::StartHook(script) => {
                self.hook =
                    Some(Hook::start(&script, self.server.as_ref().map(ServerProcess::id))?);
                reply(())
            }
            Request::InterruptHook => reply(started(self.hook.take())?.interrupt()),
            Request::Confined { place, request } => {
                if let Request::Probe { probe: Probe::Ops, .. } = *request {
                    self.ballast.take().map(Ballast::remove).transpose()?;
                }
                let group = self.hierarchy.create(place.limits, &place.folder)?;
                let mut command = super::command(&super::own_program()?);
                sys::confine(&mut command, group.entrances()?, &place.cpus)?;
                let reply = Agent::spawn(command, stop)?.call(*request);
                drop(group);
                reply
            }
            Request::Probe { probe: Probe::Ops, folder, .. } => {
                reply(probes::probe_ops(&folder, stop)?)
            }
            Request::Probe { probe: Probe::Cache, folder, cache_bytes } => {
                let (files, disk_reads) = (&FileSet::open(&folder)?, &sys::disk_reads(&folder));
                reply(CacheProbe { files, cache_bytes, disk_reads, stop }.run()?)
            }
        }
    }
}
