use std::process::{ChildStdin, ChildStdout, Command};

use nix::sys::signal::Signal;
use trial::{Error, Result};

use crate::process::{Process, Tether};
use crate::spec::{Disk, OOMD_REMEDY, Place};
use crate::sys::{self, CounterSources, Group};

/// A process and its children, under a trial's limits.
pub(crate) struct Confined {
    // Dropped in this order: a control group can be removed only when it is empty.
    _tether: Tether,
    pub process: Process,
    /// The process that is measured, with its group. In a sandbox, it is not the one that was started.
    pub leader: u32,
    pub group: Group,
    pub place: Place,
    kills_before: u64,
    /// Whether its writes are throttled too.
    pub writes: bool,
}

impl Confined {
    /// `finish` has the last word on how the command starts.
    pub(crate) fn spawn(
        mut command: Command,
        finish: impl FnOnce(&mut Command),
        place: &Place,
        group: Group,
    ) -> Result<(Self, ChildStdin, ChildStdout)> {
        sys::confine(&mut command, group.procs_files()?, &place.cpus);
        finish(&mut command);
        let kills_before = group.kills_for_memory();
        let (process, input, output) = Process::spawn_in_session(command)?;
        sys::kill_first_for_memory(process.id());
        let _tether = Tether::of_group(&process)?;
        let (place, leader) = (place.clone(), process.id());
        Ok((
            Self { _tether, process, leader, group, place, kills_before, writes: false },
            input,
            output,
        ))
    }

    /// Has another command start under the same limits.
    pub(crate) fn admit(&self, command: &mut Command) -> Result<()> {
        sys::confine(command, self.group.procs_files()?, &self.place.cpus);
        Ok(())
    }

    pub(crate) fn throttle(&self, disk: Disk) -> Result<()> {
        self.group.throttle(disk)?;
        if self.writes { self.group.throttle_writes(disk) } else { Ok(()) }
    }

    pub(crate) fn lets_writeback_pass(&self) -> bool {
        self.writes && self.group.lets_writeback_pass()
    }

    pub(crate) fn counter_sources(&self) -> CounterSources {
        CounterSources::new(self.leader, &self.group, &self.place.folder)
    }

    /// That is the machine's doing, and says nothing of the kernel under test.
    pub(crate) fn check_spared_by_oomd(&self) -> Result<()> {
        match self.group.was_killed_by_oomd() {
            false => Ok(()),
            true => Err(Error::environment(format!(
                "systemd-oomd killed the trial's processes for the pressure that their limit brings; {OOMD_REMEDY}"
            ))),
        }
    }

    pub(crate) fn ran_out_of_memory(&self) -> bool {
        self.group.kills_for_memory() > self.kills_before
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        // A thread that waits for a throttled read cannot die until the read is done.
        let _ = self.throttle(Disk::default());
        self.process.signal_group(Signal::SIGKILL);
    }
}
