//! The `vm` target: any Linux kernel under QEMU, booted afresh for every trial.

mod host;
mod prepare;

use std::cell::RefCell;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fileset::FileSet;
use trial::{Error, ErrorKind, Measurement, Result, Warning, codes, environment, metrics};

pub(super) use prepare::{memory, outlines, prepare};

use super::{Identity, MOST_GENERATOR_THREADS, Outline, Target, TargetSettings, Work};
use crate::agent::requests::{Describe, Pin, SetUpGuest};
use crate::agent::{Agent, Call};
use crate::guest::qemu::Guest;
use crate::guest::{Artifacts, Bootable, Monitor, console, disk_image, start_tap_owner};
use crate::spec::guest_layout::{FILES, GUEST_ADDRESS};
use crate::spec::{GuestReady, GuestSetup, Place};
use crate::sys::{self, CpuSplit};
use host::GuestHost;

const BOOT_TIMEOUT: Duration = Duration::from_secs(60);
/// After this many failed boots in a row, the remaining trials fail without the wait.
const BOOT_ATTEMPTS: usize = 2;

pub(super) struct Vm {
    outline: Outline,
    identity: Identity,
    settings: TargetSettings,
    bootable: Result<Bootable>,
    programs: Vec<PathBuf>,
    generator_inside: bool,
    cpus: CpuSplit,
    boot_failures: RefCell<Vec<Error>>,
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
                artifacts,
            )?);
        }
        Ok(())
    }

    fn with_host<'s>(
        &self,
        stop: &'s AtomicBool,
        measurement: &mut Measurement,
        work: &mut Work<'_, 's>,
    ) -> Result<()> {
        let bootable = self.bootable.as_ref().map_err(Error::clone)?;
        if let Some(error) = self.boot_failures.borrow().get(BOOT_ATTEMPTS - 1) {
            return Err(error.clone());
        }
        let generator = (!self.generator_inside).then(|| start_tap_owner(stop)).transpose()?;
        let start = Instant::now();
        let guest = bootable.machine.start(generator.as_ref().and_then(Agent::process_id), stop)?;
        let host = self.set_up(&guest, generator, bootable, measurement);
        let booted = host.is_ok();
        let outcome = host.and_then(|mut host| {
            measurement.set(&metrics::BOOT_TIME, start.elapsed().as_secs_f64());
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
    fn set_up<'s>(
        &self,
        guest: &Guest<'s>,
        generator: Option<Agent<'s>>,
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

        let mut place = Place {
            folder: FILES.into(),
            address: GUEST_ADDRESS.into(),
            port: 0,
            cpus: Vec::new(),
            limits: settings.cgroup.unwrap_or_default(),
        };
        let (generator, generator_cpus) = match generator {
            Some(generator) => (Rc::new(generator), self.cpus.instrument.clone()),
            None => {
                place.address = Ipv4Addr::LOCALHOST.into();
                place.cpus = (1..bootable.machine.cpus as usize).collect();
                (Rc::clone(&server), vec![0])
            }
        };
        let generator_threads = generator_cpus.len().min(MOST_GENERATOR_THREADS);
        generator.call(Pin { cpus: generator_cpus })?;
        let monitor = Arc::new(Mutex::new(Monitor::connect(guest.monitor.try_clone()?)?));
        Ok(GuestHost {
            server,
            generator,
            generator_threads,
            place,
            disk: settings.disk,
            monitor,
            count: None,
            qemu: guest.process_id(),
            cpu_wait: None,
        })
    }

    fn describe(
        &self,
        agent: &Agent,
        bootable: &Bootable,
        ready: GuestReady,
        measurement: &mut Measurement,
    ) -> Result<()> {
        let fingerprint = &self.identity.fingerprint;
        let cache =
            ["cgroup memory", "cache"].iter().find_map(|&key| fingerprint.get(key).cloned());
        let facts = &mut measurement.environment;
        *facts = bootable.configuration.clone();
        facts.extend(agent.call(Describe { folder: FILES.into() })?);
        facts
            .extend(fingerprint.iter().map(|(key, value)| (format!("guest.{key}"), value.clone())));
        facts.extend([
            ("guest.kernel".into(), format!("{} {}", bootable.release, bootable.kernel_digest)),
            (environment::MACHINE.into(), sys::machine()),
            (
                environment::EMULATED.into(),
                if bootable.machine.emulated { "yes" } else { "no" }.into(),
            ),
            (
                environment::CACHE.into(),
                cache.unwrap_or(format!("what {} of memory leaves", bootable.machine.memory)),
            ),
            (environment::DISK.into(), self.settings.disk.to_string()),
        ]);
        // Some of coldserve's own boot arguments are for options that a kernel may lack.
        let append = self.settings.append.as_deref().unwrap_or_default();
        let mut unknown = ready.unknown_arguments;
        unknown.retain(|word| append.contains(word.split('=').next().unwrap_or(word)));
        if !unknown.is_empty() {
            let message = format!(
                "the kernel passed on boot arguments that it does not know: {}",
                unknown.join(" ")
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
