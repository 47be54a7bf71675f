//! What only Linux has. Each says so when it is asked for.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use fileset::FileSet;
use trial::{Error, Measurement, Result, Warning, codes};

use crate::spec::{Disk, Limits};

fn only_on_linux() -> io::Error {
    io::Error::other("only Linux has this")
}

pub(crate) struct Hierarchy;

impl Hierarchy {
    pub(crate) fn find(_delegated: bool) -> Result<Self> {
        Ok(Self)
    }

    pub(crate) fn create(&self, limits: Limits, _: &Path) -> Result<Group> {
        let remedy = "FreeBSD has no control groups, and rctl does not limit the cache; \
            set hw.physmem in /boot/loader.conf, and leave out the limits";
        if limits.any() { Err(Error::environment(remedy)) } else { Ok(Group) }
    }

    pub(crate) fn create_counting(&self, limits: Limits, folder: &Path) -> Result<Group> {
        self.create(limits, folder)
    }
}

/// The whole machine.
pub(crate) struct Group;

impl Group {
    pub(crate) fn procs_files(&self) -> Result<Vec<File>> {
        Ok(Vec::new())
    }

    pub(crate) fn throttle(&self, _: Disk) -> Result<()> {
        Ok(())
    }

    pub(crate) fn kills_for_memory(&self) -> u64 {
        0
    }
}

pub(crate) fn delegated_agent_command(_: &Path) -> Option<Command> {
    None
}

pub(crate) fn kill_first_for_memory(_: u32) {}

pub(crate) fn scheduled_times(_: u32) -> BTreeMap<i32, [Duration; 2]> {
    BTreeMap::new()
}

pub(crate) fn require_direct_reads(_: &Path) -> io::Result<()> {
    Err(only_on_linux())
}

pub(crate) fn can_trace() -> io::Result<()> {
    Err(only_on_linux())
}

pub(crate) struct Tracer;

impl Tracer {
    pub(crate) fn start(_: &FileSet, _server: u32) -> Result<Self> {
        Ok(Self)
    }

    pub(crate) fn finish(&mut self) -> Result<Measurement> {
        let mut measurement = Measurement::default();
        measurement.warn(Warning::new(
            codes::NO_TRACEFS,
            "only Linux has tracefs",
            "run DTrace in `during_trial`",
        ));
        Ok(measurement)
    }
}

pub(crate) mod network {
    use super::{Command, Result, io, only_on_linux};

    pub(crate) fn isolate(_: &mut Command) {}

    pub(crate) fn join(_: &mut Command, _owner: u32) -> io::Result<()> {
        Err(only_on_linux())
    }

    pub(crate) fn make_tap() -> Result<()> {
        Err(only_on_linux().into())
    }
}

pub(crate) mod guest {
    use super::{Result, only_on_linux};
    use crate::spec::{GuestReady, GuestSetup};

    /// Does nothing, since coldserve is the first process only of Linux guests.
    pub(crate) fn be_init(_agent: std::process::Command, _port: &str) {}

    pub(crate) fn set_up(_: &GuestSetup) -> Result<(GuestReady, Ballast)> {
        Err(only_on_linux().into())
    }

    pub(crate) fn ready_scenario_disk(_: &GuestSetup) -> Result<()> {
        Err(only_on_linux().into())
    }

    #[derive(Default)]
    pub(crate) struct Ballast {}

    impl Ballast {
        pub(crate) fn freeze(&mut self) -> Result<()> {
            Ok(())
        }

        pub(crate) fn remove(&mut self) -> Result<()> {
            Ok(())
        }
    }
}
