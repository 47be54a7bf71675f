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

pub struct Hierarchy;

impl Hierarchy {
    pub fn find(_delegated: bool) -> Result<Self> {
        Ok(Self)
    }

    pub fn create(&self, limits: Limits, _: &Path) -> Result<Group> {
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

    pub fn create_accounting(&self, limits: Limits, folder: &Path) -> Result<Group> {
        self.create(limits, folder)
    }

    pub fn create_counting(&self, limits: Limits, folder: &Path) -> Result<Group> {
        self.create(limits, folder)
    }
}

/// The whole machine.
pub struct Group;

impl Group {
    pub fn procs_files(&self) -> Result<Vec<File>> {
        Ok(Vec::new())
    }

    pub fn throttle(&self, _: Disk) -> Result<()> {
        Ok(())
    }

    pub fn evict_cache(&self) -> Result<bool> {
        Ok(false)
    }

    pub fn limit_cache(&self, _: u64) -> Result<bool> {
        Ok(false)
    }

    pub fn throttle_writes(&self, _: Disk) -> Result<()> {
        Ok(())
    }

    pub fn lets_writeback_pass(&self) -> bool {
        false
    }

    pub fn was_killed_by_oomd(&self) -> bool {
        false
    }

    pub fn kills_for_memory(&self) -> u64 {
        0
    }
}

pub fn delegated_agent_command(_: &Path) -> Option<Command> {
    None
}

pub fn kill_first_for_memory(_: u32) {}

pub fn move_to(_: u32, _: &[usize]) -> io::Result<()> {
    Err(only_on_linux())
}

pub fn run_before_all_others(_rank: u8) -> io::Result<()> {
    Err(only_on_linux())
}

pub fn run_after_all_others() -> io::Result<()> {
    Err(only_on_linux())
}

pub fn scheduled_times(_: u32) -> BTreeMap<i32, [Duration; 2]> {
    BTreeMap::new()
}

pub fn require_direct_reads(_: &Path) -> io::Result<()> {
    Err(only_on_linux())
}

pub fn can_trace() -> io::Result<()> {
    Err(only_on_linux())
}

pub struct Tracer;

impl Tracer {
    pub fn start(_: &FileSet, _server: u32) -> Result<Self> {
        Ok(Self)
    }

    pub fn finish(&mut self) -> Result<Measurement> {
        let mut measurement = Measurement::default();
        measurement.warn(Warning::new(
            codes::NO_TRACEFS,
            "only Linux has tracefs",
            "run DTrace in `during_trial`",
        ));
        Ok(measurement)
    }
}

pub mod network {
    use super::{Command, Duration, File, Result, io, only_on_linux};

    pub fn isolate(_: &mut Command) {}

    pub fn ban_on_user_namespaces() -> Option<String> {
        None
    }

    pub fn join(_: &mut Command, _owner: u32) -> io::Result<()> {
        Err(only_on_linux())
    }

    pub fn enter(_owner: u32) -> io::Result<()> {
        Err(only_on_linux())
    }

    pub fn make_tap() -> Result<()> {
        Err(only_on_linux().into())
    }

    pub fn make_tun(_: std::net::Ipv4Addr, _mtu: u16) -> io::Result<File> {
        Err(only_on_linux())
    }

    pub fn await_packet(_: &File, _: Duration) -> io::Result<()> {
        Err(only_on_linux())
    }

    pub fn route_to_guest(_: std::net::Ipv4Addr) -> io::Result<()> {
        Err(only_on_linux())
    }

    pub fn welcome_server(_: std::net::IpAddr) -> io::Result<()> {
        Err(only_on_linux())
    }

    pub fn tcp_settings() -> trial::Facts {
        trial::Facts::new()
    }

    pub fn adopt_tcp_settings(_: &trial::Facts) {}
}

pub mod sandbox {
    use super::{Command, Error, Path, Result, only_on_linux};
    use crate::spec::sandbox::{Lookup, Mount, REMEDY, Sandbox};

    pub fn refusal(_: &dyn std::fmt::Display) -> Error {
        Error::environment(format!("FreeBSD has no sandbox for the server; {REMEDY}"))
    }

    pub fn run(_: &Sandbox, _: Command) -> Result<()> {
        Err(refusal(&""))
    }

    pub fn mount_in_guest(_: &Mount) -> Result<()> {
        Err(only_on_linux().into())
    }

    pub fn private_memory_folder() -> Result<&'static Path> {
        Err(refusal(&""))
    }

    pub fn server_in(_: u32) -> Option<u32> {
        None
    }

    pub fn listeners(_: u32) -> Vec<std::net::SocketAddr> {
        Vec::new()
    }

    pub fn watch_lookups<T>(
        _: &Path,
        _: impl FnMut(Lookup),
        _: impl FnOnce() -> Result<T>,
        _: impl FnOnce(T) -> Result<()>,
    ) -> Result<()> {
        Err(refusal(&""))
    }
}
