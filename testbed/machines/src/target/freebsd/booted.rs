//! One boot of a FreeBSD guest, and the scripts that run in it.

use std::time::Duration;

use agent::Stop;
use agent::wait::check_stop;
use trial::{Error, ErrorKind, Result};

use crate::guest::freebsd::Vm;
use crate::guest::{Guest, console};
use crate::ssh::{Link, Survey, await_boot, quote};

const FUNCTIONS: &str = include_str!("functions.sh");
const TIMEOUT: Duration = Duration::from_secs(120);
/// A function's own complaint about what it was asked begins so.
const REFUSAL: &str = "coldserve refuses: ";

pub(super) struct Booted {
    pub(super) guest: Guest,
    pub(super) survey: Survey,
    pub(super) shell: Shell,
}

#[derive(Clone)]
pub(super) struct Shell {
    pub(super) link: Link,
    stop: Stop,
}

impl Booted {
    pub(super) fn new(vm: &Vm, has_tap: bool, host_cpus: &[usize], stop: Stop) -> Result<Self> {
        Self::of(vm, vm.start(has_tap, host_cpus, stop)?, stop)
    }

    /// Waits for a guest that has been started.
    pub(super) fn of(vm: &Vm, (guest, port): (Guest, u16), stop: Stop) -> Result<Self> {
        let link = Link::with_key(port, &vm.system.private_key(), guest.network());
        let survey = vm
            .await_sshd(&guest, stop)
            .and_then(|()| await_boot(&link, "", vm.boot_timeout, || check_stop(stop), stop));
        match survey {
            Ok(survey) => Ok(Self { guest, survey, shell: Shell { link, stop } }),
            Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
            Err(error) => Err(console::explain(&error, &guest.kill(false))),
        }
    }
}

impl Shell {
    /// Puts a failure of ssh down to the system, if that has hung or panicked, or killed a process.
    pub(super) fn blame(&self, guest: &Guest, error: Error) -> Error {
        error.if_of(ErrorKind::Environment, |error| {
            let has_killed = console::freebsd_kill(&guest.console_so_far()).is_some();
            if has_killed || self.call(&[]).is_err() { Error::subject(error) } else { error }
        })
    }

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
