//! The virtual machine of a Linux kernel.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use agent::Stop;
use agent::spec::guest_layout::INIT;
use trial::Result;
use trial::units::Size;

use super::{Guest, NoKvm, console, qemu};
use crate::platform::PLATFORM;

#[derive(Clone, Debug)]
pub(crate) struct Vm {
    pub kernel: PathBuf,
    pub initramfs: PathBuf,
    pub disk: Option<PathBuf>,
    pub is_disk_writable: bool,
    pub scratch: Option<PathBuf>,
    pub scenario_disk: Option<PathBuf>,
    pub memory: Size,
    pub cpus: u32,
    pub append: String,
    pub emulated: bool,
    pub counts_instructions: bool,
}

impl Vm {
    pub(crate) fn start(&self, has_tap: bool, host_cpus: &[usize], stop: Stop) -> Result<Guest> {
        let (mut command, monitor) = qemu::bare_machine(self.emulated, self.memory, self.cpus)?;
        command.arg("-kernel").arg(&self.kernel).arg("-initrd").arg(&self.initramfs);
        command.args([
            "-append",
            format!("{} rdinit={INIT} {}", PLATFORM.boot_arguments, self.append).trim_end(),
        ]);
        // The second serial port is the agent's.
        command.args(["-chardev", "stdio,id=agent,signal=off", "-serial", "chardev:agent"]);
        if let Some(image) = &self.disk {
            qemu::add_files(&mut command, "image", image, self.is_disk_writable);
        }
        for (name, image) in [("scratch", &self.scratch), ("scenarios", &self.scenario_disk)] {
            if let Some(image) = image {
                qemu::add_snapshot(
                    &mut command,
                    name,
                    image,
                    "raw",
                    image.parent().unwrap_or(image),
                );
            }
        }
        Guest::start((command, monitor), has_tap, self.counts_instructions, host_cpus, stop)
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
