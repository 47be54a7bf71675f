//! A guest from its start to its end, whatever system it runs.

use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent::process::Process;
use agent::requests::MakeTap;
use agent::spec::Disk;
use agent::{Agent, Call, Stop, sys};
use parking_lot::Mutex;
use trial::units::Bandwidth;
use trial::{Error, ErrorKind, Measurement, Result};

use super::monitor::{Monitor, Reads};
use super::qemu::Idling;
use super::{Devices, Window, console, qemu};

/// A second of a busy counting guest is a billion instructions, which a loaded host takes minutes over.
pub(crate) const COUNTING_SLOWDOWN: u32 = 6;

/// QEMU is killed when this is dropped, and when this process ends, however it does.
pub struct Guest {
    qemu: Mutex<Process>,
    monitor: Arc<Mutex<Monitor>>,
    /// The other end of QEMU's standard streams, where a Linux guest has its agent.
    pub(crate) serial: Arc<Agent>,
    /// The agent whose network namespace holds the guest's tap device, if it has one.
    pub(crate) tap_owner: Option<Arc<Agent>>,
    /// When it started or was resumed, and how long it had been booting by then.
    start: Instant,
    booting_before: Duration,
}

/// The namespace, and so the device, lasts as long as the agent.
pub(super) fn start_tap_owner(stop: Stop) -> Result<Agent> {
    sys::require_linux("tap devices")?;
    let started =
        Agent::start_isolated(stop).and_then(|agent| agent.call(MakeTap {}).map(|()| agent));
    let explain = |error: Error| match sys::network::ban_on_user_namespaces() {
        Some(ban) => Error::environment(format!("{error}; {ban}")),
        None => error,
    };
    started.map_err(|error| error.if_of(ErrorKind::Environment, explain))
}

impl Guest {
    /// Runs a command of [`qemu::bare_machine`] on the host's `cpus`, or on any if that is empty.
    /// With `tap`, it gets such a card on a tap device. With `counting`, its clock counts instructions.
    pub(crate) fn start(
        (mut command, monitor): (Command, UnixStream),
        tap: Option<Devices>,
        counting: Option<Idling>,
        cpus: &[usize],
        stop: Stop,
    ) -> Result<Self> {
        let tap_owner = tap.map(|_| start_tap_owner(stop).map(Arc::new)).transpose()?;
        if let Some((devices, owner)) = tap.zip(tap_owner.as_deref().and_then(Agent::process_id)) {
            qemu::add_tap(&mut command, devices, owner)?;
        }
        counting.inspect(|&idling| qemu::count_instructions(&mut command, idling));
        let slowdown = if counting.is_some() { COUNTING_SLOWDOWN } else { 1 };
        sys::confine(&mut command, Vec::new(), cpus);
        let (qemu, input, output) = Process::spawn_lasting(command)?;
        Ok(Self {
            qemu: qemu.into(),
            monitor: Arc::new(Monitor::new(monitor)?.into()),
            serial: Agent::new(output, input, ErrorKind::Subject, stop)?.slowed(slowdown).into(),
            tap_owner,
            start: Instant::now(),
            booting_before: Duration::ZERO,
        })
    }

    /// A process in the network namespace that has the tap device.
    pub(crate) fn network(&self) -> Option<u32> {
        self.tap_owner.as_ref()?.process_id()
    }

    pub(crate) fn boot_time(&self) -> Duration {
        self.booting_before + self.start.elapsed()
    }

    /// Stops its CPUs and its clocks, whether or not it has finished booting.
    pub fn pause(mut self) -> Result<Self> {
        self.monitor.lock().pause()?;
        let busy_until = self.serial.first_heard().unwrap_or_else(Instant::now);
        self.booting_before = busy_until.saturating_duration_since(self.start);
        Ok(self)
    }

    pub(crate) fn resume_on(mut self, cpus: &[usize]) -> Result<Self> {
        sys::move_to(self.qemu.get_mut().id(), cpus)?;
        self.monitor.lock().resume()?;
        self.start = Instant::now();
        Ok(self)
    }

    pub(crate) fn throttle(&self, disk: Disk) -> Result<()> {
        self.monitor.lock().throttle(disk, None)
    }

    /// Limits the bytes that its disks write in a second, and nothing else.
    pub fn throttle_writes(&self, limit: Option<Bandwidth>) -> Result<()> {
        self.monitor.lock().throttle(Disk::default(), limit)
    }

    /// All that a counting guest has executed.
    pub(crate) fn instructions(&self) -> Result<u64> {
        self.monitor.lock().instructions()
    }

    /// The reads that QEMU has made of the file set's disk.
    pub(crate) fn reads_of_files(&self) -> Result<Reads> {
        self.monitor.lock().reads(Some(qemu::FILES_DRIVE))
    }

    pub(crate) fn watch(&self, length: Duration) -> Result<Window> {
        Window::open(self.qemu.lock().id(), Arc::clone(&self.monitor), length)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.qemu.lock().wait(Duration::ZERO).is_some()
    }

    pub(crate) fn console_so_far(&self) -> String {
        self.qemu.lock().errors_so_far()
    }

    /// Returns the end of its console. A guest that is failing gets a moment to say why.
    pub(crate) fn kill(&self, is_failing: bool) -> String {
        let mut qemu = self.qemu.lock();
        qemu.wait(Duration::from_secs(is_failing.into()));
        qemu.kill();
        qemu.final_errors()
    }

    /// Ends a guest that did not come up. Its console may tell the cause better than `error`.
    pub(crate) fn give_up(&self, error: Error, measurement: &mut Measurement) -> Error {
        error.if_of(ErrorKind::Subject, |error| {
            let console = self.kill(true);
            let explained = console::explain(&error, &console);
            measurement.attachments.insert("console".into(), console);
            explained
        })
    }

    /// Ends a guest after a trial, and adds what its kernel said meanwhile.
    pub(crate) fn shut_down(
        &self,
        outcome: Result<()>,
        measurement: &mut Measurement,
    ) -> Result<()> {
        let is_failing = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Subject);
        console::attach_warnings(&self.kill(is_failing), measurement);
        outcome.map_err(|error| self.give_up(error, measurement))
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.qemu.get_mut().kill();
    }
}
