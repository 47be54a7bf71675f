//! From a `vm` table to one target for each of its kernels.

use agent::spec::{Bases, FileSystem, Program, SHELL};
use trial::{Error, ErrorKind, Result, version_order};

use super::{BOOT_TIMEOUT, Linux};
use crate::artifacts::Artifacts;
use crate::guest::{Abilities, Bootable, Hardware, NoKvm, Payload, qemu};
use crate::kernel::Source;
use crate::target::guest_host::{Hosting, low_memory, memory, outline};
use crate::target::{Brief, Hooks, Identity, Outline, TargetSettings, probe_options};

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
) -> Result<Vec<Linux>> {
    qemu::program()?;
    let mut sources = sources(settings, brief.bases)?;
    for source in sources.iter_mut().filter(|_| brief.equipment.link) {
        if let Source::Git(build) = source {
            build.add_link();
        }
    }
    let payload = payload(settings, brief)?;
    let is_written = brief.catalog.recipe().has_contents() || brief.equipment.room_to_write > 0;
    if settings.has_null_disk()
        && (is_written || settings.filesystem.unwrap_or_default() != FileSystem::Ext4)
    {
        return Err(Error::input(
            "`null_disk` needs ext4, `contents = \"none\"`, and no writes to the file set; remove it, or change those",
        ));
    }
    // Clearing a page would write to it.
    let no_clearing = settings.has_null_disk().then_some("init_on_alloc=0");
    let hardware = Hardware {
        memory: memory(settings),
        low_memory: low_memory(settings),
        cpus: settings.cpus.unwrap_or(1),
        file_system: settings.filesystem.unwrap_or_default(),
        boot_arguments: Vec::from_iter(no_clearing.into_iter().chain(settings.append.as_deref()))
            .join(" "),
    };
    let modules = settings.modules.as_ref().map(|folder| {
        brief
            .bases
            .find(folder)
            .ok_or_else(|| Error::input(format!("there is no modules folder {}", folder.display())))
    });
    let modules = modules.transpose()?;
    let no_tap = abilities.no_tap(artifacts.stop);

    let mut bootables = Vec::new();
    for source in &sources {
        bootables.push(
            match Bootable::new(source, modules.as_deref(), &hardware, &payload, artifacts) {
                Err(error) if error.kind() != ErrorKind::Subject => return Err(error),
                bootable => bootable,
            },
        );
    }
    // With only a `cache`, the ballast takes up any memory that is added.
    let mut open = bootables.iter_mut().flatten().filter(|_| settings.memory.is_none());
    open.try_for_each(Bootable::make_room_for_initramfs)?;
    let boot_timeout = settings.boot_timeout.map_or(BOOT_TIMEOUT, |span| span.0);
    let (counts, usable) = (settings.counts_instructions(), bootables.iter().flatten());
    let no_kvm = match counts {
        true if brief.equipment.link => Some(NoKvm::VirtualTime),
        true => Some(NoKvm::Counting),
        false => abilities.settle_kvm(settings.kvm, boot_timeout, usable, artifacts.stop)?,
    };
    let mut targets = Vec::new();
    for (source, mut bootable) in sources.iter().zip(bootables) {
        let release = bootable.as_ref().map_or_else(
            |_| source.exact_name(artifacts),
            |bootable| Ok(bootable.release.clone()),
        )?;
        let (label, family) =
            settings.label_and_family(sources.len() == 1 && !brief.has_many_kernels);
        let probe_options = probe_options::of_guest(source, modules.as_deref(), settings);
        let mut identity =
            Identity { label, family, release, probe_options, ..Identity::default() };
        bootable.iter_mut().filter(|_| counts).for_each(Bootable::count_instructions);
        match &mut bootable {
            Ok(Bootable { vm, release, digest, .. }) => {
                (vm.emulated, vm.only_counts_reads) = (no_kvm.is_some(), brief.only_counts_reads);
                vm.cpus += u32::from(no_tap.is_some() && !counts);
                identity.fingerprint.insert("kernel".into(), format!("{release} {digest}"));
            }
            // Only a commit that does not build says anything about a kernel.
            Err(flaw) if !matches!(source, Source::Git(_)) => identity.flaw = Some(flaw.clone()),
            Err(_) => {}
        }
        let mut hosting = Hosting::new(settings, no_kvm.as_ref(), no_tap, &mut identity)?;
        hosting.awaits_idle &= !brief.equipment.link;
        targets.push(Linux {
            outline: outline(settings, &identity.release),
            hosting,
            identity,
            bootable,
            programs: payload.programs.clone(),
            room_to_write: brief.equipment.room_to_write,
            boot_failures: Default::default(),
            stop: artifacts.stop,
        });
    }
    // One that is unusable goes by its file's or its tag's name, which has words before the version.
    let version = |target: &Linux| {
        target.identity.release.trim_start_matches(|c: char| !c.is_ascii_digit()).to_owned()
    };
    targets.sort_by(|a, b| version_order(&version(a), &version(b)));
    Ok(targets)
}

fn payload(settings: &TargetSettings, brief: &Brief) -> Result<Payload> {
    let mut equipment = brief.equipment.clone();
    equipment.other_file_systems &= settings.filesystem.is_none();
    equipment.programs.extend(settings.programs.iter().flatten().map(Program::named));
    if settings.hooks() != Hooks::default() {
        equipment.programs.push(Program::named(SHELL));
    }
    Payload::new(equipment)
}
