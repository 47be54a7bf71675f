//! A user's own command, run on the target around a trial.

use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::sys::signal::Signal;
use trial::{Error, Result};

use crate::process::{Process, Tail, Tether};
use crate::spec::SHELL;
use crate::sys;
use crate::wait::poll_until;

const OUTPUT_BYTES_KEPT: usize = 256 << 10;
/// How long a command before a trial may take, and how long one has to write its results once it is interrupted.
const LONGEST: Duration = Duration::from_secs(300);
const LONGEST_ENDING: Duration = Duration::from_secs(30);
/// The first interruption leaves the shell waiting for the command that it ends, and then going
/// on, which it tells on standard error. A second ends it, after the command that it is in.
const PRELUDE: &str = "exec 9>&2 2>&1; trap 'trap exit INT; echo >&9' INT";
/// The time between the two, in which a script can start to report. A loop gets no further.
const GOING_ON: Duration = Duration::from_millis(250);

pub(crate) struct Hook {
    _tether: Tether,
    process: Process,
    output: Tail,
}

impl Hook {
    pub(crate) fn start(script: &str, server: Option<u32>) -> Result<Self> {
        let mut command = Command::new(SHELL);
        command.arg("-c").arg(format!("{PRELUDE}\n{script}"));
        command.envs(server.map(|id| ("COLDSERVE_SERVER_PID", id.to_string())));
        sys::confine(&mut command, Vec::new(), &[]);
        let (process, _, output) = Process::spawn(command)?;
        Ok(Self {
            _tether: Tether::of_group(&process)?,
            process,
            output: Tail::follow(output, OUTPUT_BYTES_KEPT)?,
        })
    }

    /// Waits for it to succeed, and returns its output.
    pub(crate) fn finish(mut self, stop: &AtomicBool) -> Result<String> {
        match self.process.wait_unless(stop, LONGEST)? {
            Some(status) if status.success() => Ok(self.output.final_text()),
            ended => {
                let how = ended.map_or(format!("no end in {} s", LONGEST.as_secs()), |status| {
                    status.to_string()
                });
                Err(Error::input(format!(
                    "`before_trial` failed ({how}): {:.1000}",
                    self.output.final_text().trim()
                )))
            }
        }
    }

    /// Ends it as Ctrl-C would, which is when perf and DTrace print, and returns its output.
    fn interrupt(mut self) -> String {
        self.process.signal_group(Signal::SIGINT);
        let goes_on = poll_until(LONGEST_ENDING, || match self.process.wait(Duration::ZERO) {
            Some(_) => Some(false),
            None => (!self.process.errors_so_far().is_empty()).then_some(true),
        });
        if goes_on == Some(true) {
            self.process.wait(GOING_ON);
            self.process.signal(Signal::SIGINT);
            self.process.wait(LONGEST_ENDING);
        }
        // Background jobs ignore an interruption.
        self.process.signal_group(Signal::SIGTERM);
        self.output.final_text()
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        self.process.signal_group(Signal::SIGKILL);
    }
}

/// A hook that runs beside a window. It has a thread, to end on time while the agent is busy.
pub(crate) struct WindowHook {
    time_left: Option<Sender<Duration>>,
    output: Option<JoinHandle<String>>,
}

impl WindowHook {
    pub(crate) fn new(hook: Hook) -> Result<Self> {
        let (time_left, told) = channel();
        let output = thread::Builder::new().name("hook".into()).spawn(move || {
            let mut left = Duration::MAX;
            loop {
                match told.recv_timeout(left) {
                    Ok(time) => left = time,
                    Err(RecvTimeoutError::Timeout) => return hook.interrupt(),
                    Err(RecvTimeoutError::Disconnected) => return String::new(),
                }
            }
        })?;
        Ok(Self { time_left: Some(time_left), output: Some(output) })
    }

    pub(crate) fn end_after(&self, time: Duration) {
        // This fails if it has already ended.
        let _ = self.time_left.as_ref().map(|time_left| time_left.send(time));
    }

    /// Ends it now, unless its time was up before, and returns its output.
    pub(crate) fn finish(mut self) -> String {
        self.end_after(Duration::ZERO);
        self.output.take().and_then(|output| output.join().ok()).unwrap_or_default()
    }
}

impl Drop for WindowHook {
    fn drop(&mut self) {
        self.time_left = None;
        self.output.take().map(JoinHandle::join);
    }
}
