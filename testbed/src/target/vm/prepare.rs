//! From a `vm` table to one target for each of its kernels.

use std::path::Path;
use std::time::Duration;

use trial::units::Size;
use trial::{Error, ErrorKind, Facts, Result, version_order};

use super::cargo::Cargo;
use super::qemu::{self, Machine};
use super::{Abilities, Bootable, Vm, disk_image, initramfs, start_generator};
use crate::Experiment;
use crate::cache::{Cache, Digest};
use crate::experiment::TargetSettings;
use crate::kernel::Source;
use crate::sys::{self, CpuSplit};
use crate::target::{Identity, Outline};

/// What a guest gets beyond the cache asked for. Debian's 7.3 and the initramfs take about 100 MiB.
const MEMORY_BESIDE_CACHE: u64 = 160 << 20;
/// What they take at least, which only lengthens the warm-up if it is too low.
const LEAST_KERNEL_BYTES: u64 = 48 << 20;

/// File systems ask the crypto layer for their checksum by name, which no module lists as a
/// dependency.
const DRIVERS: [&str; 5] =
    ["virtio_pci", "virtio_blk", "virtio_net", "crc32c_generic", "crc32c_cryptoapi"];

pub(super) const EMULATED: &str = "Emulated: this machine has no working KVM. Page-cache counts and disk-bound \
                        throughput hold; CPU-bound times do not.";

fn sources(settings: &TargetSettings, experiment: &Experiment) -> Result<Vec<Source>> {
    settings.kernel.as_ref().map_or(Ok(Vec::new()), |choice| choice.sources(experiment))
}

fn memory(settings: &TargetSettings) -> Size {
    settings.memory.unwrap_or(Size(settings.cache.map_or(0, |cache| cache.0) + MEMORY_BESIDE_CACHE))
}

fn outline(settings: &TargetSettings, name: &str) -> Outline {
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
        expects_pressure: settings.pressure.unwrap_or(true),
        hooks: settings.hooks(),
        extra_disk_copies: 1,
        typical_start: Duration::from_secs(5),
        typical_peak_rps: 3000.0,
    }
}

pub(crate) fn outlines(settings: &TargetSettings, experiment: &Experiment) -> Result<Vec<Outline>> {
    let mut names: Vec<_> = sources(settings, experiment)?.iter().map(Source::name).collect();
    names.sort_by(|a, b| version_order(a, b));
    Ok(names.iter().map(|name| outline(settings, name)).collect())
}

/// In version order. A kernel that cannot be used still gives a target, whose trials fail.
pub(crate) fn prepare(
    settings: &TargetSettings,
    experiment: &Experiment,
    abilities: &Abilities,
    cache: &Cache,
) -> Result<Vec<Vm>> {
    qemu::program()?;
    let sources = sources(settings, experiment)?;
    let cargo = Cargo::new(settings, experiment)?;
    let modules = settings.modules.as_ref().map(|folder| {
        experiment
            .find(folder)
            .ok_or_else(|| Error::input(format!("there is no modules folder {}", folder.display())))
    });
    let modules = modules.transpose()?;
    let no_tap = abilities.no_tap.get_or_init(|| start_generator(cache.stop).err());
    let cpus = sys::split_cpus()?;

    let mut bootables = Vec::new();
    for source in &sources {
        bootables.push(match bootable(source, settings, modules.as_deref(), &cargo, cache) {
            Err(error) if error.kind() != ErrorKind::Subject => return Err(error),
            bootable => bootable,
        });
    }
    abilities.try_kvm(bootables.iter().flatten(), cache.stop)?;
    let mut targets = Vec::new();
    for (source, bootable) in sources.iter().zip(bootables) {
        let release = bootable
            .as_ref()
            .map_or_else(|_| source.exact_name(cache), |bootable| Ok(bootable.release.clone()))?;
        let (label, family) = match sources.len() {
            1 if !abilities.has_many_kernels => (settings.label.clone(), None),
            _ => (None, settings.label.clone()),
        };
        let mut target = Vm {
            outline: outline(settings, &release),
            identity: Identity {
                label,
                family,
                release,
                probe_options: probe_options(source, settings),
                ..Identity::default()
            },
            settings: settings.clone(),
            bootable,
            programs: cargo.programs.clone(),
            generator_inside: no_tap.is_some(),
            cpus: cpus.clone(),
            boot_failures: Default::default(),
        };
        target.fit_to_host(abilities, &cpus);
        targets.push(target);
    }
    // One that is unusable goes by its file's or its tag's name, which has words before the version.
    let version = |target: &Vm| {
        target.identity.release.trim_start_matches(|c: char| !c.is_ascii_digit()).to_owned()
    };
    targets.sort_by(|a, b| version_order(&version(a), &version(b)));
    Ok(targets)
}

fn probe_options(source: &Source, settings: &TargetSettings) -> Vec<String> {
    let tunables = settings.set.clone().unwrap_or_default().0;
    let options = [("--kernel", source.argument())]
        .into_iter()
        .chain(settings.append.clone().map(|arguments| ("--append", arguments)))
        .chain(tunables.iter().map(|(path, value)| ("--set", format!("{path}={value}"))));
    options.flat_map(|(flag, value)| [flag.to_owned(), value]).collect()
}

pub(super) fn bootable(
    source: &Source,
    settings: &TargetSettings,
    modules: Option<&Path>,
    cargo: &Cargo,
    cache: &Cache,
) -> Result<Bootable> {
    let kernel = source.fetch(modules, cache)?;
    let file_system = settings.filesystem.unwrap_or_default().to_string();
    let modules = kernel.modules(
        &[&DRIVERS[..], &[&file_system], if cargo.has_commands { &["ext4"] } else { &[] }].concat(),
    )?;
    let mut digest = Digest::default();
    // A copy is booted, so that a rebuild in the middle of a run cannot change the kernel.
    let image = fs_err::read(&kernel.image)?;
    let copy = |folder: &Path| Ok(fs_err::write(folder.join("bzImage"), &image)?);
    let image = cache.folder("images", &digest.add(&image).key(), copy)?.join("bzImage");
    for module in &modules {
        digest.add(&module.bytes);
    }
    let machine = Machine {
        initramfs: initramfs::build(modules, cargo, cache)?,
        kernel: image,
        disk: None,
        scratch: cargo.has_commands.then(|| disk_image::scratch(cache)).transpose()?,
        memory: memory(settings),
        cpus: settings.cpus.unwrap_or(1),
        append: settings.append.clone().unwrap_or_default(),
        emulated: true,
        host_cpus: Vec::new(),
    };
    Ok(Bootable {
        machine,
        digest: digest.key(),
        configuration: kernel.configuration(),
        release: kernel.release,
    })
}

impl Vm {
    /// Settles how the guest runs on this machine, and with that its identity.
    fn fit_to_host(&mut self, abilities: &Abilities, cpus: &CpuSplit) {
        self.identity.fingerprint = fingerprint(&self.settings);
        let Ok(Bootable { machine, digest, release, .. }) = &mut self.bootable else { return };
        let kvm = abilities.kvm.get() == Some(&true);
        machine.emulated = !kvm;
        let Identity { fingerprint, notices, .. } = &mut self.identity;
        fingerprint.insert("kernel".into(), format!("{release} {digest}"));
        if machine.emulated {
            fingerprint.insert("emulated".into(), "yes".into());
            notices.push(EMULATED.into());
        }
        match abilities.no_tap.get().and_then(Option::as_ref) {
            None => machine.host_cpus.clone_from(&cpus.subject),
            Some(reason) => {
                machine.cpus += 1;
                fingerprint.insert("generator".into(), "inside the guest".into());
                notices.push(format!(
                    "The load generator runs inside the guest, on an extra CPU and in the guest's memory, \
                     because there can be no private tap device ({reason})."
                ));
            }
        }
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
        ("boot arguments", settings.append.clone()),
        ("cgroup memory", group.memory.map(|memory| memory.to_string())),
        ("cgroup disk", group.disk.is_throttled().then(|| group.disk.to_string())),
    ];
    let given = facts.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    given
        .chain(settings.hooks().facts())
        .chain(settings.set.clone().unwrap_or_default().0)
        .collect()
}
