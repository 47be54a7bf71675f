//! One of coldserve's own servers as a child, and both ends of the line by which it is watched.

use std::io::{self, BufRead, Write};
use std::net::SocketAddr;
use std::process::{ChildStdin, ChildStdout, Command};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use server_variants::{Server, Stats, Variant};
use trial::Result;

use super::home::Home;
use crate::process::own_program;
use crate::protocol::lines;
use crate::spec::Place;
use crate::spec::server::Launch;

#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    pub address: SocketAddr,
    pub stats: Stats,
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

pub(crate) fn command(variant: &Variant, place: &Place, home: &Home) -> Result<Command> {
    let mut command = Command::new(own_program()?);
    command.args([
        "serve",
        "--supervised",
        "--listen",
        &SocketAddr::new(place.address, place.port).to_string(),
    ]);
    for (setting, value) in variant.parameters().into_iter().filter(|(_, value)| value != "auto") {
        command.arg(format!("--{}={value}", setting.replace('_', "-")));
    }
    if !variant.tls.is_off() {
        command.arg("--certificate").arg(home.path(Launch::CERTIFICATE));
        command.arg("--key").arg(home.path(Launch::KEY));
    }
    command.arg("--").arg(&place.folder);
    Ok(command)
}

pub(crate) struct Line {
    questions: ChildStdin,
    answers: Receiver<State>,
}

impl Line {
    pub(crate) fn new(questions: ChildStdin, answers: ChildStdout) -> io::Result<Self> {
        Ok(Self { questions, answers: lines::receive(answers, || {})? })
    }

    pub(crate) fn ask(&mut self, timeout: Duration) -> Result<State, RecvTimeoutError> {
        // If this fails the server is gone, and its closed output says so.
        let _ = self.questions.write_all(b"\n");
        self.answers.recv_timeout(timeout)
    }
}
