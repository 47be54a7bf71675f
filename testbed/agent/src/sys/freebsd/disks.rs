//! What disks have read and written, by devstat.

use std::mem::offset_of;
use std::path::Path;
use std::process::Command;

use libc::{c_long, devstat};

use super::sysctl::{self, word_at};
use crate::spec::freebsd_counters::is_disk;
use crate::spec::freebsd_disks::{Holder, Topology};

/// The layout of `devstat` that libc has.
const DEVSTAT_VERSION: u64 = 6;
/// Where reads are, in its arrays of 64-bit counts.
const READS: usize = 8 * libc::devstat_trans_flags::DEVSTAT_READ as usize;
const WRITES: usize = 8 * libc::devstat_trans_flags::DEVSTAT_WRITE as usize;

/// Some of the machine's disks; all of them by default.
#[derive(Default)]
pub(super) struct Disks(Vec<Holder>);

impl Disks {
    /// Those that hold `folder`, or all if that cannot be told.
    pub(super) fn under(folder: &Path) -> Self {
        let text = sysctl::text("kern.geom.conftxt").unwrap_or_default();
        let devices = devices(folder).unwrap_or_default();
        let providers = devices.split_whitespace().filter_map(|word| word.strip_prefix("/dev/"));
        Self(providers.flat_map(|provider| Topology(&text).holders(provider)).collect())
    }

    /// Whether they hold one file system, and the system is not on it.
    pub(super) fn are_apart_from_the_system(&self) -> bool {
        let system = Self::under(Path::new("/")).0;
        !self.0.is_empty() && self.0.iter().all(|holder| holder.is_sole && !system.contains(holder))
    }

    /// Reads completed, and their size in KiB.
    pub(super) fn reads(&self) -> Option<(f64, f64)> {
        self.completed(READS)
    }

    pub(super) fn written_kib(&self) -> Option<f64> {
        self.completed(WRITES).map(|(_, kib)| kib)
    }

    fn completed(&self, kind: usize) -> Option<(f64, f64)> {
        sysctl::number("kern.devstat.version").filter(|&version| version == DEVSTAT_VERSION)?;
        let all = sysctl::bytes("kern.devstat.all")?;
        // A generation number comes first.
        let records = all
            .get(size_of::<c_long>()..)
            .filter(|rest| rest.len().is_multiple_of(size_of::<devstat>()))?;
        let disks = records.chunks(size_of::<devstat>()).filter(|record| {
            name(record).is_some_and(|name| match &self.0[..] {
                [] => is_disk(&name),
                holders => holders.iter().any(|holder| holder.disk == name),
            })
        });
        let counts = |disk| {
            (
                word_at(disk, offset_of!(devstat, operations) + kind),
                word_at(disk, offset_of!(devstat, bytes) + kind) / 1024.0,
            )
        };
        disks.map(counts).reduce(|sum, disk| (sum.0 + disk.0, sum.1 + disk.1))
    }
}

/// Such as `ada0`. GEOM's partitions and labels have records too, but without a unit.
fn name(record: &[u8]) -> Option<String> {
    let driver =
        std::ffi::CStr::from_bytes_until_nul(&record[offset_of!(devstat, device_name)..]).ok()?;
    let unit = i32::from_ne_bytes(*record[offset_of!(devstat, unit_number)..].first_chunk()?);
    (unit >= 0).then(|| format!("{}{unit}", driver.to_string_lossy()))
}

/// Text in which each device beneath `folder` is a word.
fn devices(folder: &Path) -> Option<String> {
    let source = super::environment::mount_of(folder)?.source;
    if source.starts_with("/dev/") {
        return Some(source);
    }
    let pool = source.split('/').next()?;
    let listing = Command::new("/sbin/zpool").args(["list", "-vHP", "--", pool]).output().ok()?;
    String::from_utf8(listing.stdout).ok()
}
