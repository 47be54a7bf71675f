//! One boot of a FreeBSD guest, and the scripts that run in it.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use trial::{Error, ErrorKind, Result};

use super::super::link::{Link, quote};
use super::super::survey::Survey;
use super::super::switch::await_boot;
use crate::guest::console;
use crate::guest::freebsd::{Guest, Machine};
use crate::wait::check_stop;

const FUNCTIONS: &str = include_str!("functions.sh");
const TIMEOUT: Duration = Duration::from_secs(120);
/// A function's own complaint about what it was asked begins so.
const REFUSAL: &str = "coldserve refuses: ";

pub(super) struct Booted<'s> {
    pub(super) guest: Guest,
    pub(super) survey: Survey,
    pub(super) shell: Shell<'s>,
}

#[derive(Clone)]
pub(super) struct Shell<'s> {
    pub(super) link: Link,
    stop: &'s AtomicBool,
}

impl<'s> Booted<'s> {
    /// `network` is a process in the namespace that holds the tap device.
    pub(super) fn new(
        machine: &Machine,
        network: Option<u32>,
        stop: &'s AtomicBool,
    ) -> Result<Self> {
        let mut guest = machine.start(network)?;
        let link = Link::with_key(guest.ssh_port, &machine.system.private_key(), network);
        let survey = guest
            .await_sshd(machine.boot_timeout, stop)
            .and_then(|()| await_boot(&link, "", machine.boot_timeout, || check_stop(stop), stop));
        match survey {
            Ok(survey) => Ok(Self { guest, survey, shell: Shell { link, stop } }),
            Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
            Err(error) => Err(console::explain(&error, &guest.end())),
        }
    }

    /// Whether the system is to blame for an error: it has hung or panicked, or killed a process.
    pub(super) fn has_broken_down(&self) -> bool {
        console::freebsd_kill(&self.guest.qemu.errors_so_far()).is_some()
            || self.shell.call(&[]).is_err()
    }
}

impl Shell<'_> {
    /// Calls functions of `functions.sh` in turn, each with its arguments, and returns their output.
    pub(super) fn call(&self, calls: &[Vec<String>]) -> Result<String> {
        self.call_within(TIMEOUT, calls)
    }

    pub(super) fn call_within(&self, longest: Duration, calls: &[Vec<String>]) -> Result<String> {
        let code = FUNCTIONS.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        let line =
            |call: &Vec<String>| call.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
        let script: Vec<_> = code.map(String::from).chain(calls.iter().map(line)).collect();
        let command = format!("exec sh -ec {}", quote(&script.join("\n")));
        let output = self.link.feed_within(longest, &command, self.stop, |_| Ok(()))?;
        match output.lines().find_map(|line| line.strip_prefix(REFUSAL)) {
            Some(refusal) => Err(Error::input(format!("in the FreeBSD guest: {refusal}"))),
            None => Ok(output),
        }
    }
}

/// A call of a function of `functions.sh`.
macro_rules! call {
    ($($word:expr),*) => { vec![$($word.to_string()),*] };
}
pub(super) use call;
