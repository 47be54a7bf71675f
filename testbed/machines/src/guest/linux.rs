//! The virtual machine of a Linux kernel.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use agent::requests::AllocateFiles;
use agent::spec::FileSystem;
use agent::spec::guest_layout::INIT;
use agent::{Call, Stop};
use fileset::Recipe;
use trial::units::Size;
use trial::{Error, ErrorKind, Measurement, Result};

use super::Devices::Virtio;
use super::qemu::Idling;
use super::{Guest, NoKvm, console, qemu};
use crate::platform::PLATFORM;

pub(crate) const BOOT_TIMEOUT: Duration = Duration::from_secs(60);
/// These suffice to lay out the largest set.
const WRITER_MEMORY: Size = Size(2 << 30);
const LONGEST_ALLOCATION: Duration = Duration::from_secs(6 * 3600);

#[derive(Clone, Debug)]
pub(crate) struct Vm {
    pub kernel: PathBuf,
    pub initramfs: PathBuf,
    pub disk: Option<PathBuf>,
    pub is_disk_writable: bool,
    pub is_disk_null: bool,
    pub scratch: Option<PathBuf>,
    pub scenario_disk: Option<PathBuf>,
    /// Its like, with other file systems.
    pub other_disks: Vec<(FileSystem, PathBuf)>,
    pub memory: Size,
    /// How much of it lies below 4 GiB, if not as much as can.
    pub low_memory: Option<Size>,
    pub cpus: u32,
    pub append: String,
    pub emulated: bool,
    pub counts_instructions: bool,
    /// Whether such a clock jumps over the time in which the guest is idle.
    pub skips_idle_time: bool,
    pub only_counts_reads: bool,
}

impl Vm {
    pub(crate) fn start(&self, has_tap: bool, host_cpus: &[usize], stop: Stop) -> Result<Guest> {
        let idling = if self.skips_idle_time { Idling::Skipped } else { Idling::InRealTime };
        let counting = self.counts_instructions.then_some(idling);
        Guest::start(self.command()?, has_tap.then_some(Virtio), counting, host_cpus, stop)
    }

    fn command(&self) -> Result<(Command, UnixStream)> {
        let (mut command, monitor) = qemu::bare_machine(self.emulated, self.memory, self.cpus)?;
        command.arg("-kernel").arg(&self.kernel).arg("-initrd").arg(&self.initramfs);
        command.args([
            "-append",
            format!("{} rdinit={INIT} {}", PLATFORM.boot_arguments, self.append).trim_end(),
        ]);
        if let Some(Size(bytes)) = self.low_memory {
            command.args(["-machine", &format!("max-ram-below-4g={bytes}")]);
        }
        if self.only_counts_reads && self.emulated {
            qemu::favour_throughput(&mut command);
        }
        // The second serial port is the agent's.
        command.args(["-chardev", "stdio,id=agent,signal=off", "-serial", "chardev:agent"]);
        match &self.disk {
            Some(image) if self.is_disk_null => {
                qemu::add_null_files(&mut command, image, self.memory)
            }
            Some(image) => qemu::add_files(&mut command, Virtio, image, self.is_disk_writable),
            None => {}
        }
        let others = self.other_disks.iter().map(|(_, image)| image);
        for (place, image) in
            self.scratch.iter().chain(&self.scenario_disk).chain(others).enumerate()
        {
            let (name, folder) = (format!("scratch{place}"), image.parent().unwrap_or(image));
            qemu::add_snapshot(&mut command, Virtio, &name, image, "raw", folder);
        }
        Ok((command, monitor))
    }

    /// Has its kernel write a set's files to an empty file system, as zeros that QEMU leaves out.
    pub(super) fn allocate_files(
        &self,
        image: &Path,
        recipe: &Recipe,
        file_system: FileSystem,
        stop: Stop,
    ) -> Result<()> {
        let (disk, scratch, scenario_disk, other_disks) = Default::default();
        let (mut command, monitor) = Self {
            disk,
            scratch,
            scenario_disk,
            other_disks,
            memory: WRITER_MEMORY,
            ..self.clone()
        }
        .command()?;
        qemu::add_files_to_fill(&mut command, Virtio, image);
        let guest = Guest::start((command, monitor), None, None, &[], stop)?;
        let request = AllocateFiles { recipe: recipe.clone(), file_system };
        let outcome = (guest.serial.await_hello(BOOT_TIMEOUT))
            .and_then(|_| guest.serial.call_watching(request, LONGEST_ALLOCATION, None));
        outcome.map_err(|error| {
            let error = guest.give_up(error, &mut Measurement::default());
            error.if_of(ErrorKind::Subject, |error| {
                Error::environment(format!(
                    "a guest could not lay the files out on {file_system}: {error}"
                ))
            })
        })
    }

    /// Boots it, and returns the reason if that fails.
    pub(super) fn try_boot(
        &self,
        emulated: bool,
        timeout: Duration,
        stop: Stop,
    ) -> Result<Option<NoKvm>> {
        let roomy =
            Self { emulated, memory: qemu::ROOMY_MEMORY, append: String::new(), ..self.clone() };
        let (start, guest) = (Instant::now(), roomy.start(false, &[], stop)?);
        let failure = guest.serial.await_hello(timeout).err();
        agent::wait::check_stop(stop)?;
        let is_slow = start.elapsed() >= timeout;
        let console = guest.kill(failure.is_some() && !is_slow);
        Ok(failure.map(|error| match console::cause(&console) {
            Some(cause) => NoKvm::Failed(cause.into()),
            None if is_slow => NoKvm::Slow(timeout.as_secs()),
            None => NoKvm::of_failure(&error),
        }))
    }
}
