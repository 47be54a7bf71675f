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
        if limits.memory.is_some() {
            return Err(Error::environment(format!(
                "FreeBSD cannot limit one program's cache; set hw.physmem in /boot/loader.conf, and \
                 give the same as `memory` or --cache (this machine has {})",
                trial::units::rounded_size(super::memory_bytes()?)
            )));
        } else if limits.disk.is_throttled() {
            return Err(Error::environment(
                "FreeBSD cannot throttle one program's reads; leave `disk` out, or run it in a guest",
            ));
        }
        Ok(Group)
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

    pub(crate) fn throttle_writes(&self, _: Disk) -> Result<()> {
        Ok(())
    }

    pub(crate) fn lets_writeback_pass(&self) -> bool {
        false
    }

    pub(crate) fn was_killed_by_oomd(&self) -> bool {
        false
    }

    pub(crate) fn kills_for_memory(&self) -> u64 {
        0
    }
}

pub(crate) fn delegated_agent_command(_: &Path) -> Option<Command> {
    None
}

pub(crate) fn kill_first_for_memory(_: u32) {}

pub(crate) fn move_to(_: u32, _: &[usize]) -> io::Result<()> {
    Err(only_on_linux())
}

pub(crate) fn unpin(_: u32) -> io::Result<()> {
    Err(only_on_linux())
}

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

    pub(crate) fn ban_on_user_namespaces() -> Option<String> {
        None
    }

    pub(crate) fn join(_: &mut Command, _owner: u32) -> io::Result<()> {
        Err(only_on_linux())
    }

    pub(crate) fn enter(_owner: u32) -> io::Result<()> {
        Err(only_on_linux())
    }

    pub(crate) fn make_tap() -> Result<()> {
        Err(only_on_linux().into())
    }

    pub(crate) fn route_to_guest(_: std::net::Ipv4Addr) -> io::Result<()> {
        Err(only_on_linux())
    }

    pub(crate) fn welcome_server(_: std::net::IpAddr) -> io::Result<()> {
        Err(only_on_linux())
    }

    pub(crate) fn tcp_settings() -> trial::Facts {
        trial::Facts::new()
    }

    pub(crate) fn adopt_tcp_settings(_: &trial::Facts) {}
}

pub(crate) mod sandbox {
    use super::{Command, Error, Path, Result, only_on_linux};
    use crate::spec::sandbox::{Lookup, Mount, REMEDY, Sandbox};

    pub(crate) fn refusal(_: &dyn std::fmt::Display) -> Error {
        Error::environment(format!("FreeBSD has no sandbox for the server; {REMEDY}"))
    }

    pub(crate) fn run(_: &Sandbox, _: Command) -> Result<()> {
        Err(refusal(&""))
    }

    pub(crate) fn mount_in_guest(_: &Mount) -> Result<()> {
        Err(only_on_linux().into())
    }

    pub(crate) fn private_memory_folder() -> Result<&'static Path> {
        Err(refusal(&""))
    }

    pub(crate) fn server_in(_: u32) -> Option<u32> {
        None
    }

    pub(crate) fn listeners(_: u32) -> Vec<std::net::SocketAddr> {
        Vec::new()
    }

    pub(crate) fn watch_lookups<T>(
        _: &Path,
        _: impl FnMut(Lookup),
        _: impl FnOnce() -> Result<T>,
        _: impl FnOnce(T) -> Result<()>,
    ) -> Result<()> {
        Err(refusal(&""))
    }
}
