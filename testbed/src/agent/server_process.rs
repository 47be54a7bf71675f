//! A server in a process of its own, and both ends of the line by which its agent watches it.

use std::io::{self, BufRead, Write};
use std::net::SocketAddr;
use std::process::{ChildStdin, Command};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use server_variants::{Server, Stats, Variant};
use trial::{Error, Result};

use super::{Place, lines, own_program};
use crate::experiment::Disk;
use crate::process::Process;
use crate::sys::{self, CounterSources, Group};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct State {
    address: SocketAddr,
    stats: Stats,
}

/// Answers each line on standard input with the server's state, and returns when that closes.
pub fn supervise(server: &Server) -> Result<()> {
    for _ in io::stdin().lock().lines().map_while(io::Result::ok) {
        lines::send(
            &mut io::stdout(),
            &State { address: server.address(), stats: server.stats()? },
        )?;
    }
    Ok(())
}

pub(super) struct ServerProcess {
    // Dropped in this order: a control group can be removed only when it is empty.
    process: Process,
    group: Group,
    questions: ChildStdin,
    answers: Receiver<State>,
    place: Place,
    kills_before: u64,
}

impl ServerProcess {
    pub(super) fn spawn(variant: &Variant, place: &Place, group: Group) -> Result<Self> {
        let mut command = Command::new(own_program()?);
        command.args([
            "serve",
            "--supervised",
            "--listen",
            &SocketAddr::new(place.address, 0).to_string(),
        ]);
        for (setting, value) in
            variant.parameters().into_iter().filter(|(_, value)| value != "auto")
        {
            command.arg(format!("--{}={value}", setting.replace('_', "-")));
        }
        command.arg("--").arg(&place.folder);
        sys::confine(&mut command, group.entrances()?, &place.cpus)?;
        let kills_before = group.kills_for_memory();
        let (process, questions, output) = Process::spawn(command)?;
        sys::kill_first_for_memory(process.id());
        Ok(Self {
            process,
            group,
            questions,
            answers: lines::receive(output, || {})?,
            place: place.clone(),
            kills_before,
        })
    }

    pub(super) fn address(&mut self) -> Result<SocketAddr> {
        // A server that refuses to start has been given what this machine cannot do.
        self.ask().map(|state| state.address).map_err(|error| {
            match self.process.wait(Duration::ZERO).and_then(|status| status.code()) {
                Some(2 | 3) => Error::environment(error),
                _ => error,
            }
        })
    }

    pub(super) fn stats(&mut self) -> Result<Stats> {
        Ok(self.ask()?.stats)
    }

    pub(super) fn throttle(&self, disk: Disk) -> Result<()> {
        self.group.throttle(disk)
    }

    pub(super) fn id(&self) -> u32 {
        self.process.id()
    }

    pub(super) fn counter_sources(&self) -> CounterSources {
        CounterSources::new(self.process.id(), &self.group, &self.place.folder)
    }

    fn ask(&mut self) -> Result<State> {
        // If this fails the server is gone, and its closed output says so below.
        let _ = self.questions.write_all(b"\n");
        self.answers.recv_timeout(PATIENCE).map_err(|error| {
            if error == RecvTimeoutError::Timeout {
                return Error::subject(format!(
                    "the server did not answer for {} s",
                    PATIENCE.as_secs()
                ));
            }
            let how = self.process.how_it_ended();
            let limit = self
                .place
                .limits
                .memory
                .map_or(String::new(), |limit| format!(" under the limit of {limit}"));
            Error::subject(match self.group.kills_for_memory() > self.kills_before {
                true => format!("the server was killed for lack of memory{limit}"),
                false => format!("the server {how}"),
            })
        })
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        // A thread that waits for a throttled read cannot die until the read is done.
        let _ = self.throttle(Disk::default());
        self.process.kill();
    }
}
