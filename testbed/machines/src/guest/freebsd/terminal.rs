//! A guest's serial console, driven as a person at it would.

use std::io::Write;
use std::path::Path;
use std::process::ChildStdin;
use std::time::Duration;

use agent::Stop;
use agent::process::{Process, Tail};
use agent::sys;
use agent::wait::{check_stop, poll_until};
use trial::{Error, Result};

use crate::guest::{Devices, qemu};

const SCREEN_BYTES_KEPT: usize = 4 << 20;
/// A typed line holds 255 bytes, of which a command's own words take the rest.
const LONGEST_TEXT: usize = 160;
const ECHO_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_PRESSES: usize = 10;

/// QEMU is killed when this is dropped.
pub(super) struct Terminal {
    qemu: Process,
    keyboard: ChildStdin,
    screen: Tail,
    /// How much of the screen was there when keys were last pressed.
    seen: usize,
    /// How many commands have been typed.
    commands: usize,
    pub(super) timeout: Duration,
    stop: Stop,
}

impl Terminal {
    /// Boots from `overlay`, which keeps what the guest writes.
    pub(super) fn open(
        overlay: &Path,
        devices: Devices,
        emulated: bool,
        timeout: Duration,
        stop: Stop,
    ) -> Result<Self> {
        let mut command = qemu::machine(emulated, qemu::ROOMY_MEMORY, 1)?;
        // Without graphics, the BIOS takes the serial port for its screen and keyboard.
        command.args(["-machine", "graphics=off", "-serial", "stdio"]);
        qemu::add_written_system(&mut command, devices, overlay);
        sys::confine(&mut command, Vec::new(), &[]);
        let (qemu, keyboard, screen) = Process::spawn(command)?;
        let screen = Tail::follow(screen, SCREEN_BYTES_KEPT)?;
        Ok(Self { qemu, keyboard, screen, seen: 0, commands: 0, timeout, stop })
    }

    /// The lines are ASCII, and have no single quote.
    pub(super) fn append<'a>(
        &mut self,
        path: &str,
        lines: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        for mut line in lines {
            while let Some((start, rest)) = line.split_at_checked(LONGEST_TEXT) {
                self.run(&format!("echo -n '{start}' >>{path}"))?;
                line = rest;
            }
            self.run(&format!("echo '{line}' >>{path}"))?;
        }
        Ok(())
    }

    pub(super) fn run(&mut self, command: &str) -> Result<()> {
        let failed = || Error::subject(format!("`{command}` failed"));
        self.succeeds(command)?.then_some(()).ok_or_else(failed)
    }

    pub(super) fn succeeds(&mut self, command: &str) -> Result<bool> {
        self.commands += 1;
        // The echo of what is typed has `$?`, so only the answer has the mark.
        self.press(&format!("{command}; echo \"<{}:$(($? > 0))>\"\r", self.commands))?;
        let marks = [0, 1].map(|status| format!("<{}:{status}>", self.commands));
        let status = self.await_any(&[&marks[0], &marks[1]], self.timeout)?;
        status
            .map(|status| status == 0)
            .ok_or_else(|| Error::subject(format!("`{command}` did not end")))
    }

    pub(super) fn press(&mut self, keys: &str) -> Result<()> {
        self.seen = self.screen.text().len();
        self.keyboard.write_all(keys.as_bytes()).map_err(|_| Error::subject("it shut down"))
    }

    /// Types a line at a kernel's own prompt. That polls the port, whose interrupt handler takes some
    /// keys away, so each is pressed until it echoes. On a stalled host it may then come twice.
    pub(super) fn answer_kernel(&mut self, line: &str) -> Result<()> {
        for key in line.chars().map(String::from).chain(["\n".into()]) {
            let mut has_echoed = || {
                self.press(&key)?;
                Ok::<_, Error>(self.await_any(&[&key], ECHO_TIMEOUT)?.is_some())
            };
            let echo = (0..MOST_PRESSES).map(|_| has_echoed()).find(|echo| *echo != Ok(false));
            echo.ok_or_else(|| Error::subject("its kernel takes no keys from the serial port"))??;
        }
        Ok(())
    }

    /// Gives the index of a sign that came since the last key, or `None` if none came in time.
    pub(super) fn await_any(&mut self, signs: &[&str], longest: Duration) -> Result<Option<usize>> {
        let seen = poll_until(longest, || {
            let screen = self.screen.text();
            let screen = screen.get(self.seen..).unwrap_or(&screen);
            let sign = signs.iter().position(|sign| screen.contains(sign)).map(Ok);
            let end = || self.qemu.wait(Duration::ZERO).map(|_| Error::subject("it shut down"));
            sign.or(check_stop(self.stop).err().or_else(end).map(Err))
        });
        seen.transpose()
    }

    /// All that it has shown.
    pub(super) fn screen(&self) -> String {
        self.screen.text()
    }

    pub(super) fn reboot(&mut self) -> Result<()> {
        self.press("reboot\r")?;
        let ended = self.qemu.wait_unless(self.stop, self.timeout)?;
        ended.map(drop).ok_or_else(|| Error::subject("it did not shut down"))
    }

    pub(super) fn final_text(&mut self) -> String {
        self.qemu.kill();
        format!("{}\n{}", self.screen.final_text(), self.qemu.final_errors())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.qemu.kill();
    }
}
