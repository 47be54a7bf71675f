//! A command benchmark without an agent. It is timed from here, and has no counters.

use std::io::Write;
use std::time::{Duration, Instant};

use agent::Stop;
use agent::process::Distribution;
use agent::process::{ERROR_BYTES_KEPT, tool};
use agent::spec::{Place, Ran, ShellCommand};
use agent::wait::{check_stop, poll_until};
use trial::{Error, Result};

use super::super::link::quote;
use super::super::login::Login;
use super::watch::{READY, await_output};
use super::{Session, archive};

const ENDED: &str = "coldserve: the command ended with ";

/// The login is done before the clock starts.
pub(super) fn prepare(
    machine: &Login,
    command: &ShellCommand,
    place: &Place,
    stop: Stop,
) -> Result<Session> {
    for (name, package) in &command.programs {
        if !machine
            .link
            .run(&format!("command -v {} >/dev/null && echo {READY}; true", quote(name)), stop)?
            .contains(READY)
        {
            return Err(tool::missing_on(Distribution::Unknown, name, package));
        }
    }
    let (files, run) = (quote(&archive::folder_for(&place.folder)), quote(&command.run));
    // sshd gives each session a process group of its own, which `kill 0` ends.
    let script = format!(
        "scratch={files}/../scratch-$$; mkdir \"$scratch\" && cd \"$scratch\" || exit; echo {READY}; \
        read -r cue && {{ (COLDSERVE_FILES={files} LC_ALL=C sh -c {run}; echo \"{ENDED}$?;\") </dev/null 2>&1 & }}; \
        read -r cue; trap '' TERM; kill 0; cd ..; rm -rf scratch-$$"
    );
    let mut session = Session::open(machine, &script, ERROR_BYTES_KEPT)?;
    await_output(&mut session, stop, |output| output.contains(READY)).map(|()| session)
}

pub(super) fn run(mut session: Session, timeout: Duration, stop: Stop) -> Result<Ran> {
    let start = Instant::now();
    session.input.write_all(b"\n")?;
    let ended = poll_until(timeout, || {
        let status = session
            .output
            .text()
            .rsplit_once(ENDED)
            .and_then(|(_, rest)| Some(rest.split_once(';')?.0.to_owned()));
        let is_lost = status.is_none() && session.process.wait(Duration::ZERO).is_some();
        let lost =
            is_lost.then(|| Error::environment(format!("ssh {}", session.process.how_it_ended())));
        lost.or(check_stop(stop).err()).map(Err).or(status.map(Ok))
    });
    let wall = start.elapsed();
    let failure = match ended.transpose()? {
        Some(status) => (status != "0").then(|| format!("exited with status {status}")),
        None => Some(format!("did not end in {} s", timeout.as_secs_f64())),
    };
    let text = session.output.text();
    let output = text.split_once(READY).map_or(&*text, |(_, own)| own);
    let output = output.rsplit_once(ENDED).map_or(output, |(own, _)| own).to_owned();
    Ok(Ran { failure, output, wall, readings: Default::default() })
}
