//! From a `vm` table to one target for each of its kernels.

use std::time::Duration;

use trial::units::Size;
use trial::{Error, ErrorKind, Facts, Result, version_order};

use super::{BOOT_TIMEOUT, Vm};
use crate::guest::kernel::Source;
use crate::guest::{
    Abilities, Artifacts, Bootable, Hardware, NoKvm, Payload, qemu, start_tap_owner,
};
use crate::spec::{Bases, Program, SHELL};
use crate::sys::{self, CpuSplit};
use crate::target::{Brief, Hooks, Identity, Outline, TargetSettings, probe_options};

/// What a guest gets beyond the cache asked for. Debian's 7.3 and the initramfs take about 100 MiB.
const MEMORY_BESIDE_CACHE: u64 = 160 << 20;
/// What a kernel and its initramfs take at least, which only lengthens the warm-up if it is too low.
const LEAST_KERNEL_BYTES: u64 = 48 << 20;

fn sources(settings: &TargetSettings, bases: &Bases) -> Result<Vec<Source>> {
    let mut sources =
        settings.kernel.as_ref().map_or(Ok(Vec::new()), |choice| choice.sources(bases))?;
    for source in &mut sources {
        if let (Source::Git(build), Some(_)) = (source, settings.cgroup) {
            build.add_control_groups();
        }
    }
    Ok(sources)
}

pub(crate) fn memory(settings: &TargetSettings) -> Size {
    settings.memory.unwrap_or(Size(
        settings.cache.map_or(0, |cache| cache.0).saturating_add(MEMORY_BESIDE_CACHE),
    ))
}

pub(crate) fn outline(settings: &TargetSettings, name: &str) -> Outline {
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
        host_memory_bytes: memory.0,
        typical_start: Duration::from_secs(5),
        typical_peak_rps: 3000.0,
        typical_bytes_per_s: 2e8,
    }
}

pub(crate) fn outlines(settings: &TargetSettings, bases: &Bases) -> Result<Vec<Outline>> {
    let mut names: Vec<_> = sources(settings, bases)?.iter().map(Source::name).collect();
    names.sort_by(|a, b| version_order(a, b));
    Ok(names.iter().map(|name| outline(settings, name)).collect())
}

/// The targets come in version order. A kernel that cannot be used still gives a target, whose trials fail.
pub(crate) fn prepare(
    settings: &TargetSettings,
    brief: &Brief,
    abilities: &Abilities,
    artifacts: &Artifacts,
) -> Result<Vec<Vm>> {
    qemu::program()?;
    let sources = sources(settings, brief.bases)?;
    let payload = payload(settings, brief)?;
    let hardware = Hardware {
        memory: memory(settings),
        cpus: settings.cpus.unwrap_or(1),
        file_system: settings.filesystem.unwrap_or_default(),
        boot_arguments: settings.append.clone().unwrap_or_default(),
    };
    let modules = settings.modules.as_ref().map(|folder| {
        brief
            .bases
            .find(folder)
            .ok_or_else(|| Error::input(format!("there is no modules folder {}", folder.display())))
    });
    let modules = modules.transpose()?;
    let no_tap = abilities.no_tap.get_or_init(|| start_tap_owner(artifacts.stop).err());
    let cpus = sys::split_cpus()?;

    let mut bootables = Vec::new();
    for source in &sources {
        bootables.push(
            match Bootable::new(source, modules.as_deref(), &hardware, &payload, artifacts) {
                Err(error) if error.kind() != ErrorKind::Subject => return Err(error),
                bootable => bootable,
            },
        );
    }
    let boot_timeout = settings.boot_timeout.map_or(BOOT_TIMEOUT, |span| span.0);
    let no_kvm = abilities.settle_kvm(
        settings.kvm,
        boot_timeout,
        bootables.iter().flatten(),
        artifacts.stop,
    )?;
    let mut targets = Vec::new();
    for (source, bootable) in sources.iter().zip(bootables) {
        let release = bootable.as_ref().map_or_else(
            |_| source.exact_name(artifacts),
            |bootable| Ok(bootable.release.clone()),
        )?;
        let (label, family) =
            settings.label_and_family(sources.len() == 1 && !brief.has_many_kernels);
        let mut target = Vm {
            outline: outline(settings, &release),
            identity: Identity {
                label,
                family,
                release,
                probe_options: probe_options::of_guest(source, modules.as_deref(), settings),
                ..Identity::default()
            },
            settings: settings.clone(),
            bootable,
            is_built: matches!(source, Source::Git(_)),
            programs: payload.programs.clone(),
            room_to_write: brief.equipment.room_to_write,
            generator_inside: no_tap.is_some(),
            cpus: cpus.clone(),
            boot_failures: Default::default(),
            standby: Default::default(),
        };
        target.fit_to_host(no_kvm.as_ref(), no_tap.as_ref(), (!brief.only_counts).then_some(&cpus));
        targets.push(target);
    }
    // One that is unusable goes by its file's or its tag's name, which has words before the version.
    let version = |target: &Vm| {
        target.identity.release.trim_start_matches(|c: char| !c.is_ascii_digit()).to_owned()
    };
    targets.sort_by(|a, b| version_order(&version(a), &version(b)));
    Ok(targets)
}

fn payload(settings: &TargetSettings, brief: &Brief) -> Result<Payload> {
    let mut equipment = brief.equipment.clone();
    equipment.programs.extend(settings.programs.iter().flatten().map(Program::named));
    if settings.hooks() != Hooks::default() {
        equipment.programs.push(Program::named(SHELL));
    }
    Payload::new(equipment)
}

impl Vm {
    /// Settles how the guest runs on this machine, and with that its identity. Without `cpus`, it
    /// may use any.
    fn fit_to_host(
        &mut self,
        no_kvm: Option<&NoKvm>,
        no_tap: Option<&Error>,
        cpus: Option<&CpuSplit>,
    ) {
        self.identity.fingerprint = fingerprint(&self.settings);
        let Ok(Bootable { machine, loaded_digest, release, .. }) = &mut self.bootable else {
            return;
        };
        machine.emulated = no_kvm.is_some();
        let Identity { fingerprint, notices, .. } = &mut self.identity;
        fingerprint.insert("kernel".into(), format!("{release} {loaded_digest}"));
        if let Some(reason) = no_kvm {
            fingerprint.insert("emulated".into(), "yes".into());
            notices.push(reason.notice());
        }
        match no_tap {
            None => machine.host_cpus = cpus.map(|cpus| cpus.subject.clone()).unwrap_or_default(),
            Some(reason) => {
                machine.cpus += 1;
                put_generator_inside(&mut self.identity, reason);
            }
        }
    }
}

pub(crate) fn put_generator_inside(identity: &mut Identity, reason: &Error) {
    identity.fingerprint.insert("generator".into(), "inside the guest".into());
    identity.notices.push(format!(
        "The load generator runs inside the guest, on an extra CPU and in the guest's memory, \
         because there can be no private tap device ({reason})."
    ));
}

/// Settings are left out unless given, so that adding one to coldserve changes no stored label.
pub(crate) fn fingerprint(settings: &TargetSettings) -> Facts {
    let group = settings.cgroup.unwrap_or_default();
    let facts = [
        ("memory", Some(memory(settings).to_string())),
        ("disk", Some(settings.disk.to_string())),
        ("cpus", Some(settings.cpus.unwrap_or(1).to_string())),
        ("file system", Some(settings.filesystem.unwrap_or_default().to_string())),
        ("cache", settings.cache.map(|cache| cache.to_string())),
        ("boot arguments", settings.append.clone()),
        (
            "read-ahead",
            settings.own_read_ahead.filter(|&own| own).map(|_| "the kernel's own".into()),
        ),
        ("cgroup memory", group.memory.map(|memory| memory.to_string())),
        ("cgroup disk", group.disk.is_throttled().then(|| group.disk.to_string())),
    ];
    let given = facts.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    given
        .chain(settings.hooks().facts())
        .chain(settings.set.clone().unwrap_or_default().0)
        .collect()
}
