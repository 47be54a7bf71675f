//! A FreeBSD image as a guest, booted afresh for every trial as a Linux kernel is.

mod ballast;
mod booted;
mod disks;
mod prepare;

use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use fileset::FileSet;
use trial::{ErrorKind, Measurement, Result, metrics};

pub(in crate::target) use ballast::Ballast;
pub(in crate::target) use prepare::prepare;

use super::agentless::{self, Agentless};
use super::machine::Machine as Login;
use crate::agent::requests::{Describe, SetUpGuest};
use crate::agent::{Agent, Call, Peer};
use crate::guest::freebsd::{Drive, Machine, Settings};
use crate::guest::{Artifacts, Monitor, console, start_tap_owner};
use crate::spec::guest_layout::{FILES, GUEST_ADDRESS, READY, SCENARIO_DISK, SCRATCH};
use crate::spec::{FileSystem, GuestSetup};
use crate::sys::CpuSplit;
use crate::target::guest_host::GuestHost;
use crate::target::{Identity, Outline, Target, TargetSettings, Work, vm};
use booted::{Booted, call};

pub(in crate::target) struct FreeBsd {
    outline: Outline,
    identity: Identity,
    settings: TargetSettings,
    tunables: Settings,
    /// Its drives are the file set's, once that is installed, the payload's, and any writable one.
    machine: Machine,
    image_key: String,
    has_agent: bool,
    has_writable_disk: bool,
    room_to_write: u64,
    generator_inside: bool,
    cpus: CpuSplit,
}

impl Target for FreeBsd {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn install(&mut self, files: &FileSet, artifacts: &Artifacts) -> Result<()> {
        let disk = disks::with_files(
            files,
            self.file_system(),
            self.room_to_write,
            &self.machine,
            &self.image_key,
            artifacts,
        )?;
        self.machine.drives.retain(|drive| !matches!(drive, Drive::Files { .. }));
        self.machine
            .drives
            .insert(0, Drive::Files { image: disk, is_writable: self.room_to_write > 0 });
        Ok(())
    }

    fn with_host<'s>(
        &self,
        stop: &'s AtomicBool,
        measurement: &mut Measurement,
        work: &mut Work<'_, 's>,
    ) -> Result<()> {
        // The guest's network lasts as long as this agent.
        let generator =
            (!self.generator_inside).then(|| start_tap_owner(stop).map(Rc::new)).transpose()?;
        let start = Instant::now();
        let booted =
            Booted::new(&self.machine, generator.as_deref().and_then(Agent::process_id), stop)?;
        let outcome =
            self.set_up(&booted, generator.clone(), measurement, stop).and_then(|mut host| {
                measurement.set(&metrics::BOOT_TIME, start.elapsed().as_secs_f64());
                work(&mut host, measurement)
            });
        let failure = outcome.as_ref().err().filter(|error| match error.kind() {
            ErrorKind::Environment => booted.has_broken_down(),
            kind => kind == ErrorKind::Subject,
        });
        let console = booted.guest.end();
        if console.contains(READY) {
            console::attach_warnings(&console, measurement);
        }
        let Some(failure) = failure.map(|error| console::explain(error, &console)) else {
            return outcome;
        };
        measurement.attachments.insert("console".into(), console);
        Err(failure)
    }
}

impl FreeBsd {
    fn file_system(&self) -> FileSystem {
        self.settings.filesystem.unwrap_or(FileSystem::Ufs)
    }

    fn set_up<'s>(
        &self,
        booted: &Booted<'s>,
        generator: Option<Rc<Agent<'s>>>,
        measurement: &mut Measurement,
        stop: &'s AtomicBool,
    ) -> Result<GuestHost<'s>> {
        booted.shell.call(&self.first_calls())?;
        let mut login = Login::of(&booted.shell.link, booted.survey.clone(), "/coldserve");
        login.program = self.has_agent.then(|| disks::AGENT.into());
        let generator = generator.map(|generator| generator as Rc<dyn Peer>);
        let server: Rc<dyn Peer> = match &generator {
            Some(generator) if !self.has_agent => {
                Rc::new(Agentless::new(login, generator.clone(), stop).with_own_disk(disks::FILES))
            }
            _ => {
                let agent = login.start_agent(false, stop)?;
                let tunables = self.settings.set.clone().unwrap_or_default().0;
                let setup =
                    GuestSetup { tunables, cache: self.settings.cache, ..GuestSetup::default() };
                agent.call(SetUpGuest { setup })?;
                Rc::new(agent)
            }
        };
        let facts = &mut measurement.environment;
        *facts = booted.survey.environment();
        facts.extend(server.call(Describe { folder: FILES.into() })?);
        facts.extend(vm::guest_facts(&self.identity.fingerprint));
        self.cpus.warn_if_shared(measurement);
        booted.shell.call(&[call!("empty_buffers"), call!("mark_console", READY)])?;
        let ballast = Ballast::new(booted.shell.clone(), self.settings.cache)?;
        let (generator, guest) =
            (generator.map(|generator| (generator, &self.cpus)), &booted.guest);
        let monitor = Monitor::connect(guest.monitor.try_clone()?)?;
        GuestHost::new(server, generator, &self.settings, monitor, guest.qemu.id())
            .map(|host| host.with_ballast(ballast))
    }

    fn first_calls(&self) -> Vec<Vec<String>> {
        let file_system = self.file_system();
        let files = match self.has_agent {
            true => FILES.into(),
            false => agentless::folder_for(Path::new(FILES)),
        };
        let calls = [
            Some(call!("prefer_tsc")),
            (file_system == FileSystem::Zfs).then(|| call!("load_zfs")),
            Some(call!("apply").into_iter().chain(self.tunables.assignments()).collect()),
            Some(call!("install_payload", disks::ARCHIVE)),
            Some(call!(
                "mount_files",
                file_system,
                disks::FILES,
                files,
                if self.room_to_write > 0 { "off" } else { "on" }
            )),
            self.has_writable_disk
                .then(|| call!("make_file_system", file_system, disks::WRITABLE, SCENARIO_DISK)),
            self.has_writable_disk.then(|| call!("ln", "-s", SCENARIO_DISK, SCRATCH)),
            (!self.generator_inside).then(|| call!("bring_up_tap", GUEST_ADDRESS)),
        ];
        calls.into_iter().flatten().collect()
    }
}
