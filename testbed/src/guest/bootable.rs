//! A kernel with all that it needs to boot.

use std::path::Path;

use trial::units::Size;
use trial::{Facts, Result};

use super::kernel::{Module, Source};
use super::qemu::Machine;
use super::{Artifacts, PLATFORM, Payload, disk_image, initramfs};
use crate::spec::{Digest, FileSystem};

/// File systems ask the crypto layer for their checksum by name, which no module lists as a
/// dependency.
const DRIVERS: [&str; 5] =
    ["virtio_pci", "virtio_blk", "virtio_net", "crc32c_generic", "crc32c_cryptoapi"];
/// The kernel's TLS asks for its cipher by name too.
const TLS: [&str; 7] =
    ["tls", "gcm", "ctr", "ghash_generic", "aes_generic", "aesni_intel", "ghash_clmulni_intel"];

/// The guest that a kernel is to boot in.
pub(crate) struct Hardware {
    pub(crate) memory: Size,
    pub(crate) cpus: u32,
    pub(crate) file_system: FileSystem,
    pub(crate) boot_arguments: String,
}

pub(crate) struct Bootable {
    pub(crate) machine: Machine,
    pub(crate) release: String,
    /// The digest of the image and of the modules that this guest loads, which labels go by.
    pub(crate) loaded_digest: String,
    /// The same for a guest with the usual file system, so that it stands for the kernel alone.
    pub(crate) kernel_digest: String,
    pub(crate) configuration: Facts,
}

impl Bootable {
    /// `modules` replaces the folders that would be searched for modules.
    pub(crate) fn new(
        source: &Source,
        modules: Option<&Path>,
        hardware: &Hardware,
        payload: &Payload,
        artifacts: &Artifacts,
    ) -> Result<Self> {
        let kernel = source.fetch(modules, artifacts)?;
        let modules_for = |file_systems: &[FileSystem]| {
            let names: Vec<_> = file_systems.iter().map(ToString::to_string).collect();
            kernel.modules(
                &DRIVERS.into_iter().chain(names.iter().map(String::as_str)).collect::<Vec<_>>(),
            )
        };
        let scratch = payload.writable_disk.then_some(FileSystem::Ext4);
        let mut modules = modules_for(&[&[hardware.file_system], scratch.as_slice()].concat())?;
        let image = fs_err::read(&kernel.image)?;
        let digest = |modules: &[Module]| {
            modules
                .iter()
                .fold(Digest::default().add(&image), |digest, module| digest.add(&module.bytes))
                .key()
        };
        let loaded_digest = digest(&modules);
        let kernel_digest = match hardware.file_system == FileSystem::default() {
            true => loaded_digest.clone(),
            false => digest(&modules_for(&[FileSystem::default()])?),
        };
        // These stay out of the digests, so that a kernel has one label with TLS and without.
        for module in kernel.modules(if payload.kernel_tls { &TLS } else { &[] })? {
            if modules.iter().all(|loaded| loaded.name != module.name) {
                modules.push(module);
            }
        }
        // A copy is booted, so that a rebuild in the middle of a run cannot change the kernel.
        let copy = |folder: &Path| Ok(fs_err::write(folder.join(PLATFORM.image_name), &image)?);
        let machine = Machine {
            kernel: artifacts.folder("images", &digest(&[]), copy)?.join(PLATFORM.image_name),
            initramfs: initramfs::build(modules, payload, artifacts)?,
            disk: None,
            is_disk_writable: false,
            scratch: scratch.map(|_| disk_image::scratch(artifacts)).transpose()?,
            scenario_disk: (payload.scenario_disk)
                .then(|| disk_image::for_scenarios(hardware.file_system, artifacts))
                .transpose()?,
            memory: hardware.memory,
            cpus: hardware.cpus,
            append: hardware.boot_arguments.clone(),
            emulated: true,
            host_cpus: Vec::new(),
        };
        Ok(Self {
            machine,
            loaded_digest,
            kernel_digest,
            configuration: kernel.configuration(),
            release: kernel.release,
        })
    }
}
