//! The `vm` target: any Linux kernel under QEMU, booted afresh for every trial.

mod prepare;
mod standby;

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use fileset::FileSet;
use trial::{Error, ErrorKind, Facts, Measurement, Result, Warning, codes, environment, metrics};

pub(super) use prepare::{fingerprint, memory, outline, outlines, prepare, put_generator_inside};

use super::guest_host::GuestHost;
use super::{Identity, Outline, Target, TargetSettings, Work};
use crate::agent::requests::{Describe, SetUpGuest};
use crate::agent::{Agent, Call};
use crate::guest::qemu::{Guest, Machine};
use crate::guest::{Artifacts, Bootable, Monitor, console, disk_image, start_tap_owner};
use crate::spec::guest_layout::FILES;
use crate::spec::{GuestReady, GuestSetup};
use crate::sys::{self, CpuSplit};
use standby::Standby;

const BOOT_TIMEOUT: Duration = Duration::from_secs(60);
/// After this many failed boots in a row, the remaining trials fail without the wait.
const BOOT_ATTEMPTS: usize = 2;

pub(super) struct Vm {
    outline: Outline,
    identity: Identity,
    settings: TargetSettings,
    bootable: Result<Bootable>,
    programs: Vec<PathBuf>,
    room_to_write: u64,
    generator_inside: bool,
    is_built: bool,
    cpus: CpuSplit,
    boot_failures: RefCell<Vec<Error>>,
    standby: RefCell<Option<Standby>>,
}

/// A guest on its way up.
struct Boot<'s> {
    guest: Guest<'s>,
    generator: Option<Agent<'s>>,
    /// QEMU greets a client only once, so a connection is kept once it is made.
    monitor: Option<Monitor>,
    /// When it started or was resumed, and how long it had been booting by then.
    start: Instant,
    spent_before: Duration,
}

impl<'s> Boot<'s> {
    fn start(
        machine: &Machine,
        generator: Option<Agent<'s>>,
        stop: &'s AtomicBool,
    ) -> Result<Self> {
        let start = Instant::now();
        let guest = machine.start(generator.as_ref().and_then(Agent::process_id), stop)?;
        Ok(Self { guest, generator, monitor: None, start, spent_before: Duration::ZERO })
    }
}

impl Target for Vm {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn install(&mut self, files: &FileSet, artifacts: &Artifacts) -> Result<()> {
        if let Ok(bootable) = &mut self.bootable {
            bootable.machine.disk = Some(disk_image::build(
                files,
                self.settings.filesystem.unwrap_or_default(),
                self.room_to_write,
                artifacts,
            )?);
            bootable.machine.is_disk_writable = self.room_to_write > 0;
        }
        Ok(())
    }

    fn overlaps_boots(&self) -> bool {
        let is_pinned = |bootable: &Bootable| !bootable.machine.host_cpus.is_empty();
        self.bootable.as_ref().is_ok_and(is_pinned)
            && !self.cpus.is_shared()
            && self.boot_failures.borrow().is_empty()
    }

    /// A guest that cannot be put or kept on standby is booted again in its trial, which tells why.
    fn boot_during(&self, untimed: &mut dyn FnMut()) {
        match (&self.bootable, &mut *self.standby.borrow_mut()) {
            (Ok(Bootable { machine, .. }), standby @ None) => {
                *standby = Standby::boot_during(untimed, machine, &self.cpus).ok();
            }
            _ => untimed(),
        }
    }

    fn with_host<'s>(
        &self,
        stop: &'s AtomicBool,
        measurement: &mut Measurement,
        work: &mut Work<'_, 's>,
    ) -> Result<()> {
        // Only a commit that does not build says anything about a kernel.
        if let (Err(flaw), false) = (&self.bootable, self.is_built) {
            measurement.warn(Warning::invalidating(
                codes::NOT_A_KERNEL,
                flaw,
                "name a kernel's image",
            ));
            return Ok(());
        }
        let bootable = self.bootable.as_ref().map_err(Error::clone)?;
        if let Some(error) = self.boot_failures.borrow().get(BOOT_ATTEMPTS - 1) {
            return Err(error.clone());
        }
        let Boot { guest, generator, monitor, start, spent_before } = self.boot(bootable, stop)?;
        let host = self.set_up(&guest, generator, monitor, bootable, measurement);
        let booted = host.is_ok();
        let outcome = host.and_then(|mut host| {
            measurement.set(&metrics::BOOT_TIME, (spent_before + start.elapsed()).as_secs_f64());
            self.boot_failures.borrow_mut().clear();
            work(&mut host, measurement)
        });

        let failure = outcome.as_ref().err().filter(|error| error.kind() == ErrorKind::Subject);
        let console = guest.end(failure.is_some());
        if booted {
            console::attach_warnings(&console, measurement);
        }
        let Some(failure) = failure.map(|error| console::explain(error, &console)) else {
            return outcome;
        };
        measurement.attachments.insert("console".into(), console);
        if !booted {
            self.boot_failures.borrow_mut().push(failure.clone());
        }
        Err(failure)
    }
}

impl Vm {
    fn boot<'s>(&self, bootable: &Bootable, stop: &'s AtomicBool) -> Result<Boot<'s>> {
        if let Some(Ok(boot)) = self.standby.take().map(|guest| guest.resume(&self.cpus, stop)) {
            return Ok(boot);
        }
        let generator = (!self.generator_inside).then(|| start_tap_owner(stop)).transpose()?;
        Boot::start(&bootable.machine, generator, stop)
    }

    fn set_up<'s>(
        &self,
        guest: &Guest<'s>,
        generator: Option<Agent<'s>>,
        monitor: Option<Monitor>,
        bootable: &Bootable,
        measurement: &mut Measurement,
    ) -> Result<GuestHost<'s>> {
        let (settings, server) = (&self.settings, Rc::clone(&guest.agent));
        let hello = server.await_hello(settings.boot_timeout.map_or(BOOT_TIMEOUT, |span| span.0));
        hello.map_err(|error| {
            Error::new(error.kind(), format!("the guest did not boot: {error}"))
        })?;
        let setup = GuestSetup {
            file_system: settings.filesystem.unwrap_or_default(),
            has_network: generator.is_some(),
            has_scratch: bootable.machine.scratch.is_some(),
            has_writable_files: bootable.machine.is_disk_writable,
            has_cgroup: settings.cgroup.is_some(),
            tunables: settings.set.clone().unwrap_or_default().0,
            has_own_read_ahead: settings.own_read_ahead == Some(true),
            cache: settings.cache,
            programs: self.programs.clone(),
        };
        let ready = server.call(SetUpGuest { setup });
        let in_the_guest =
            |error| Error::input(format!("in the guest of {}: {error}", bootable.release));
        let ready = ready.map_err(|error| error.if_of(ErrorKind::Input, in_the_guest))?;
        self.describe(&server, bootable, ready, measurement)?;

        let generator = generator.map(|generator| (Rc::new(generator) as _, &self.cpus));
        let monitor = monitor.map_or_else(|| Monitor::connect(guest.monitor.try_clone()?), Ok)?;
        GuestHost::new(server, generator, settings, monitor, guest.process_id())
    }

    fn describe(
        &self,
        agent: &Agent,
        bootable: &Bootable,
        ready: GuestReady,
        measurement: &mut Measurement,
    ) -> Result<()> {
        let facts = &mut measurement.environment;
        *facts = bootable.configuration.clone();
        facts.extend(agent.call(Describe { folder: FILES.into() })?);
        facts.extend(guest_facts(&self.identity.fingerprint));
        facts.insert(
            "guest.kernel".into(),
            format!("{} {}", bootable.release, bootable.kernel_digest),
        );
        // Some of coldserve's own boot arguments are for options that a kernel may lack.
        let plain = |text: &str| text.replace('-', "_");
        let append = plain(self.settings.append.as_deref().unwrap_or_default());
        let mut unknown = ready.unknown_arguments;
        unknown.retain(|word| append.contains(&plain(word.split('=').next().unwrap_or(word))));
        if !unknown.is_empty() {
            let message = format!(
                "the kernel was given boot arguments that it does not know: {}",
                trial::redact::boot_arguments(&unknown.join(" "))
            );
            measurement.warn(Warning::new(
                codes::UNKNOWN_BOOT_ARGUMENT,
                message,
                "check their spelling in `append`",
            ));
        }
        self.cpus.warn_if_shared(measurement);
        Ok(())
    }
}

/// What a guest's fingerprint adds to a trial's environment.
pub(super) fn guest_facts(fingerprint: &Facts) -> Facts {
    let given = |key| fingerprint.get(key).cloned();
    let memory = given("memory").unwrap_or_default();
    let cache = given("cgroup memory").or(given("cache"));
    let known = [
        (environment::MACHINE, sys::machine()),
        (environment::EMULATED, given("emulated").unwrap_or("no".into())),
        (environment::CACHE, cache.unwrap_or(format!("what {memory} of memory leaves"))),
        (environment::DISK, given("disk").unwrap_or_default()),
    ];
    let own = fingerprint.iter().map(|(key, value)| (format!("guest.{key}"), value.clone()));
    own.chain(known.map(|(key, value)| (key.into(), value))).collect()
}
