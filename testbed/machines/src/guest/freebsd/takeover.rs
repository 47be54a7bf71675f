//! The one boot that makes an image ours, as root on its console.
//!
//! FreeBSD's boot block waits three seconds for a key, and then takes flags. `-hs` gives a
//! single-user shell on the serial port, on every kind of published image and without a password.

use std::path::{Path, PathBuf};
use std::time::Duration;

use agent::Stop;
use agent::process::tool;
use agent::spec::Digest;
use trial::{Error, ErrorKind, Result};

use super::Settings;
use super::terminal::Terminal;
use crate::artifacts::Artifacts;
use crate::guest::{Devices, Image, console};

const RC: &str = include_str!("rc.sh");
const OVERLAY: &str = "system.qcow2";
const KEY: &str = "key";
/// The folder has this file if the image boots on virtio and lets root in by ssh as it is.
const HAS_LOGIN: &str = "has-login";
/// This file has the name of the system's disk driver.
const DRIVER: &str = "driver";
/// A system's disks are named after their driver, and numbered. IDE's is `ad` before release 9.
const DISK_DRIVERS: [(&str, Devices); 3] =
    [("vtbd", Devices::Virtio), ("ada", Devices::Ide), ("ad", Devices::Ide)];
const ROOT_PROMPT: &str = "mountroot> ";
/// An answer at that prompt can arrive garbled.
const MOST_ANSWERS: usize = 3;
const KEY_INTERVAL: Duration = Duration::from_millis(200);
/// The BIOS takes about a second, even emulated.
const KEY_PRESSES: usize = 100;
const FINDS_LOGIN: &str = "[ -s /root/.ssh/authorized_keys ] || \
    grep -qs '^PermitEmptyPasswords yes' /etc/ssh/sshd_config";
/// OpenSSH before 5.7, as in release 8.0, knows no ECDSA. It signs RSA with SHA-1, which some hosts forbid.
const KEY_TYPES: [&str; 2] = ["ecdsa", "rsa"];

/// An overlay on an image, and the ssh key that it lets in.
#[derive(Clone, Debug)]
pub(crate) struct System {
    pub(super) folder: PathBuf,
    pub(crate) devices: Devices,
    pub(super) disk_driver: &'static str,
}

/// How a system's root came to be mounted.
struct Root {
    disk_driver: &'static str,
    /// Set if fstab has the disk by the name that it had on another machine.
    renamed: Option<Renamed>,
}

#[derive(Debug, PartialEq)]
struct Renamed {
    old_disk: String,
    /// What follows the disk in the name of the root's device, such as `s1a`.
    partition: String,
}

impl System {
    /// An image is taken over once for each set of settings. Unless `wanted` says otherwise, it gets
    /// virtio if it has the drivers.
    pub(crate) fn of(
        image: &Image,
        settings: &Settings,
        wanted: Option<Devices>,
        emulated: bool,
        timeout: Duration,
        artifacts: &Artifacts,
    ) -> Result<Self> {
        let (loader_lines, stop) = (settings.loader_lines(), artifacts.stop);
        let key = Digest::of(&(image.key()?, RC, &loader_lines, wanted));
        let folder = artifacts.folder("freebsd", &key, |folder| {
            let choices = wanted.map_or(vec![Devices::Virtio, Devices::Ide], |only| vec![only]);
            image.overlay(&folder.join(OVERLAY), stop)?;
            for &devices in &choices {
                let mut terminal =
                    Terminal::open(&folder.join(OVERLAY), devices, emulated, timeout, stop)?;
                let taken =
                    take_over(&mut terminal, folder, &loader_lines, stop).map_err(|error| {
                        error.if_of(ErrorKind::Subject, |error| {
                            let cause = console::explain(&error, &terminal.final_text());
                            Error::environment(format!(
                                "cannot take over {}: {cause}",
                                image.name()
                            ))
                        })
                    });
                if taken? {
                    return Ok(());
                }
            }
            let remedy = wanted.map_or("give it a GENERIC kernel", |_| "leave out `devices`");
            let tried = Vec::from_iter(choices.iter().map(ToString::to_string)).join(", nor for ");
            Err(Error::input(format!("{} has no drivers for {tried}; {remedy}", image.name())))
        })?;
        let name = fs_err::read_to_string(folder.join(DRIVER))?;
        let known = DISK_DRIVERS.into_iter().find(|(driver, _)| *driver == name);
        let damaged = || Error::environment(format!("{} is damaged; remove it", folder.display()));
        let (disk_driver, devices) = known.ok_or_else(damaged)?;
        Ok(Self { folder, devices, disk_driver })
    }

    pub(super) fn overlay(&self) -> PathBuf {
        self.folder.join(OVERLAY)
    }

    /// What the guest calls a disk. Its own is number 0.
    pub(crate) fn disk_name(&self, number: usize) -> String {
        format!("{}{number}", self.disk_driver)
    }

    pub(crate) fn private_key(&self) -> PathBuf {
        self.folder.join(KEY)
    }

    /// Whether someone has prepared the image for ssh.
    pub(crate) fn has_own_login(&self) -> bool {
        self.folder.join(HAS_LOGIN).exists()
    }
}

/// Returns false, with nothing changed, if the system does not see its disk.
fn take_over(
    terminal: &mut Terminal,
    folder: &Path,
    loader_lines: &[String],
    stop: Stop,
) -> Result<bool> {
    let Some(Root { disk_driver, renamed }) = reach_shell(terminal)? else { return Ok(false) };
    fs_err::write(folder.join(DRIVER), disk_driver)?;
    match &renamed {
        None => terminal.run("mount -u -w /")?,
        Some(Renamed { old_disk, partition }) => {
            terminal.run(&format!("mount -u -w /dev/{disk_driver}0{partition} /"))?;
            // sed may be on a partition that only the new fstab can mount.
            let (old, new) = (format!("/dev/{old_disk}"), format!("/dev/{disk_driver}0"));
            terminal.run(&format!(
                "while read -r d r; do case $d in {old}[!0-9]*) d={new}${{d#{old}}};; esac; \
                 echo \"$d $r\"; done </etc/fstab >/etc/fstab.new && mv /etc/fstab.new /etc/fstab"
            ))?;
        }
    }
    // An installed system may have /usr and /var apart. What else fstab lists can be missing.
    terminal.succeeds("mount -a")?;
    if disk_driver == DISK_DRIVERS[0].0 && renamed.is_none() && terminal.succeeds(FINDS_LOGIN)? {
        fs_err::write(folder.join(HAS_LOGIN), "")?;
    }
    terminal.run("rm -rf /coldserve /boot/config /firstboot && mkdir /coldserve")?;
    let make_host_key = |kind| format!("ssh-keygen -q -t {kind} -N '' -f /coldserve/host_key");
    let [usual, old] = KEY_TYPES;
    let key_type = match terminal.succeeds(&make_host_key(usual))? {
        true => usual,
        false => terminal.run(&make_host_key(old)).map(|()| old)?,
    };
    terminal.append("/coldserve/key.pub", [&*make_key(&folder.join(KEY), key_type, stop)?])?;
    terminal.append("/coldserve/rc", RC.lines().filter(|line| !line.starts_with('#')))?;
    let loader_lines = loader_lines.iter().map(String::as_str);
    terminal.append("/boot/loader.conf.local", [""].into_iter().chain(loader_lines))?;
    terminal.run("echo '-hn' >/boot.config")?;
    terminal.reboot().map(|()| true)
}

/// Gives `None` if the system does not see its disk.
fn reach_shell(terminal: &mut Terminal) -> Result<Option<Root>> {
    for presses in 0.. {
        terminal.press(" ")?;
        if terminal.await_any(&["boot:"], KEY_INTERVAL)?.is_some()
            || terminal.screen().contains("boot:")
        {
            break;
        } else if presses == KEY_PRESSES {
            return Err(Error::subject(
                "no boot prompt came; it must boot by BIOS, and /boot.config must not have -n",
            ));
        }
    }
    terminal.press("-hs\r")?;
    let (mut renamed, mut answers) = (None, 0);
    loop {
        let prompts = ["RETURN for", ROOT_PROMPT, "Enter root password"];
        let failure = match terminal.await_any(&prompts, terminal.timeout)? {
            Some(0) => break,
            Some(1) => {
                let root = missing_root(&terminal.screen()).filter(|_| answers < MOST_ANSWERS);
                match (listed_disk(terminal)?, root) {
                    (None, _) => return Ok(None),
                    (Some(driver), Some(root)) => {
                        terminal.answer_kernel(&format!("ufs:/dev/{driver}0{}", root.partition))?;
                        (renamed, answers) = (Some(root), answers + 1);
                        continue;
                    }
                    _ => "it cannot mount its root; check the device of / in /etc/fstab",
                }
            }
            Some(_) => {
                "single-user mode asks for a password; mark the console `secure` in /etc/ttys"
            }
            None => "no single-user shell came; raise `boot_timeout`",
        };
        return Err(Error::subject(failure));
    }
    terminal.press("\r")?;
    // Root's profile asks the terminal for its size, and swallows what is typed meanwhile.
    terminal.await_any(&["# "], terminal.timeout)?;
    terminal.run("export PATH=/sbin:/bin:/usr/sbin:/usr/bin")?;
    for (disk_driver, _) in DISK_DRIVERS {
        if terminal.succeeds(&format!("[ -c /dev/{disk_driver}0 ]"))? {
            return Ok(Some(Root { disk_driver, renamed }));
        }
    }
    Ok(None)
}

/// Has a kernel that asks for its root list its disks, and gives the driver of the first.
fn listed_disk(terminal: &mut Terminal) -> Result<Option<&'static str>> {
    terminal.answer_kernel("?")?;
    terminal.await_any(&[ROOT_PROMPT], terminal.timeout)?;
    let screen = terminal.screen();
    let list = screen.rsplit(ROOT_PROMPT).nth(1).unwrap_or_default();
    let is_listed =
        |driver: &&str| list.split_whitespace().any(|name| name == format!("{driver}0"));
    Ok(DISK_DRIVERS.into_iter().map(|(driver, _)| driver).find(is_listed))
}

/// Reads the root's device from a kernel's `Trying to mount root from ufs:/dev/da0s1a`.
fn missing_root(screen: &str) -> Option<Renamed> {
    let device = screen.split_once("mount root from ufs:/dev/")?.1.split_whitespace().next()?;
    let from_number = device.trim_start_matches(|c: char| c.is_ascii_lowercase());
    let partition = from_number.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_plain = partition != from_number && partition.chars().all(|c| c.is_ascii_alphanumeric());
    let old_disk = device.strip_suffix(partition).filter(|_| is_plain)?;
    Some(Renamed { old_disk: old_disk.into(), partition: partition.into() })
}

/// Returns the public half.
fn make_key(path: &Path, key_type: &str, stop: Stop) -> Result<String> {
    let mut command = tool::command("ssh-keygen", "openssh-client")?;
    command.args(["-q", "-t", key_type, "-N", "", "-C", "", "-f"]).arg(path);
    tool::run(command, stop)?;
    Ok(fs_err::read_to_string(path.with_extension("pub"))?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_is_split_into_its_disk_and_its_partition_unless_it_is_a_label() {
        let split = |line: &str| {
            let root = missing_root(&format!("Trying to mount root from {line}\r\nmountroot> "))?;
            Some(format!("{} {}", root.old_disk, root.partition))
        };
        assert_eq!(split("ufs:/dev/ad10s1a").as_deref(), Some("ad10 s1a"));
        assert_eq!(split("ufs:/dev/vtbd0p2 [rw]...").as_deref(), Some("vtbd0 p2"));
        assert_eq!(
            ["ufs:/dev/gpt/rootfs", "zfs:zroot", "ufs:/dev/da0;x"].map(split),
            [None, None, None]
        );
    }
}
