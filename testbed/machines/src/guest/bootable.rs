//! A kernel with all that it needs to boot.

use std::path::Path;

use agent::spec::{Digest, FileSystem};
use trial::units::Size;
use trial::{ErrorKind, Facts, Result};

use super::linux::Vm;
use super::{Payload, disk_image, initramfs};
use crate::artifacts::Artifacts;
use crate::kernel::Source;
use crate::platform::PLATFORM;

/// File systems ask the crypto layer for their checksum by name, which no module lists as a
/// dependency.
const DRIVERS: [&str; 5] =
    ["virtio_pci", "virtio_blk", "virtio_net", "crc32c_generic", "crc32c_cryptoapi"];
/// The kernel's TLS asks for its cipher by name too.
const TLS: [&str; 7] =
    ["tls", "gcm", "ctr", "ghash_generic", "aes_generic", "aesni_intel", "ghash_clmulni_intel"];
/// A link's device, and what users set their TCP to.
const LINK: [&str; 4] = ["tun", "tcp_bbr", "sch_fq", "sch_fq_codel"];

/// The guest that a kernel is to boot in.
pub(crate) struct Hardware {
    pub memory: Size,
    pub low_memory: Option<Size>,
    pub cpus: u32,
    pub file_system: FileSystem,
    pub boot_arguments: String,
}

pub(crate) struct Bootable {
    pub vm: Vm,
    pub release: String,
    /// The digest of the image and of the modules that this guest loads, which labels go by.
    pub digest: String,
    pub configuration: Facts,
}

/// The most that a kernel takes for itself at boot.
const KERNEL_BYTES: u64 = 64 << 20;

impl Bootable {
    /// Raises its memory if need be. A kernel unpacks its initramfs into half of what that leaves free.
    pub(crate) fn make_room_for_initramfs(&mut self) -> Result<()> {
        let needed = KERNEL_BYTES + 3 * fs_err::metadata(&self.vm.initramfs)?.len();
        self.vm.memory = self.vm.memory.max(Size(needed.next_multiple_of(1 << 20)));
        Ok(())
    }

    pub(crate) fn count_instructions(&mut self) {
        let (option, arguments) = PLATFORM.counting_boot_arguments;
        self.vm.counts_instructions = true;
        if self.configuration.get(option).is_some_and(|value| value == "y") {
            self.vm.append.insert_str(0, &format!("{arguments} "));
        }
    }

    /// `modules` replaces the folders that would be searched for modules.
    pub(crate) fn new(
        source: &Source,
        modules: Option<&Path>,
        hardware: &Hardware,
        payload: &Payload,
        artifacts: &Artifacts,
    ) -> Result<Self> {
        let kernel = source.fetch(modules, artifacts)?;
        let scratch = payload.writable_disk.then_some(FileSystem::Ext4);
        let file_systems = [hardware.file_system].into_iter().chain(scratch);
        let file_systems = Vec::from_iter(file_systems.map(|kind| kind.to_string()));
        let names = DRIVERS.into_iter().chain(file_systems.iter().map(String::as_str));
        let (mut modules, image) =
            (kernel.modules(&Vec::from_iter(names))?, fs_err::read(&kernel.image)?);
        let mut digest = Digest::default();
        let image_key = digest.add(&image).key();
        let digest =
            modules.iter().fold(&mut digest, |digest, module| digest.add(&module.bytes)).key();
        let mut other_disks = Vec::new();
        for kind in
            [FileSystem::Xfs, FileSystem::Btrfs].into_iter().filter(|_| payload.other_file_systems)
        {
            // The host may lack its mkfs, and the result says which file systems were tried.
            match disk_image::for_scenarios(kind, artifacts) {
                Err(error) if error.kind() == ErrorKind::Environment => {}
                image => other_disks.push((kind, image?)),
            }
        }
        // These stay out of the digest, so that a kernel has one label for all kinds of trial.
        let others = Vec::from_iter(other_disks.iter().map(|(kind, _)| kind.to_string()));
        let mut extras = Vec::from_iter(others.iter().map(String::as_str));
        extras.extend(TLS.iter().filter(|_| payload.kernel_tls));
        extras.extend(LINK.iter().filter(|_| payload.link));
        for module in kernel.modules(&extras)? {
            if modules.iter().all(|loaded| loaded.name != module.name) {
                modules.push(module);
            }
        }
        // A copy is booted, so that a rebuild in the middle of a run cannot change the kernel.
        let copy = |folder: &Path| Ok(fs_err::write(folder.join(PLATFORM.image_name), &image)?);
        let vm = Vm {
            kernel: artifacts.folder("images", &image_key, copy)?.join(PLATFORM.image_name),
            initramfs: initramfs::build(modules, payload, artifacts)?,
            disk: None,
            is_disk_writable: false,
            is_disk_null: false,
            scratch: scratch.map(|_| disk_image::scratch(artifacts)).transpose()?,
            scenario_disk: (payload.scenario_disk)
                .then(|| disk_image::for_scenarios(hardware.file_system, artifacts))
                .transpose()?,
            other_disks,
            memory: hardware.memory,
            low_memory: hardware.low_memory,
            cpus: hardware.cpus,
            append: hardware.boot_arguments.clone(),
            emulated: true,
            counts_instructions: false,
            skips_idle_time: payload.link,
            only_counts_reads: false,
        };
        Ok(Self { vm, digest, configuration: kernel.configuration(), release: kernel.release })
    }
}
