//! What an agent does for each request.

use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant, SystemTime};

use fileset::FileSet;
use loadgen::Generator;
use probes::CacheProbe;
use serde_json::Value;
use trial::{Context, Error, Result};

use super::command_process::CommandProcess;
use super::confined::Confined;
use super::hook::Hook;
use super::sampler::Sampler;
use super::server_process::ServerProcess;
use super::{Agent, Call, Request, reply};
use crate::Probe;
use crate::cache_model::{self, Served};
use crate::sys::guest::Ballast;
use crate::sys::{self, Hierarchy, Tracer};

const KNOCK_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Service {
    hierarchy: Hierarchy,
    hook: Option<Hook>,
    tracer: Option<Tracer>,
    served: Served,
    ballast: Option<Ballast>,
    sampler: Option<Sampler>,
    server: Option<ServerProcess>,
    command: Option<CommandProcess>,
    generator: Option<Generator>,
}

fn clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn started<T>(thing: Option<T>) -> Result<T> {
    thing.ok_or_else(|| Error::environment("the agent got its requests out of order"))
}

impl Service {
    pub(super) fn new(hierarchy: Hierarchy) -> Self {
        let served = Served::default();
        Self {
            hierarchy,
            hook: None,
            tracer: None,
            served,
            ballast: None,
            sampler: None,
            server: None,
            command: None,
            generator: None,
        }
    }

    /// The server or the command, whichever this trial has.
    fn confined(&self) -> Option<&Confined> {
        let server = self.server.as_ref().map(|server| &server.confined);
        server.or(self.command.as_ref().map(|command| &command.confined))
    }

    pub(super) fn handle(&mut self, request: Request, stop: &Arc<AtomicBool>) -> Result<Value> {
        match request {
            Request::Pin(cpus) => reply(sys::pin(&cpus).context("cannot pin the agent")?),
            Request::MakeTap => reply(sys::network::make_tap()?),
            Request::Clock => reply(clock()),
            Request::Knock(address) => {
                reply(TcpStream::connect_timeout(&address, KNOCK_PATIENCE).is_ok())
            }
            Request::CreateFileSet { folder, recipe } => {
                reply(FileSet::create(&folder, &recipe, stop).map(drop)?)
            }
            Request::SetUpGuest(setup) => {
                let (ready, ballast) = sys::guest::set_up(&setup)?;
                self.ballast = ballast;
                reply(ready)
            }
            Request::Describe { folder } => reply(sys::describe(&folder)?),
            Request::TryLimits { limits, folder } => {
                reply(self.hierarchy.create(limits, &folder)?.throttle(limits.disk)?)
            }
            Request::Evict { folder } => {
                reply(FileSet::open(&folder)?.evict().map(|()| !sys::hides_its_cache(&folder))?)
            }
            Request::StartServer { server, place } => {
                let group = self.hierarchy.create(place.limits, &place.folder)?;
                reply(
                    self.server
                        .insert(ServerProcess::spawn(&server, &place, group)?)
                        .await_start(stop)?,
                )
            }
            Request::PrepareCommand { command, place } => {
                self.ballast.take().map(Ballast::freeze).transpose()?;
                let group = self.hierarchy.create(place.limits, &place.folder)?;
                self.command = Some(CommandProcess::spawn(&command, &place, group)?);
                reply(())
            }
            Request::RunCommand => reply(started(self.command.as_mut())?.run(stop)?),
            Request::Throttle(disk) => reply(started(self.confined())?.throttle(disk)?),
            Request::ServerStats => reply(started(self.server.as_mut())?.stats()?),
            Request::StartSampling(window) => {
                self.ballast.take().map(Ballast::freeze).transpose()?;
                let sources = started(self.confined())?.counter_sources();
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
            Request::SendPortion { index, machines, start } => {
                // A start that has passed counts as the generator's lag.
                let (now, instant) = (clock(), Instant::now());
                let start =
                    (instant + start.saturating_sub(now)).checked_sub(now.saturating_sub(start));
                reply(started(self.generator.take())?.run_portion(
                    index,
                    machines,
                    start.unwrap_or(instant),
                    stop,
                )?)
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
                    started(self.confined())?.process.id(),
                )?);
                reply(())
            }
            Request::FinishTracing => reply(started(self.tracer.take())?.finish()?),
            Request::RunHook(script) => reply(Hook::start(&script, None)?.finish(stop)?),
            Request::StartHook(script) => {
                self.hook = Some(Hook::start(
                    &script,
                    self.confined().map(|confined| confined.process.id()),
                )?);
                reply(())
            }
            Request::InterruptHook => reply(started(self.hook.take())?.interrupt()),
            Request::Confined { place, request } => {
                if let Request::Probe { probe: Probe::Ops, .. } = *request {
                    self.ballast.take().map(Ballast::remove).transpose()?;
                }
                let group = self.hierarchy.create(place.limits, &place.folder)?;
                let mut command = super::command(&super::own_program()?);
                sys::confine(&mut command, group.entrances()?, &place.cpus);
                Agent::spawn(command, stop)?.call(*request)
            }
            Request::Probe { probe: Probe::Ops, folder, .. } => {
                sys::pin(&sys::split_cpus()?.subject[..1])?;
                reply(probes::probe_ops(&folder, stop)?)
            }
            Request::Probe { probe: Probe::Cache, folder, cache_bytes } => {
                if sys::hides_its_cache(&folder) {
                    return Err(Error::input(
                        "the cache probe cannot see into ZFS's own cache; use another file system",
                    ));
                }
                let (files, disk_reads) = (&FileSet::open(&folder)?, &sys::disk_reads(&folder));
                reply(CacheProbe::new(files, cache_bytes, disk_reads, stop).run()?)
            }
        }
    }
}
