//! The agent's end of the stream.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::thread;
use std::time::Duration;

use fileset::FileSet;
use loadgen::Generator;
use serde::Serialize;
use serde_json::Value;
use trial::{Context, Error, Result};

use super::lines;
use super::protocol::{HEARTBEAT, Message, Request, VERSION};
use super::sampler::Sampler;
use super::server_process::ServerProcess;
use crate::sys::guest::Ballast;
use crate::sys::{self, Hierarchy};

/// Serves requests from standard input until it closes or `stop` is set.
///
/// `delegated` says that systemd made this process's control group for it to divide.
pub fn run_agent(delegated: bool, stop: &Arc<AtomicBool>) -> Result<()> {
    let mut service = Service {
        hierarchy: Hierarchy::find(delegated)?,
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
            Request::StartServer { variant, place } => {
                let group = self.hierarchy.create(place.limits, &place.folder)?;
                reply(self.server.insert(ServerProcess::spawn(&variant, &place, group)?).address()?)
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
                reply(())
            }
            Request::SendLoad => reply(started(self.generator.take())?.run(stop)?),
        }
    }
}
