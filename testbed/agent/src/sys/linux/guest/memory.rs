//! The same memory leaves different kernels very different caches. This makes them equal.

use std::io::Write;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::mount::MsFlags;
use procfs::{Current, Meminfo};
use trial::units::{Size, rounded_size};
use trial::{Context, Error, Result};

use super::mount;
use crate::spec::GuestSetup;
use crate::sys::linux::{field, read};

/// A mounted file system keeps a few blocks of its own.
const COLD_BYTES: u64 = 4 << 20;
const BALLAST: &str = "/ballast/file";
const PIECE_BYTES: u64 = 64 << 10;
const FITTING_INTERVAL: Duration = Duration::from_millis(250);

/// A file that cannot be evicted, kept at the size that leaves the cache just the room asked for.
///
/// For a small cache it is fitted all through the warm-up, because the megabytes that a kernel takes
/// for inodes and keeps free would swamp all else. In a full-size one they are as they are in a server.
#[derive(Default)]
pub enum Ballast {
    #[default]
    Absent,
    /// The thread fits the file until the sender is dropped.
    Fitting(Sender<()>, JoinHandle<Result<()>>),
    Frozen,
}

impl Ballast {
    pub(super) fn new(wanted: Size) -> Result<Self> {
        let (mut reserved, mut evicted) = (Zones::read()?.reserved, evicted_pages());
        let mut room = move || {
            let free = Zones::read()?.free;
            // Kernels keep more free than their watermarks say. While one evicts, what is free is
            // what it will not give to the cache.
            if std::mem::replace(&mut evicted, evicted_pages()) < evicted {
                reserved = (3 * reserved + free) / 4;
            }
            Ok::<_, Error>((free + cached_bytes()?).saturating_sub(reserved))
        };
        mount("ramfs", "/ballast", "ramfs", MsFlags::empty()).context("cannot mount ramfs")?;
        let mut file = fs_err::File::options().append(true).create(true).open(BALLAST)?;
        let mut fit = move || {
            let (room, length) = (room()?, file.metadata()?.len());
            let Some(fitting) = (length + room).checked_sub(wanted.0) else {
                let most = rounded_size(length + room);
                return Err(Error::input(format!(
                    "the guest has room for {most} of cache, not {wanted}; raise `memory`"
                )));
            };
            file.set_len(length.min(fitting))?;
            let pieces = fitting.saturating_sub(length) / PIECE_BYTES;
            Ok((0..pieces).try_for_each(|_| file.write_all(&[0; PIECE_BYTES as usize]))?)
        };
        fit()?;
        if wanted >= GuestSetup::FULL_SIZE_CACHE {
            return Ok(Self::Frozen);
        }
        let (keep_fitting, stopped) = channel();
        let fitter = thread::Builder::new().name("ballast".into()).spawn(move || {
            while stopped.recv_timeout(FITTING_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                fit()?;
            }
            fit()
        })?;
        Ok(Self::Fitting(keep_fitting, fitter))
    }

    /// Leaves the file as it is. From now on, memory that the server takes comes out of the cache.
    pub fn freeze(&mut self) -> Result<()> {
        if let Self::Fitting(..) = self
            && let Self::Fitting(keep_fitting, fitter) = std::mem::replace(self, Self::Frozen)
        {
            drop(keep_fitting);
            fitter.join().map_err(|_| Error::environment("sizing the cache failed"))??;
        }
        Ok(())
    }

    pub fn remove(&mut self) -> Result<()> {
        self.freeze()?;
        if let Self::Frozen = std::mem::take(self) {
            fs_err::remove_file(BALLAST)?;
        }
        Ok(())
    }
}

pub(super) fn empty_cache() -> Result<()> {
    fs_err::write("/proc/sys/vm/drop_caches", "3")?;
    match cached_bytes()? {
        0..=COLD_BYTES => Ok(()),
        cached => Err(Error::subject(format!(
            "{} stayed cached after dropping the cache",
            rounded_size(cached)
        ))),
    }
}

fn evicted_pages() -> u64 {
    let vmstat = read("/proc/vmstat").unwrap_or_default();
    ["pgsteal_kswapd", "pgsteal_direct"].iter().filter_map(|key| field(&vmstat, key)).sum()
}

fn cached_bytes() -> Result<u64> {
    let memory = Meminfo::current().context("cannot read /proc/meminfo")?;
    Ok(memory.active_file.unwrap_or(0) + memory.inactive_file.unwrap_or(0))
}

/// Bytes, summed over the kernel's memory zones.
#[derive(Debug, Default, PartialEq)]
struct Zones {
    /// Without the pages on per-CPU lists, which stay there under pressure.
    free: u64,
    /// What reclaim keeps free, and so from the cache.
    reserved: u64,
}

impl Zones {
    fn read() -> Result<Self> {
        let text = read("/proc/zoneinfo")
            .ok_or_else(|| Error::subject("the kernel has no /proc/zoneinfo"))?;
        Ok(Self::parse(&text, procfs::page_size()))
    }

    fn parse(zoneinfo: &str, page_bytes: u64) -> Self {
        zoneinfo.split("Node ").fold(Self::default(), |sum, zone| {
            let numbers = |key: &'static str| {
                let lines = zone.lines().filter_map(move |line| line.trim().strip_prefix(key));
                lines
                    .flat_map(|rest| rest.split(|c: char| !c.is_ascii_digit()))
                    .filter_map(|digits| digits.parse::<u64>().ok())
            };
            let free: u64 = numbers("pages free ").sum();
            let reserved =
                numbers("high ").sum::<u64>() + numbers("protection:").max().unwrap_or(0);
            Self {
                free: sum.free + free * page_bytes,
                reserved: sum.reserved + reserved.min(free) * page_bytes,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zones_add_up_with_their_protection() {
        let zones = "Node 0, zone DMA\n  pages free 100\n   low 15\n   high 20\n   protection: (0, 30, 30)\n\
                     Node 0, zone DMA32\n  pages free 1000\n   high 50\n    count: 7\n    high: 99\n\
                     Node 0, zone Movable\n  pages free 0\n   high 32\n";
        assert_eq!(Zones::parse(zones, 1), Zones { free: 1100, reserved: 100 });
    }
}
