//! A command benchmark without an agent. It is timed from here, and has no counters.

use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use trial::{Error, Result};

use super::super::link::quote;
use super::super::machine::Machine;
use super::watch::{READY, await_output};
use super::{LINK_FAILED, Session, TETHER, archive};
use crate::agent::Place;
use crate::command::{CommandBenchmark, Ran};
use crate::process::poll_until;
use crate::{check_stop, tool};

/// The login is done before the clock starts.
pub(super) fn prepare(
    machine: &Machine,
    command: &CommandBenchmark,
    place: &Place,
    stop: &AtomicBool,
) -> Result<Session> {
    for (name, package) in &command.programs {
        if !machine
            .link
            .run(&format!("command -v {} >/dev/null && echo {READY}; true", quote(name)), stop)?
            .contains(READY)
        {
            return Err(tool::missing(name, package));
        }
    }
    let (files, run) = (quote(&archive::folder_for(&place.folder)), quote(&command.run));
    let script = format!(
        "cd {files}/..; echo {READY}; read -r cue; COLDSERVE_FILES={files} sh -c {run} 2>&1 & job=$!; {TETHER}"
    );
    let mut session = Session::open(machine, &script)?;
    await_output(&mut session, stop, |output| output.contains(READY)).map(|()| session)
}

pub(super) fn run(mut session: Session, timeout: Duration, stop: &AtomicBool) -> Result<Ran> {
    let start = Instant::now();
    session.input.write_all(b"\n")?;
    let ended = poll_until(timeout, || {
        check_stop(stop).map(|()| session.process.wait(Duration::ZERO)).transpose()
    });
    let wall = start.elapsed();
    let failure = match ended.transpose()?.map(|status| status.code()) {
        Some(Some(0)) => None,
        Some(Some(LINK_FAILED) | None) => {
            return Err(Error::environment(format!("ssh {}", session.process.how_it_ended())));
        }
        Some(Some(status)) => Some(format!("exited with status {status}")),
        None => Some(format!("did not end in {} s", timeout.as_secs_f64())),
    };
    let output = session.output.final_text();
    let output = output.split_once(READY).map_or(&*output, |(_, own)| own).to_owned();
    Ok(Ran { failure, output, wall, readings: Default::default() })
}
