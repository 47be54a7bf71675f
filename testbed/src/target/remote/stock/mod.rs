//! Stands in for an agent where Rust cannot run, with the commands that any system has.

mod archive;
mod columns;
mod command;
mod watch;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::process::ChildStdin;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde_json::Value;
use trial::{Error, ErrorKind, Facts, Measurement, Result};

pub(super) use archive::send_file_set;

use super::link::quote;
use super::machine::Machine;
use crate::agent::{Call, Peer, Place, Request, Started, reply};
use crate::process::{Process, Tail, poll_until};
use crate::server::{Outside, Server};
use crate::{check_stop, tool};
use watch::Watch;

/// No stock command finds a free one.
const PORT: u16 = 8080;
const PATIENCE: Duration = Duration::from_secs(30);
/// ssh's own exit status, when the connection is what failed.
const LINK_FAILED: i32 = 255;

/// A script on the machine. Dropping this closes its input, and waits for its end.
struct Session {
    input: ChildStdin,
    process: Process,
    output: Tail,
}

impl Session {
    fn open(machine: &Machine, script: &str, bytes_kept: usize) -> Result<Self> {
        let (process, input, output) = machine.link.open(script)?;
        Ok(Self { input, process, output: Tail::follow(output, bytes_kept)? })
    }

    /// Runs `command` until it ends or the session's input does.
    fn tethered(machine: &Machine, command: &str) -> Result<Self> {
        // A background job gets no input unless told.
        let tether = "exec 3<&0; (read -r line <&3; kill $job) >/dev/null 2>&1 & wait $job";
        Self::open(machine, &format!("({command}) & job=$!; {tether}"), tool::OUTPUT_BYTES_KEPT)
    }
}

pub(super) struct Stock<'s> {
    machine: Machine,
    /// It can reach the address that takes the load, which this machine may not.
    generator: Rc<dyn Peer + 's>,
    server: RefCell<Option<Session>>,
    hook: RefCell<Option<Session>>,
    watch: RefCell<Option<Watch>>,
    command: RefCell<Option<(Session, Duration)>>,
    stop: &'s AtomicBool,
}

impl<'s> Stock<'s> {
    pub(super) fn new(
        machine: Machine,
        generator: Rc<dyn Peer + 's>,
        stop: &'s AtomicBool,
    ) -> Self {
        let (server, hook, watch, command) = Default::default();
        Self { machine, generator, server, hook, watch, command, stop }
    }

    fn start_server(&self, server: &Outside, place: &Place) -> Result<Started> {
        let address =
            SocketAddr::new(place.address, if place.port == 0 { PORT } else { place.port });
        let listens = || self.generator.call::<bool>(Request::Knock(address));
        // The last trial's server may take a moment to end.
        let is_free = poll_until(Duration::from_secs(5), || {
            listens().map(|taken| (!taken).then_some(())).transpose()
        });
        is_free.unwrap_or(Err(Error::environment(format!(
            "something already listens on {address}; stop it, or choose a `port`"
        ))))?;

        let (survey, folder) = (&self.machine.survey, archive::folder_for(&place.folder));
        let group = Some(if survey.is_linux() { "root" } else { "wheel" })
            .filter(|_| survey.get("user") == "root");
        let launch = server.launch(&folder, address, group);
        let home = archive::send_home(&self.machine, &launch, &folder, self.stop)?;
        let line =
            |words: &[String]| words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
        let version = launch
            .version
            .map(|words| {
                self.machine.link.run(&format!("{} 2>&1 || true", line(&words)), self.stop)
            })
            .transpose()?;
        self.server.replace(Some(Session::tethered(
            &self.machine,
            &format!("cd {} && exec {}", quote(&home), line(&launch.words)),
        )?));
        let is_up =
            || check_stop(self.stop).and_then(|()| self.check_server()).and_then(|()| listens());
        let up = poll_until(PATIENCE, || is_up().map(|up| up.then_some(())).transpose());
        up.unwrap_or(Err(Error::environment(format!(
            "the server cannot be reached on {address}; check the address and any firewall"
        ))))
        .map_err(|error| error.if_of(ErrorKind::Subject, Error::environment))?;
        Ok(Started {
            address,
            version: version.and_then(|text| text.lines().next().map(Into::into)),
        })
    }

    fn check_server(&self) -> Result<()> {
        let Some(Session { process, .. }) = &mut *self.server.borrow_mut() else { return Ok(()) };
        match process.wait(Duration::ZERO).map(|status| status.code()) {
            None => Ok(()),
            Some(Some(LINK_FAILED) | None) => Err(Error::environment(format!(
                "ssh to {} {}",
                self.machine.link.name,
                process.how_it_ended()
            ))),
            Some(_) => Err(Error::subject(format!("the server {}", process.how_it_ended()))),
        }
    }

    fn end_hook(&self) -> String {
        let Some(Session { input, mut process, output }) = self.hook.take() else {
            return String::new();
        };
        drop(input);
        process.wait(PATIENCE);
        output.final_text()
    }
}

impl Peer for Stock<'_> {
    fn answer(&self, request: Request, _: Duration, _: Option<&dyn Peer>) -> Result<Value> {
        let unable = || Error::input("that needs an agent on the target");
        match request {
            Request::Describe { .. } => reply(Facts::new()),
            Request::Evict { .. } => reply(false),
            Request::Throttle(_) => reply(()),
            Request::WhatIsCached { .. } => reply(Measurement::default()),
            Request::StartServer { server: Server::Outside(server), place } => {
                reply(self.start_server(&server, &place)?)
            }
            Request::PrepareCommand { command, place } => reply(
                self.command
                    .replace(Some((
                        command::prepare(&self.machine, &command, &place, self.stop)?,
                        command.timeout(),
                    )))
                    .map(drop),
            ),
            Request::RunCommand => reply(
                self.command
                    .take()
                    .ok_or_else(unable)
                    .and_then(|(session, timeout)| command::run(session, timeout, self.stop))?,
            ),
            Request::ServerStats => reply(self.check_server()?),
            Request::StartSampling(window) => reply(
                self.watch.replace(Some(Watch::start(&self.machine, window, self.stop)?)).map(drop),
            ),
            Request::FinishSampling => {
                reply(self.watch.take().ok_or_else(unable)?.finish(self.stop)?)
            }
            Request::RunHook(script) => {
                let output =
                    self.machine.link.run(&format!("sh -c {} 2>&1", quote(&script)), self.stop);
                let failed = |error| Error::environment(format!("`before_trial` failed: {error}"));
                reply(output.map_err(|error| error.if_of(ErrorKind::Environment, failed))?)
            }
            Request::StartHook(script) => {
                let session = Session::tethered(
                    &self.machine,
                    &format!("exec sh -c {} 2>&1", quote(&script)),
                )?;
                reply(self.hook.replace(Some(session)).map(drop))
            }
            Request::InterruptHook => reply(self.end_hook()),
            _ => Err(unable()),
        }
    }

    fn check_alive(&self, _: Duration) -> Result<()> {
        self.check_server()
    }
}
