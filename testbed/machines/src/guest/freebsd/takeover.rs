//! The one boot that makes an image ours, as root on its console.
//!
//! FreeBSD's boot block waits three seconds for a key, and then takes flags. `-hs` gives a
//! single-user shell on the serial port, on every kind of published image and without a password.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ChildStdin;
use std::time::Duration;

use agent::Stop;
use agent::process::{Process, Tail, tool};
use agent::spec::Digest;
use agent::sys;
use agent::wait::{check_stop, poll_until};
use trial::{Error, ErrorKind, Result};

use super::Settings;
use crate::artifacts::Artifacts;
use crate::guest::{Image, console, qemu};

const RC: &str = include_str!("rc.sh");
const DISK: &str = "system.qcow2";
const KEY: &str = "key";
/// The folder has this file if the image lets root in by ssh as it is.
const HAS_LOGIN: &str = "has-login";
const CONSOLE_BYTES_KEPT: usize = 4 << 20;
const KEY_INTERVAL: Duration = Duration::from_millis(200);
/// The BIOS takes about a second, even emulated.
const KEY_PRESSES: usize = 100;
const FINDS_LOGIN: &str = "[ -s /root/.ssh/authorized_keys ] || \
    grep -qs '^PermitEmptyPasswords yes' /etc/ssh/sshd_config";

/// An overlay on an image, and the ssh key that it lets in.
#[derive(Clone, Debug)]
pub(crate) struct System {
    pub(super) folder: PathBuf,
}

impl System {
    /// An image is taken over once for each set of settings.
    pub(crate) fn of(
        image: &Image,
        settings: &Settings,
        emulated: bool,
        timeout: Duration,
        artifacts: &Artifacts,
    ) -> Result<Self> {
        let loader_lines = settings.loader_lines();
        let key = Digest::of(&(image.key()?, RC, &loader_lines));
        let folder = artifacts.folder("freebsd", &key, |folder| {
            image.overlay(&folder.join(DISK), artifacts.stop)?;
            let public_key = make_key(&folder.join(KEY), artifacts.stop)?;
            let mut console = Console::open(&folder.join(DISK), emulated, timeout, artifacts.stop)?;
            let has_login = console.take_over(&public_key, &loader_lines).map_err(|error| {
                error.if_of(ErrorKind::Subject, |error| {
                    let cause = console::explain(&error, &console.final_text());
                    Error::environment(format!("cannot take over {}: {cause}", image.name()))
                })
            })?;
            if has_login {
                fs_err::write(folder.join(HAS_LOGIN), "")?;
            }
            Ok(())
        })?;
        Ok(Self { folder })
    }

    pub(super) fn disk(&self) -> PathBuf {
        self.folder.join(DISK)
    }

    pub(crate) fn private_key(&self) -> PathBuf {
        self.folder.join(KEY)
    }

    /// Whether someone has prepared the image for ssh.
    pub(crate) fn has_own_login(&self) -> bool {
        self.folder.join(HAS_LOGIN).exists()
    }
}

/// ECDSA is the one kind that both release 8.4 and today's ssh accept. It returns the public half.
fn make_key(path: &Path, stop: Stop) -> Result<String> {
    let mut command = tool::command("ssh-keygen", "openssh-client")?;
    command.args(["-q", "-t", "ecdsa", "-N", "", "-C", "", "-f"]).arg(path);
    tool::run(command, stop)?;
    Ok(fs_err::read_to_string(path.with_extension("pub"))?.trim().to_owned())
}

struct Console {
    qemu: Process,
    keyboard: ChildStdin,
    screen: Tail,
    /// How much of the screen was there when keys were last pressed.
    seen: usize,
    /// How many commands have been typed.
    commands: usize,
    timeout: Duration,
    stop: Stop,
}

impl Console {
    fn open(disk: &Path, emulated: bool, timeout: Duration, stop: Stop) -> Result<Self> {
        let mut command = qemu::machine(emulated, qemu::ROOMY_MEMORY, 1)?;
        // Without graphics, the BIOS takes the serial port for its screen and keyboard.
        command.args(["-machine", "graphics=off", "-serial", "stdio"]);
        qemu::add_written(&mut command, qemu::SYSTEM_DRIVE, disk, "qcow2");
        sys::confine(&mut command, Vec::new(), &[]);
        let (qemu, keyboard, screen) = Process::spawn(command)?;
        let screen = Tail::follow(screen, CONSOLE_BYTES_KEPT)?;
        Ok(Self { qemu, keyboard, screen, seen: 0, commands: 0, timeout, stop })
    }

    /// Returns whether the image had a login of its own.
    fn take_over(&mut self, public_key: &str, loader_lines: &[String]) -> Result<bool> {
        self.reach_shell()?;
        self.run("mount -u -w /")?;
        // An installed system may have /usr and /var apart. What else fstab lists can be missing.
        self.succeeds("mount -a")?;
        let has_login = self.succeeds(FINDS_LOGIN)?;
        self.run("rm -rf /coldserve /boot/config /firstboot && mkdir /coldserve")?;
        self.run("ssh-keygen -q -t ecdsa -N '' -f /coldserve/host_key")?;
        self.append("/coldserve/key.pub", [public_key])?;
        self.append("/coldserve/rc", RC.lines().filter(|line| !line.starts_with('#')))?;
        let loader_lines = loader_lines.iter().map(String::as_str);
        self.append("/boot/loader.conf.local", [""].into_iter().chain(loader_lines))?;
        self.run("echo '-hn' >/boot.config")?;
        self.press("reboot\r")?;
        let ended = self.qemu.wait_unless(self.stop, self.timeout)?;
        ended.map(|_| has_login).ok_or_else(|| Error::subject("it did not shut down"))
    }

    fn reach_shell(&mut self) -> Result<()> {
        for presses in 0.. {
            self.press(" ")?;
            self.seen = 0;
            if self.await_any(&["boot:"], KEY_INTERVAL)?.is_some() {
                break;
            } else if presses == KEY_PRESSES {
                return Err(Error::subject(
                    "no boot prompt came; it must boot by BIOS, and /boot.config must not have -n",
                ));
            }
        }
        self.press("-hs\r")?;
        match self.await_any(&["RETURN for", "Enter root password"], self.timeout)? {
            Some(0) => self.press("\r"),
            Some(_) => Err(Error::subject(
                "single-user mode asks for a password; mark the console `secure` in /etc/ttys",
            )),
            None => Err(Error::subject("no single-user shell came; raise `boot_timeout`")),
        }?;
        // Root's profile asks the terminal for its size, and swallows what is typed meanwhile.
        self.await_any(&["# "], self.timeout)?;
        self.run("export PATH=/sbin:/bin:/usr/sbin:/usr/bin")
    }

    /// The lines have no single quote.
    fn append<'a>(&mut self, path: &str, lines: impl IntoIterator<Item = &'a str>) -> Result<()> {
        lines.into_iter().try_for_each(|line| self.run(&format!("echo '{line}' >>{path}")))
    }

    fn run(&mut self, command: &str) -> Result<()> {
        let failed = || Error::subject(format!("`{command}` failed"));
        self.succeeds(command)?.then_some(()).ok_or_else(failed)
    }

    fn succeeds(&mut self, command: &str) -> Result<bool> {
        self.commands += 1;
        // The echo of what is typed has `$?`, so only the answer has the mark.
        self.press(&format!("{command}; echo \"<{}:$(($? > 0))>\"\r", self.commands))?;
        let marks = [0, 1].map(|status| format!("<{}:{status}>", self.commands));
        let status = self.await_any(&[&marks[0], &marks[1]], self.timeout)?;
        status
            .map(|status| status == 0)
            .ok_or_else(|| Error::subject(format!("`{command}` did not end")))
    }

    fn press(&mut self, keys: &str) -> Result<()> {
        self.seen = self.screen.text().len();
        self.keyboard.write_all(keys.as_bytes()).map_err(|_| Error::subject("it shut down"))
    }

    /// Gives the index of a sign that came since the last key, or `None` if none came in time.
    fn await_any(&mut self, signs: &[&str], longest: Duration) -> Result<Option<usize>> {
        let seen = poll_until(longest, || {
            let screen = self.screen.text();
            let screen = screen.get(self.seen..).unwrap_or(&screen);
            let sign = signs.iter().position(|sign| screen.contains(sign)).map(Ok);
            let end = || self.qemu.wait(Duration::ZERO).map(|_| Error::subject("it shut down"));
            sign.or(check_stop(self.stop).err().or_else(end).map(Err))
        });
        seen.transpose()
    }

    fn final_text(&mut self) -> String {
        self.qemu.kill();
        format!("{}\n{}", self.screen.final_text(), self.qemu.final_errors())
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.qemu.kill();
    }
}
