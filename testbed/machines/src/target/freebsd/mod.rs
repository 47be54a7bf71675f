//! A FreeBSD image as a guest, booted afresh for every trial as a Linux kernel is.

mod booted;
mod disks;
mod host;
mod prepare;

use std::path::Path;
use std::sync::Arc;

use agent::requests::{Describe, SetUpGuest};
use agent::spec::guest_layout::{
    FILES, GUEST_ADDRESS, PRIVATE_SSH_PORT, READY, SCENARIO_DISK, SCRATCH,
};
use agent::spec::{FileSystem, GuestSetup};
use agent::{Call, Peer, Stop};
use fileset::FileSet;
use trial::environment::Setting;
use trial::{Measurement, Result};

pub(super) use prepare::prepare;

use super::guest_host::Hosting;
use super::{Identity, Outline, Start, Target};
use crate::artifacts::Artifacts;
use crate::guest::Guest;
use crate::guest::freebsd::{Drive, Settings, Vm};
use crate::machine::Machine;
use crate::ssh::Login;
use crate::ssh::agentless::{self, Agentless};
use booted::{Booted, call};
use host::{FreeBsdHost, fit_ballast};

pub(super) struct FreeBsd {
    outline: Outline,
    identity: Identity,
    hosting: Hosting,
    tunables: Settings,
    /// Its drives are the file set's, once that is installed, the payload's, and any writable one.
    vm: Vm,
    image_key: String,
    has_agent: bool,
    has_writable_disk: bool,
    room_to_write: u64,
    stop: Stop,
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
            &self.vm,
            &self.image_key,
            artifacts,
        )?;
        self.vm.drives.retain(|drive| !matches!(drive, Drive::Files { .. }));
        self.vm.drives.insert(0, Drive::Files { image: disk, is_writable: self.room_to_write > 0 });
        Ok(())
    }

    fn overlaps_boots(&self) -> bool {
        self.hosting.has_tap && !self.hosting.cpus.is_shared()
    }

    fn boot_ahead(&self) -> Option<Guest> {
        Some(self.vm.start(true, &self.hosting.cpus.instrument, self.stop).ok()?.0)
    }

    fn boot(&self, start: Start, measurement: &mut Measurement) -> Result<Machine> {
        let Self { hosting, .. } = self;
        let (cpus, is_timed) = (hosting.host_cpus(&start), !matches!(start, Start::Counting));
        let booted = match start.resumed_on(cpus) {
            Some(guest) => Booted::of(&self.vm, (guest, PRIVATE_SSH_PORT), self.stop)?,
            None => Booted::new(&self.vm, hosting.has_tap, cpus, self.stop)?,
        };
        let server = self.set_up(&booted, measurement);
        let Booted { guest, shell, .. } = booted;
        let server =
            server.map_err(|error| guest.give_up(shell.blame(&guest, error), measurement))?;
        hosting.describe(&self.identity.fingerprint, is_timed, measurement);
        let (disk, cache) = (hosting.settings.disk, hosting.settings.cache);
        hosting.machine(guest, server, measurement, |guest| FreeBsdHost {
            guest,
            shell,
            disk,
            cache,
        })
    }
}

impl FreeBsd {
    fn file_system(&self) -> FileSystem {
        self.hosting.settings.filesystem.unwrap_or(FileSystem::Ufs)
    }

    /// Returns the server's agent, or what stands in for it.
    fn set_up(
        &self,
        Booted { guest, survey, shell }: &Booted,
        measurement: &mut Measurement,
    ) -> Result<Arc<dyn Peer>> {
        let settings = &self.hosting.settings;
        shell.call(&self.first_calls())?;
        let mut login = Login::of(&shell.link, survey.clone(), "/coldserve");
        login.program = self.has_agent.then(|| disks::AGENT.into());
        let server: Arc<dyn Peer> = match guest.tap_owner.clone() {
            Some(generator) if !self.has_agent => {
                let own_disk = self.vm.system.disk_name(disks::FILES);
                Arc::new(Agentless::new(login, generator, self.stop).with_own_disk(own_disk))
            }
            _ => {
                let agent = login.start_agent(false, self.stop)?;
                let tunables = settings.set.clone().unwrap_or_default().0;
                let setup = GuestSetup { tunables, cache: settings.cache, ..GuestSetup::default() };
                agent.call(SetUpGuest { setup })?;
                Arc::new(agent)
            }
        };
        measurement.environment = survey.environment();
        measurement.environment.extend(server.call(Describe { folder: FILES.into() })?);
        let read_ahead = Setting::FREEBSD_READ_AHEAD;
        let last_calls = [
            call!("empty_buffers"),
            call!("mark_console", READY),
            call!("sysctl", "-n", read_ahead.name),
        ];
        let blocks = shell.call(&last_calls)?.lines().last().unwrap_or_default().into();
        measurement.environment.insert(read_ahead.key.into(), blocks);
        fit_ballast(shell, settings.cache).map(|_| server)
    }

    fn first_calls(&self) -> Vec<Vec<String>> {
        let file_system = self.file_system();
        let files = match self.has_agent {
            true => FILES.into(),
            false => agentless::folder_for(Path::new(FILES)),
        };
        let disk = |number| self.vm.system.disk_name(number);
        let calls = [
            Some(call!("prefer_tsc")),
            (file_system == FileSystem::Zfs).then(|| call!("load_zfs")),
            Some(call!("apply").into_iter().chain(self.tunables.assignments()).collect()),
            Some(call!("install_payload", disk(disks::ARCHIVE))),
            Some(call!(
                "mount_files",
                file_system,
                disk(disks::FILES),
                files,
                if self.room_to_write > 0 { "off" } else { "on" }
            )),
            self.has_writable_disk.then(|| {
                call!("make_file_system", file_system, disk(disks::WRITABLE), SCENARIO_DISK)
            }),
            self.has_writable_disk.then(|| call!("ln", "-s", SCENARIO_DISK, SCRATCH)),
            self.hosting.has_tap.then(|| call!("bring_up_tap", GUEST_ADDRESS)),
        ];
        calls.into_iter().flatten().collect()
    }
}
