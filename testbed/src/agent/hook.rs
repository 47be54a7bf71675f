//! A user's own command, run on the target around a trial.

use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use nix::sys::signal::Signal;
use trial::{Error, Result};

use crate::process::{Process, Tail};
use crate::spec::SHELL;
use crate::sys;

const OUTPUT_BYTES_KEPT: usize = 256 << 10;
/// How long a command before a trial may take, and how long one has to write its results once it is interrupted.
const LONGEST: Duration = Duration::from_secs(300);
const LONGEST_ENDING: Duration = Duration::from_secs(30);

pub(super) struct Hook {
    process: Process,
    output: Tail,
}

impl Hook {
    pub(super) fn start(script: &str, server: Option<u32>) -> Result<Self> {
        let mut command = Command::new(SHELL);
        // The trap keeps the shell waiting while its children answer an interruption.
        command.arg("-c").arg(format!("exec 2>&1; trap : INT\n{script}"));
        command.envs(server.map(|id| ("COLDSERVE_SERVER_PID", id.to_string())));
        sys::confine(&mut command, Vec::new(), &[]);
        let (process, _, output) = Process::spawn(command)?;
        Ok(Self { process, output: Tail::follow(output, OUTPUT_BYTES_KEPT)? })
    }

    /// Waits for it to succeed, and returns its output.
    pub(super) fn finish(mut self, stop: &AtomicBool) -> Result<String> {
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
    pub(super) fn interrupt(mut self) -> String {
        self.process.signal_group(Signal::SIGINT);
        self.process.wait(LONGEST_ENDING);
        self.output.final_text()
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        self.process.signal_group(Signal::SIGKILL);
    }
}
