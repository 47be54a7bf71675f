//! From a `vm` table with a FreeBSD image to its target.

use std::path::{Path, PathBuf};
use std::time::Duration;

use agent::spec::{Bases, FileSystem};
use trial::{Error, ErrorKind, Result};

use super::booted::Booted;
use super::{FreeBsd, disks};
use crate::artifacts::Artifacts;
use crate::guest::freebsd::{Drive, Settings, System, Vm};
use crate::guest::{Abilities, COUNTING_SLOWDOWN, Devices, Image, NoKvm, qemu};
use crate::ssh::{Survey, freebsd_agent};
use crate::target::guest_host::{self, Hosting};
use crate::target::{AgentChoice, Brief, Identity, TargetSettings, probe_options};

const BOOT_TIMEOUT: Duration = Duration::from_secs(120);

/// Gives `None` for an image that is to be booted as it is, and reached with the user's own ssh.
pub(in crate::target) fn prepare(
    settings: &TargetSettings,
    brief: &Brief,
    abilities: &Abilities,
    artifacts: &Artifacts,
) -> Result<Option<FreeBsd>> {
    qemu::program()?;
    let image = Image::find(settings.image.as_deref().unwrap_or(Path::new("")), brief.bases)?;
    let must = settings.needs_takeover();
    if !must && (settings.has_login_keys() || image.has_freebsd(artifacts.stop) != Ok(true)) {
        return Ok(None);
    } else if must && !image.has_freebsd(artifacts.stop)? {
        return Err(Error::input(format!(
            "{} has no FreeBSD partition; an image of another system takes `memory`, and not \
             `cache`, `filesystem`, `set` or `programs`",
            image.name()
        )));
    }
    let mut settings = settings.clone();
    let file_system = *settings.filesystem.get_or_insert(FileSystem::Ufs);
    let zfs_cache = settings.cache.filter(|_| file_system == FileSystem::Zfs);
    let tunables = Settings::new(&settings.set.clone().unwrap_or_default(), zfs_cache)?;
    let programs = settings.programs.iter().flatten().map(|name| find(name, brief.bases));
    let programs = programs.collect::<Result<Vec<_>>>()?;
    // A missing agent is told before the boot, unless the system may turn out to do without.
    let may_lack_agent = settings.agent.is_none() && !brief.equipment.agent;
    if must && !may_lack_agent {
        agent_program(&settings, brief.bases)?;
    }

    let (mut vm, survey, no_kvm) =
        match first_boot(&image, &settings, &tunables, abilities, artifacts) {
            // Such a table may be for an image that has its own login, and keeps its console shut.
            Err(error) if !must && error.kind() == ErrorKind::Environment => return Ok(None),
            Ok((vm, ..)) if !must && vm.system.has_own_login() => return Ok(None),
            booted => booted?,
        };
    let agent = match (&settings.agent, survey.check_runs_an_agent()) {
        (None, Err(_)) if may_lack_agent => None,
        (None | Some(AgentChoice::Own), Err(too_old)) => return Err(too_old),
        _ => agent_program(&settings, brief.bases)?,
    };
    vm.drives.push(Drive::Snapshot(disks::payload(agent.as_deref(), &programs, artifacts)?));
    let has_writable_disk = brief.equipment.writable_disk || brief.equipment.scenario_disk;
    if has_writable_disk {
        vm.drives.push(Drive::Snapshot(disks::blank(artifacts)?));
    }

    let (label, family) = settings.label_and_family(!brief.has_many_kernels);
    let mut identity = Identity {
        label,
        family,
        release: survey.get("osrelease").into(),
        probe_options: probe_options::of_image(&image.path, &settings),
        devices: Some(vm.system.devices),
        ..Identity::default()
    };
    let facts = [
        ("kernel", Some(["osrelease", "version"].map(|key| survey.get(key)).join(" "))),
        ("image", Some(image.description())),
        ("devices", (vm.system.devices != Devices::Virtio).then(|| vm.system.devices.to_string())),
        ("agent", agent.is_none().then(|| "none".into())),
    ];
    identity
        .fingerprint
        .extend(facts.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
    let no_tap = abilities.no_tap(artifacts.stop);
    if let (Some(reason), None) = (no_tap, &agent) {
        return Err(Error::environment(format!(
            "without an agent, the load needs a private tap device; allow /dev/net/tun and user namespaces: {reason}"
        )));
    }
    vm.counts_instructions = settings.counts_instructions();
    match vm.counts_instructions {
        true if settings.boot_timeout.is_none() => vm.boot_timeout *= COUNTING_SLOWDOWN,
        true => {}
        false => vm.cpus += u32::from(no_tap.is_some()),
    }
    Ok(Some(FreeBsd {
        outline: guest_host::outline(&settings, &image.name()),
        image_key: image.key()?,
        hosting: Hosting::new(&settings, no_kvm.as_ref(), no_tap, &mut identity)?,
        identity,
        tunables,
        vm,
        has_agent: agent.is_some(),
        has_writable_disk,
        room_to_write: brief.equipment.room_to_write,
        stop: artifacts.stop,
    }))
}

/// A machine can have /dev/kvm and yet run no guest on it, so only a boot is proof.
fn first_boot(
    image: &Image,
    settings: &TargetSettings,
    tunables: &Settings,
    abilities: &Abilities,
    artifacts: &Artifacts,
) -> Result<(Vm, Survey, Option<NoKvm>)> {
    let boot_timeout = settings.boot_timeout.map_or(BOOT_TIMEOUT, |span| span.0);
    let boot = |emulated| {
        let vm = Vm {
            system: System::of(
                image,
                tunables,
                settings.devices,
                emulated,
                boot_timeout,
                artifacts,
            )?,
            drives: Vec::new(),
            memory: guest_host::memory(settings),
            cpus: settings.cpus.unwrap_or(1),
            emulated,
            counts_instructions: false,
            boot_timeout,
        };
        let booted = Booted::new(&vm, false, &[], artifacts.stop);
        let survey =
            booted.map_err(|error| error.if_of(ErrorKind::Subject, Error::environment))?.survey;
        Ok((vm, survey))
    };
    if settings.counts_instructions() {
        return boot(true).map(|(vm, survey)| (vm, survey, Some(NoKvm::Counting)));
    }
    let settled = abilities.no_kvm.get().filter(|_| settings.kvm.is_none());
    let ((vm, survey), no_kvm) = match settled {
        Some(no_kvm) => (boot(no_kvm.is_some())?, no_kvm.clone()),
        None => NoKvm::boot_as_wished(settings.kvm, boot)?,
    };
    if settings.kvm.is_none() {
        abilities.no_kvm.get_or_init(|| no_kvm.clone());
    }
    Ok((vm, survey, no_kvm))
}

fn find(name: &str, bases: &Bases) -> Result<PathBuf> {
    bases.find(Path::new(name)).filter(|path| path.is_file()).ok_or_else(|| {
        Error::input(format!("there is no file {name}; a FreeBSD guest takes programs and packages by their paths here"))
    })
}

fn agent_program(settings: &TargetSettings, bases: &Bases) -> Result<Option<PathBuf>> {
    match &settings.agent {
        Some(AgentChoice::Without) => Ok(None),
        Some(AgentChoice::Program(path)) => find(path, bases).map(Some),
        Some(AgentChoice::Own) | None => freebsd_agent::find().map(Some),
    }
}
