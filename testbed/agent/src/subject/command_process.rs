//! A user's command under a trial's limits, in a shell that waits at both ends for the counters.

use std::io::Write;
use std::path::Path;
use std::process::{ChildStdin, Command};
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use trial::Result;

use super::confined::Confined;
use crate::process::{Scratch, tool};
use crate::protocol::lines;
use crate::spec::counters::{Counter, Readings};
use crate::spec::{Place, Ran, SHELL, ShellCommand, guest_layout};
use crate::sys::{CounterSources, Group};
use crate::wait::check_stop;

/// The command's output goes to standard error, which leaves standard output for its status.
const WRAPPER: &str = r#"echo 0; read -r cue; "$0" -c "$1" </dev/null >&2; echo $?; read -r cue"#;

pub(crate) struct CommandProcess {
    pub confined: Confined,
    _scratch: Scratch,
    cue: ChildStdin,
    status: Receiver<i32>,
    sources: CounterSources,
    timeout: Duration,
}

impl CommandProcess {
    pub(crate) fn spawn(asked: &ShellCommand, place: &Place, group: Group) -> Result<Self> {
        for (name, package) in &asked.programs {
            tool::locate(name).ok_or_else(|| tool::missing(name, package))?;
        }
        // The scratch folder is beside the file set, so on the same disk; but a guest's is read-only.
        let parent =
            place.folder.parent().filter(|_| place.folder != Path::new(guest_layout::FILES));
        let scratch = Scratch::new("scratch-", parent.unwrap_or(Path::new(guest_layout::SCRATCH)))?;
        let mut command = Command::new(SHELL);
        command.args(["-c", WRAPPER, SHELL, &asked.run]).current_dir(scratch.path());
        command.env("COLDSERVE_FILES", &place.folder).env("LC_ALL", "C");
        let (confined, cue, output) = Confined::spawn(command, |_| {}, place, group)?;
        let (status, sources) = (lines::receive(output, || {})?, confined.counter_sources());
        // If the shell does not start, running the command tells why.
        let _ = status.recv_timeout(Duration::from_secs(30));
        Ok(Self { confined, _scratch: scratch, cue, status, sources, timeout: asked.timeout })
    }

    pub(crate) fn run(&mut self, stop: &AtomicBool) -> Result<Ran> {
        let mut readings = vec![self.sources.read()];
        readings[0].insert(Counter::Seconds, 0.0);
        let (start, _) = (Instant::now(), self.cue.write_all(b"\n"));
        let (ended, wall) = loop {
            let due = self.timeout.min(Duration::from_secs(readings.len() as u64));
            let (ended, wall) =
                (self.status.recv_timeout(due.saturating_sub(start.elapsed())), start.elapsed());
            readings.push(
                self.sources
                    .read()
                    .into_iter()
                    .chain([(Counter::Seconds, wall.as_secs_f64())])
                    .collect(),
            );
            check_stop(stop)?;
            if ended != Err(RecvTimeoutError::Timeout) || wall >= self.timeout {
                break (ended, wall);
            }
        };
        self.confined.process.signal_group(Signal::SIGKILL);
        self.confined.check_spared_by_oomd()?;
        let failure = match ended {
            Ok(0) => None,
            _ if self.confined.ran_out_of_memory() => Some("was killed for lack of memory".into()),
            Ok(status) => Some(format!("exited with status {status}")),
            Err(RecvTimeoutError::Timeout) => {
                Some(format!("did not end in {} s", self.timeout.as_secs_f64()))
            }
            Err(RecvTimeoutError::Disconnected) => Some("killed its own shell".into()),
        };
        Ok(Ran {
            failure,
            output: self.confined.process.final_errors(),
            wall,
            readings: Readings(readings),
        })
    }
}
