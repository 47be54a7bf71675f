//! A Linux kernel as a guest, booted afresh for every trial.

mod prepare;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use agent::requests::{Describe, ReleaseMemory, RouteToGuest, SetUpGuest, WelcomeServer};
use agent::spec::guest_layout::FILES;
use agent::spec::{Digest, Disk, GuestSetup, Place};
use agent::{Call, Peer, Stop};
use fileset::FileSet;
use parking_lot::Mutex;
use trial::{Error, ErrorKind, Facts, Measurement, Result, Warning, codes};

pub(super) use prepare::{outlines, prepare};

use super::guest_host::Hosting;
use super::{Identity, Outline, Start, Target};
use crate::artifacts::Artifacts;
use crate::guest::{BOOT_TIMEOUT, Bootable, COUNTING_SLOWDOWN, Guest, disk_image, try_qemu};
use crate::machine::{Host, Machine};

/// After this many failed boots in a row, the remaining trials fail without the wait.
const BOOT_ATTEMPTS: usize = 2;

pub(super) struct Linux {
    outline: Outline,
    identity: Identity,
    hosting: Hosting,
    bootable: Result<Bootable>,
    programs: Vec<PathBuf>,
    room_to_write: u64,
    boot_failures: Mutex<Vec<Error>>,
    stop: Stop,
}

impl Target for Linux {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The names of a guest's files are the digests of their contents.
    fn digest(&self) -> Option<String> {
        let (vm, qemu) = (&self.bootable.as_ref().ok()?.vm, try_qemu(self.stop).ok()?);
        Some(Digest::of(&(format!("{vm:?}"), qemu, &self.identity.fingerprint)))
    }

    fn install(&mut self, files: &FileSet, artifacts: &Artifacts) -> Result<()> {
        if let Ok(Bootable { vm, .. }) = &mut self.bootable {
            let file_system = self.hosting.settings.filesystem.unwrap_or_default();
            let image = disk_image::build(files, file_system, self.room_to_write, vm, artifacts)?;
            vm.is_disk_writable = self.room_to_write > 0;
            vm.is_disk_null = self.hosting.settings.has_null_disk();
            vm.disk = Some(if vm.is_disk_null {
                disk_image::metadata_of(&image, artifacts)?
            } else {
                image
            });
        }
        Ok(())
    }

    fn overlaps_boots(&self) -> bool {
        self.hosting.has_tap
            && !self.hosting.cpus.is_shared()
            && self.boot_failures.lock().is_empty()
    }

    /// A guest that cannot start now is started again in its trial, which tells why.
    fn boot_ahead(&self) -> Option<Guest> {
        self.bootable.as_ref().ok()?.vm.start(true, &self.hosting.cpus.instrument, self.stop).ok()
    }

    fn boot(&self, start: Start, measurement: &mut Measurement) -> Result<Machine> {
        let bootable = self.bootable.as_ref().map_err(Error::clone)?;
        if let Some(error) = self.boot_failures.lock().get(BOOT_ATTEMPTS - 1) {
            return Err(error.clone());
        }
        let (cpus, is_timed) = (self.hosting.host_cpus(&start), !matches!(start, Start::Counting));
        let resumed = start.resumed_on(cpus);
        let guest =
            resumed.map_or_else(|| bootable.vm.start(self.hosting.has_tap, cpus, self.stop), Ok)?;
        if let Err(error) = self.set_up(&guest, bootable, measurement) {
            let error = guest.give_up(error, measurement);
            self.boot_failures
                .lock()
                .extend((error.kind() == ErrorKind::Subject).then(|| error.clone()));
            return Err(error);
        }
        self.boot_failures.lock().clear();
        self.hosting.describe(&self.identity.fingerprint, is_timed, measurement);
        let (server, disk) = (guest.serial.clone(), self.hosting.settings.disk);
        self.hosting.machine(guest, server, measurement, |guest| LinuxHost { guest, disk })
    }
}

impl Linux {
    fn set_up(
        &self,
        guest: &Guest,
        bootable: &Bootable,
        measurement: &mut Measurement,
    ) -> Result<()> {
        let (settings, agent) = (&self.hosting.settings, &guest.serial);
        let usual =
            BOOT_TIMEOUT * if settings.counts_instructions() { COUNTING_SLOWDOWN } else { 1 };
        let hello = agent.await_hello(settings.boot_timeout.map_or(usual, |span| span.0));
        hello.map_err(|error| {
            Error::new(error.kind(), format!("the guest did not boot: {error}"))
        })?;
        // One wave of the boost would take a scenario's control along with its test.
        let has_small_scenarios = bootable.vm.scenario_disk.is_some()
            && settings.cache.is_some_and(|cache| cache < GuestSetup::FULL_SIZE_CACHE);
        let setup = GuestSetup {
            file_system: settings.filesystem.unwrap_or_default(),
            other_file_systems: bootable.vm.other_disks.iter().map(|&(kind, _)| kind).collect(),
            has_network: self.hosting.has_tap,
            skips_idle_time: bootable.vm.skips_idle_time,
            has_scratch: bootable.vm.scratch.is_some(),
            has_writable_files: bootable.vm.is_disk_writable,
            has_cgroup: settings.cgroup.is_some(),
            tunables: settings.set.clone().unwrap_or_default().0,
            has_own_read_ahead: settings.own_read_ahead == Some(true),
            without_boost: has_small_scenarios,
            cache: settings.cache,
            programs: self.programs.clone(),
        };
        let in_the_guest =
            |error| Error::input(format!("in the guest of {}: {error}", bootable.release));
        let ready = agent.call(SetUpGuest { setup });
        let mut unknown =
            ready.map_err(|error| error.if_of(ErrorKind::Input, in_the_guest))?.unknown_arguments;
        measurement.environment.clone_from(&bootable.configuration);
        measurement.environment.extend(agent.call(Describe { folder: FILES.into() })?);

        // Some of coldserve's own boot arguments are for options that a kernel may lack.
        let plain = |text: &str| text.replace('-', "_");
        let append = plain(settings.append.as_deref().unwrap_or_default());
        unknown.retain(|word| append.contains(&plain(word.split('=').next().unwrap_or(word))));
        if !unknown.is_empty() {
            let message = format!(
                "the kernel was given boot arguments that it does not know: {}",
                trial::redact::boot_arguments(&unknown.join(" "))
            );
            let remedy = "check their spelling in `append`";
            measurement.warn(Warning::new(codes::UNKNOWN_BOOT_ARGUMENT, message, remedy));
        }
        Ok(())
    }
}

struct LinuxHost {
    guest: Guest,
    disk: Disk,
}

impl Host for LinuxHost {
    fn guest(&self) -> Option<(&Guest, Disk)> {
        Some((&self.guest, self.disk))
    }

    fn welcome_server(
        &self,
        own: Option<Ipv4Addr>,
        place: &mut Place,
    ) -> Result<Option<Arc<dyn Peer>>> {
        let address = own.map_or(place.address, Into::into);
        self.guest.serial.call(WelcomeServer { address, settings: Facts::new() })?;
        if let Some((address, generator)) = own.zip(self.guest.tap_owner.as_ref()) {
            generator.call(RouteToGuest { address })?;
        }
        Ok(None)
    }

    fn release_memory(&self) -> Result<()> {
        self.guest.serial.call(ReleaseMemory {})
    }

    fn shut_down(&self, outcome: Result<()>, measurement: &mut Measurement) -> Result<()> {
        self.guest.shut_down(outcome, measurement)
    }
}
