//! What the targets of Linux kernels and of FreeBSD images share: each boots a fresh guest for every trial.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use agent::requests::Pin;
use agent::spec::guest_layout::{FILES, GUEST_ADDRESS};
use agent::spec::{Isolation, Place};
use agent::sys::{self, CpuSplit};
use agent::{Call, Peer};
use trial::units::Size;
use trial::{Error, Facts, Measurement, Result, Shortfall, environment, metrics};

use super::{Identity, MOST_GENERATOR_THREADS, Outline, Start, TargetSettings};
use crate::guest::{Devices, Guest, NoKvm};
use crate::machine::{Host, Machine};

/// What a guest gets beyond the cache asked for. Debian's 7.3 and the initramfs take about 100 MiB.
const MEMORY_BESIDE_CACHE: u64 = 160 << 20;
/// With more cache than this, a guest has the 512 MiB from which Linux uses huge pages. It keeps
/// memory free for those, and may need bounce buffers. Its tables of pages grow with the memory.
const MOST_CACHE_WITHOUT_HUGE_PAGES: u64 = 384 << 20;
const MEMORY_BESIDE_LARGE_CACHE: u64 = 352 << 20;
const CACHE_PER_BYTE_OF_TABLES: u64 = 32;
/// With a null disk, a guest still writes its tables, its inodes and its ballast.
const NULL_MEMORY_PER_BYTE_WRITTEN: u64 = 4;
/// A PC has this much below 4 GiB, and the rest of those addresses are for devices.
const SERVERS_LOW_MEMORY: u64 = 3 << 30;
/// A kernel, its initramfs and its bounce buffers must fit there. A model that would have less has one
/// zone, as its server nearly does.
const LEAST_LOW_MEMORY: u64 = 256 << 20;
/// What a kernel and its initramfs take at least, which only lengthens the warm-up if it is too low.
const LEAST_KERNEL_BYTES: u64 = 48 << 20;

/// How a table's guests run on this machine.
pub(super) struct Hosting {
    pub(super) settings: TargetSettings,
    pub(super) cpus: CpuSplit,
    /// Without a tap device, the load comes from an extra CPU of the guest's, or from a counting guest's only one.
    pub(super) has_tap: bool,
    /// Whether a trial waits for the work that the boot has left, since that would count.
    pub(super) awaits_idle: bool,
}

impl Hosting {
    /// Adds to `identity` what this machine makes of the guest.
    pub(super) fn new(
        settings: &TargetSettings,
        no_kvm: Option<&NoKvm>,
        no_tap: Option<&Error>,
        identity: &mut Identity,
    ) -> Result<Self> {
        identity.fingerprint.extend(fingerprint(settings));
        if identity.fingerprint.contains_key("kernel") {
            no_kvm.inspect(|reason| identity.add_emulation(reason));
            if let Some(reason) = no_tap.filter(|_| !settings.counts_instructions()) {
                identity.fingerprint.insert("generator".into(), "inside the guest".into());
                let notice = format!(
                    "The load generator runs inside the guest, on an extra CPU and in the guest's memory, \
                     because there can be no private tap device ({reason})."
                );
                identity.shortfalls.push((Shortfall::GeneratorInside, notice));
            }
        }
        // The host's timing would reach a count through the network. FreeBSD may have no agent to send from.
        let is_like_image = settings.image.is_some() || settings.is_beside_image;
        let has_tap = no_tap.is_none() && (is_like_image || !settings.counts_instructions());
        let awaits_idle = settings.counts_instructions();
        Ok(Self { settings: settings.clone(), cpus: sys::split_cpus()?, has_tap, awaits_idle })
    }

    /// The host's CPUs that QEMU may use; empty for all.
    pub(super) fn host_cpus(&self, start: &Start) -> &[usize] {
        if self.has_tap && !matches!(start, Start::Counting) { &self.cpus.subject } else { &[] }
    }

    /// Completes a guest whose `server` has set it up.
    pub(super) fn machine<H: Host + 'static>(
        &self,
        guest: Guest,
        server: Arc<dyn Peer>,
        measurement: &mut Measurement,
        host: impl FnOnce(Guest) -> H,
    ) -> Result<Machine> {
        let Self { settings, cpus, .. } = self;
        let mut place = Place {
            folder: FILES.into(),
            address: GUEST_ADDRESS.into(),
            port: settings.port.unwrap_or(0),
            cpus: Vec::new(),
            limits: settings.cgroup.unwrap_or_default(),
            isolation: Isolation::Guest,
        };
        let (generator, generator_cpus) = match guest.tap_owner.clone() {
            Some(outside) => (outside as Arc<dyn Peer>, cpus.instrument.clone()),
            None => {
                place.address = Ipv4Addr::LOCALHOST.into();
                if !settings.counts_instructions() {
                    place.cpus = (1..=settings.cpus.unwrap_or(1) as usize).collect();
                }
                (Arc::clone(&server), vec![0])
            }
        };
        let generator_threads = generator_cpus.len().min(MOST_GENERATOR_THREADS);
        if !settings.counts_instructions() {
            generator.call(Pin { cpus: generator_cpus })?;
        }
        measurement.set(&metrics::BOOT_TIME, guest.boot_time().as_secs_f64());
        let host = Box::new(host(guest));
        let machine = Machine { server, generator, generator_threads, place, host };
        if self.awaits_idle {
            machine.await_idle(measurement)?;
        }
        Ok(machine)
    }

    /// Adds what the guest's fingerprint and its CPUs say of a trial.
    pub(super) fn describe(
        &self,
        fingerprint: &Facts,
        is_timed: bool,
        measurement: &mut Measurement,
    ) {
        let given = |key| fingerprint.get(key).cloned();
        let memory = given("memory").unwrap_or_default();
        let cache = given("cgroup memory").or(given("cache"));
        let known = [
            (environment::MACHINE, sys::machine()),
            (environment::EMULATED, given("emulated").unwrap_or("no".into())),
            (environment::CACHE, cache.unwrap_or(format!("what {memory} of memory leaves"))),
            (environment::DISK, given("disk").unwrap_or_default()),
            (environment::DEVICES, given("devices").unwrap_or(Devices::Virtio.to_string())),
        ];
        let own = fingerprint.iter().map(|(key, value)| (format!("guest.{key}"), value.clone()));
        measurement.environment.extend(own.chain(known.map(|(key, value)| (key.into(), value))));
        if is_timed {
            self.cpus.warn_if_shared(measurement);
        }
    }
}

impl Identity {
    pub(super) fn add_emulation(&mut self, reason: &NoKvm) {
        self.fingerprint.insert("emulated".into(), "yes".into());
        self.shortfalls.push((Shortfall::Emulated, reason.notice()));
    }
}

pub(super) fn memory(settings: &TargetSettings) -> Size {
    let cache = settings.cache.map_or(0, |cache| cache.0);
    let beside = match cache {
        ..=MOST_CACHE_WITHOUT_HUGE_PAGES => MEMORY_BESIDE_CACHE,
        _ => {
            MEMORY_BESIDE_LARGE_CACHE + (cache / CACHE_PER_BYTE_OF_TABLES).next_multiple_of(1 << 20)
        }
    };
    settings.memory.unwrap_or(Size(cache.saturating_add(beside)))
}

/// How much of a model's memory is to lie below 4 GiB: the same share as of its server's. Linux keeps that
/// as a zone of its own, from which multi-generational LRU evicts last.
pub(super) fn low_memory(settings: &TargetSettings) -> Option<Size> {
    let (cache, server_cache) = (settings.cache?.0, settings.server_cache?.0);
    let bytes = (SERVERS_LOW_MEMORY as f64 * cache as f64 / server_cache as f64) as u64;
    let is_split =
        cache < server_cache && server_cache > SERVERS_LOW_MEMORY && bytes >= LEAST_LOW_MEMORY;
    is_split.then_some(Size(bytes.next_multiple_of(1 << 20)))
}

pub(super) fn outline(settings: &TargetSettings, name: &str) -> Outline {
    let memory = memory(settings);
    let cache = settings
        .cache
        .map_or(memory.0.saturating_sub(LEAST_KERNEL_BYTES).max(memory.0 / 4), |cache| cache.0);
    let size =
        settings.cache.map_or(format!("{memory} of memory"), |cache| format!("{cache} of cache"));
    let label = settings.label.as_ref().map_or(String::new(), |label| format!("{label}: "));
    Outline {
        description: format!("{label}{name} (a guest with {size}; disk {})", settings.disk),
        cache_bytes: settings
            .cgroup
            .and_then(|limits| limits.memory)
            .map_or(cache, |limit| limit.0.min(cache)),
        disk: settings.disk,
        expects_pressure: settings.pressure.unwrap_or(true),
        hooks: settings.hooks(),
        extra_disk_copies: 1,
        is_here: true,
        host_memory_bytes: match settings.has_null_disk() {
            true => {
                memory.0.min(MEMORY_BESIDE_LARGE_CACHE + memory.0 / NULL_MEMORY_PER_BYTE_WRITTEN)
            }
            false => memory.0,
        },
        isolated_cpus: Some(settings.cpus.unwrap_or(1)),
        counts_instructions: settings.counts_instructions(),
        typical_start: Duration::from_secs(5),
        typical_peak_rps: 3000.0,
        typical_bytes_per_s: 2e8,
    }
}

/// Settings are left out unless given, so that adding one to coldserve changes no stored label.
fn fingerprint(settings: &TargetSettings) -> Facts {
    let group = settings.cgroup.unwrap_or_default();
    let facts = [
        ("memory", Some(memory(settings).to_string())),
        ("disk", Some(settings.disk.to_string())),
        ("cpus", Some(settings.cpus.unwrap_or(1).to_string())),
        ("file system", Some(settings.filesystem.unwrap_or_default().to_string())),
        ("cache", settings.cache.map(|cache| cache.to_string())),
        ("clock", settings.counts_instructions().then(|| "instructions".into())),
        ("memory below 4GiB", low_memory(settings).map(|size| size.to_string())),
        (
            "generator",
            (settings.is_beside_image && settings.counts_instructions())
                .then(|| "outside the guest".into()),
        ),
        ("null disk", settings.has_null_disk().then(|| "yes".into())),
        ("boot arguments", settings.append.clone()),
        (
            "read-ahead",
            settings.own_read_ahead.filter(|&own| own).map(|_| "the kernel's own".into()),
        ),
        ("cgroup", settings.cgroup.filter(|limits| !limits.any()).map(|_| "without limits".into())),
        ("cgroup memory", group.memory.map(|memory| memory.to_string())),
        ("cgroup disk", group.disk.is_throttled().then(|| group.disk.to_string())),
    ];
    let given = facts.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    given
        .chain(settings.hooks().facts())
        .chain(settings.set.clone().unwrap_or_default().0)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_has_its_servers_share_of_low_memory() {
        let low_mib = |server_mib: u64| {
            let [cache, server_cache] = [1280, server_mib].map(|mib| Some(Size(mib << 20)));
            low_memory(&TargetSettings { cache, server_cache, ..Default::default() })
                .map(|size| size.0 >> 20)
        };
        assert_eq!(
            [1280, 2048, 4096, 8192, 65_536].map(low_mib),
            [None, None, Some(960), Some(480), None]
        );
    }
}
