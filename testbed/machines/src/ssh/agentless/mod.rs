//! Stands in for an agent where Rust cannot run, with the commands that any system has.

mod archive;
mod columns;
mod command;
mod watch;

use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::process::ChildStdin;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::Duration;

use agent::Stop;
use agent::process::{Process, Tail, tool};
use agent::requests::*;
use agent::spec::server::{Launch, Outside, Provisions, Server, Surroundings};
use agent::spec::{Isolation, Place, sandbox};
use agent::wait::{check_stop, poll_until};
use agent::{Call, Peer, Request, Table};
use parking_lot::Mutex;
use serde_json::Value;
use trial::{Error, ErrorKind, Facts, Measurement, Result};

pub(crate) use archive::{folder_for, header, send_file_set};

use super::link::quote;
use super::login::Login;
use watch::Watch;

/// No stock command finds a free port.
const PORT: u16 = 8080;
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(30);
/// ssh's own exit status, when the connection is what failed.
const LINK_FAILED: i32 = 255;

/// A script on the machine. Dropping this closes its input, and waits for its end.
struct Session {
    /// Dropping it wakes the thread of [`Self::end_after`], which holds the input open too.
    alarm: Option<Sender<()>>,
    input: ChildStdin,
    process: Process,
    output: Tail,
}

impl Session {
    fn open(machine: &Login, script: &str, bytes_kept: usize) -> Result<Self> {
        let (process, input, output) = machine.link.open(script)?;
        Ok(Self { alarm: None, input, process, output: Tail::follow(output, bytes_kept)? })
    }

    /// Runs `command` until it ends, or the session's input gives a line or ends. Then `kill 0`
    /// ends its children too, since sshd gives each session a process group of its own.
    fn tethered(machine: &Login, command: &str, afterwards: Option<String>) -> Result<Self> {
        let last =
            afterwards.map_or(String::new(), |script| format!("trap {} EXIT; ", quote(&script)));
        // A background job gets no input unless told.
        let tether =
            "trap '' TERM; exec 3<&0; (read -r line <&3; kill 0) >/dev/null 2>&1 & wait $job";
        Self::open(
            machine,
            &format!("{last}({command}) & job=$!; {tether}"),
            tool::OUTPUT_BYTES_KEPT,
        )
    }

    fn end_after(&mut self, time: Duration) -> Result<()> {
        let mut input = File::from(self.input.as_fd().try_clone_to_owned()?);
        let (alarm, dropped) = channel();
        self.alarm = Some(alarm);
        let end = move || {
            // Either way it is to end, and writing fails only if it already has.
            let _ = dropped.recv_timeout(time);
            let _ = input.write_all(b"\n");
        };
        Ok(thread::Builder::new().name("hook".into()).spawn(end).map(drop)?)
    }
}

pub(crate) struct Agentless {
    machine: Login,
    /// The generator can reach the address that takes the load, which this machine may not.
    generator: Arc<dyn Peer>,
    servers: Mutex<Table<ServerId, Session>>,
    hooks: Mutex<Table<HookId, Session>>,
    watches: Mutex<Table<SamplerId, Watch>>,
    /// Each command's session, with its timeout.
    commands: Mutex<Table<CommandId, (Session, Duration)>>,
    /// The disk that has the file set and nothing else, if one is known to.
    own_disk: Option<String>,
    stop: Stop,
}

impl Agentless {
    pub(crate) fn new(machine: Login, generator: Arc<dyn Peer>, stop: Stop) -> Self {
        let (servers, hooks, watches, commands) = Default::default();
        Self { machine, generator, servers, hooks, watches, commands, own_disk: None, stop }
    }

    pub(crate) fn with_own_disk(self, name: String) -> Self {
        Self { own_disk: Some(name), ..self }
    }

    /// Makes the server's home, and has the server test its configuration. Returns a script that
    /// runs its program there, once arguments are added.
    fn prepare_server(
        &self,
        server: &Outside,
        place: &Place,
        provisions: &Provisions,
    ) -> Result<(Launch, String)> {
        let (Login { survey, link, .. }, folder) =
            (&self.machine, &archive::folder_for(&place.folder));
        if server.kit().is_some() && place.isolation == Isolation::Sandbox {
            let refusal = format!(
                "without an agent there can be no sandbox for the server; {}",
                sandbox::REMEDY
            );
            return Err(Error::environment(refusal));
        }
        let is_private = server.kit().is_some() && place.isolation == Isolation::Guest;
        let home = &match is_private {
            true => server.private_home().display().to_string(),
            false => home_of(place),
        };
        let roots_group = Some(if survey.is_linux() { "root" } else { "wheel" })
            .filter(|_| survey.get("user") == "root");
        let launch = server.launch(&Surroundings {
            home,
            folder,
            scratch: None,
            address: address_of(place),
            identity: provisions.identity.as_ref(),
            roots_group,
            is_private,
        })?;
        self.clear_home(server, place)?;
        archive::send_home(&self.machine, &launch, home, self.stop)?;
        let (program, spare) =
            (quote(&launch.words[0]), launch.spare_program.as_deref().map(quote));
        let program = spare.map_or(program.clone(), |spare| {
            format!("\"$(command -v {program} || echo {spare})\"")
        });
        let exports = launch
            .environment
            .iter()
            .map(|(name, value)| format!("export {name}={} && ", quote(value)));
        let exports = String::from_iter(exports);
        let script =
            format!("cd {} && {exports}exec {} {program}", quote(home), line(&launch.wrapper));
        if let Some(test) = &launch.test {
            // 127 is the shell's, for a program that is missing.
            let run = format!(
                "said=$({script} {} 2>&1); case $? in 0) ;; 127) echo \"$said\" >&2; exit 1;; *) echo \" $said\"; esac",
                line(test)
            );
            let complaint = link.run(&run, self.stop)?;
            if !complaint.is_empty() {
                self.clear_home(server, place)?;
                return Err(
                    launch.rejection(&complaint, Some(home.as_str()).filter(|_| !is_private))
                );
            }
        }
        Ok((launch, script))
    }

    fn clear_home(&self, server: &Outside, place: &Place) -> Result<()> {
        clearing(server, place)
            .map_or(Ok(()), |script| self.machine.link.run(&script, self.stop).map(drop))
    }

    fn start_server(
        &self,
        server: &Outside,
        place: &Place,
        provisions: &Provisions,
    ) -> Result<Started> {
        let address = address_of(place);
        let listens = || self.generator.call(TryConnect { address });
        // The last trial's server may take a moment to end.
        let is_free = poll_until(Duration::from_secs(5), || {
            listens().map(|taken| (!taken).then_some(())).transpose()
        });
        is_free.unwrap_or(Err(Error::environment(format!(
            "something already listens on {address}; stop it, or choose a `port`"
        ))))?;

        let (launch, script) = self.prepare_server(server, place, provisions)?;
        let ask = |arguments: &Vec<_>| {
            self.machine
                .link
                .run(&format!("({script} {}) 2>&1 || true", line(arguments)), self.stop)
        };
        let version = launch.version.as_ref().map(ask).transpose()?;
        let script = format!("{script} {}", line(&launch.words[1..]));
        let session = Session::tethered(&self.machine, &script, clearing(server, place))?;
        let server = self.servers.lock().add(session);
        let is_up =
            || check_stop(self.stop).and_then(|()| self.check_servers()).and_then(|()| listens());
        let up = poll_until(SCRIPT_TIMEOUT, || is_up().map(|up| up.then_some(())).transpose());
        up.unwrap_or(Err(Error::environment(format!(
            "the server cannot be reached on {address}; check the address and any firewall"
        ))))
        .map_err(|error| error.if_of(ErrorKind::Subject, Error::environment))?;
        Ok(Started {
            server,
            address,
            pid: None,
            version: version.and_then(|text| text.lines().next().map(Into::into)),
            lets_writeback_pass: false,
        })
    }

    fn check_servers(&self) -> Result<()> {
        self.servers.lock().all().try_for_each(|Session { process, .. }| {
            match process.wait(Duration::ZERO).map(|status| status.code()) {
                None => Ok(()),
                Some(Some(LINK_FAILED) | None) => Err(Error::environment(format!(
                    "ssh to {} {}",
                    self.machine.link.name,
                    process.how_it_ended()
                ))),
                Some(_) => Err(Error::subject(format!("the server {}", process.how_it_ended()))),
            }
        })
    }

    fn prepare_command(
        &self,
        PrepareCommand { command, place }: PrepareCommand,
    ) -> Result<Prepared> {
        let session = command::prepare(&self.machine, &command, &place, self.stop)?;
        Ok(Prepared { command: self.commands.lock().add((session, command.timeout)), pid: None })
    }

    fn run_hook(&self, RunHook { script }: RunHook) -> Result<String> {
        let output = self.machine.link.run(&format!("sh -c {} 2>&1", quote(&script)), self.stop);
        let failed = |error| Error::environment(format!("`before_trial` failed: {error}"));
        output.map_err(|error| error.if_of(ErrorKind::Environment, failed))
    }

    fn start_hook(&self, StartHook { script, .. }: StartHook) -> Result<HookId> {
        let session =
            Session::tethered(&self.machine, &format!("exec sh -c {} 2>&1", quote(&script)), None)?;
        Ok(self.hooks.lock().add(session))
    }

    fn interrupt_hook(&self, InterruptHook { hook }: InterruptHook) -> Result<String> {
        let Session { alarm, input, mut process, output } = self.hooks.lock().take(hook)?;
        drop((alarm, input));
        process.wait(SCRIPT_TIMEOUT);
        Ok(output.final_text())
    }
}

fn home_of(place: &Place) -> String {
    format!("{}-server", archive::folder_for(&place.folder))
}

/// A script that removes a user's own files, among which may be keys. A preset needs no `rm`.
fn clearing(server: &Outside, place: &Place) -> Option<String> {
    server
        .kit()
        .filter(|kit| !kit.tree.files.is_empty())
        .map(|_| format!("rm -rf {}", quote(&home_of(place))))
}

fn address_of(place: &Place) -> SocketAddr {
    SocketAddr::new(place.address, if place.port == 0 { PORT } else { place.port })
}

fn line(words: &[String]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}

impl Peer for Agentless {
    fn answer(&self, request: AnyRequest, _: Duration, _: Option<&dyn Peer>) -> Result<Value> {
        let unable = || Error::input("that needs an agent on the target");
        match request {
            AnyRequest::Describe(request) => request.answer(|_| Ok(Facts::new())),
            AnyRequest::Evict(request) => request.answer(|_| Ok(false)),
            // Both need a control group.
            AnyRequest::EvictCache(request) => request.answer(|_| Ok(false)),
            AnyRequest::LimitCache(request) => request.answer(|_| Ok(false)),
            AnyRequest::Throttle(request) => request.answer(|_| Ok(())),
            AnyRequest::WhatIsCached(request) => request.answer(|_| Ok(Measurement::default())),
            AnyRequest::StartServer(request) => request.answer(|request| match &request.server {
                Server::Outside(server) => {
                    self.start_server(server, &request.place, &request.provisions)
                }
                Server::Own(_) => Err(unable()),
            }),
            AnyRequest::CheckServer(request) => request.answer(|request| match &request.server {
                Server::Outside(server) => {
                    self.prepare_server(server, &request.place, &request.provisions)?;
                    self.clear_home(server, &request.place)
                }
                Server::Own(_) => Err(unable()),
            }),
            AnyRequest::ServerStats(request) => {
                request.answer(|_| self.check_servers().map(|()| None))
            }
            AnyRequest::PrepareCommand(request) => {
                request.answer(|request| self.prepare_command(request))
            }
            AnyRequest::RunCommand(request) => request.answer(|request| {
                let (session, timeout) = self.commands.lock().take(request.command)?;
                command::run(session, timeout, self.stop)
            }),
            AnyRequest::StartSampling(request) => request.answer(|request| {
                let watch = Watch::start(&self.machine, request.window, self.stop)?;
                // A count takes single readings, and its hook runs on through them.
                if !request.window.is_zero() {
                    self.hooks.lock().all().try_for_each(|hook| hook.end_after(request.window))?;
                }
                Ok(self.watches.lock().add(watch))
            }),
            AnyRequest::FinishSampling(request) => request.answer(|request| {
                self.watches
                    .lock()
                    .take(request.sampler)?
                    .finish(self.own_disk.as_deref(), self.stop)
            }),
            AnyRequest::RunHook(request) => request.answer(|request| self.run_hook(request)),
            AnyRequest::StartHook(request) => request.answer(|request| self.start_hook(request)),
            AnyRequest::InterruptHook(request) => {
                request.answer(|request| self.interrupt_hook(request))
            }
            _ => Err(unable()),
        }
    }

    fn check_alive(&self, _: Duration) -> Result<()> {
        match self.check_servers() {
            // The load goes on to its end, so that the trial keeps its figures.
            Err(error) if error.kind() == ErrorKind::Subject => Ok(()),
            alive => alive,
        }
    }
}
