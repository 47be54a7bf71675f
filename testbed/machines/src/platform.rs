use object::read::elf::{ElfFile64, ProgramHeader};

/// All that depends on a guest's system and architecture.
pub(crate) struct Platform {
    pub(crate) qemu: &'static str,
    /// Debian's package that has that QEMU.
    pub(crate) qemu_package: &'static str,
    pub(crate) machine: &'static str,
    pub(crate) emulated_cpu: &'static str,
    /// Makes that one a model for which a kernel needs no mitigations, which are slow to emulate.
    pub(crate) cpu_without_speculation: &'static str,
    pub(crate) boot_arguments: &'static str,
    /// What a guest whose clock counts instructions has besides.
    pub(crate) counting_cpu_features: &'static str,
    /// These are only for a kernel that has this option.
    pub(crate) counting_boot_arguments: (&'static str, &'static str),
    /// The second serial port, as the guest names it. The first is the console.
    pub(crate) agent_port: &'static str,
    /// The kernel's image: its name, which is also make's target, and its place in a build tree.
    pub(crate) image_name: &'static str,
    pub(crate) image_in_tree: &'static str,
    /// Reads the kernel's release from an image, or tells what is wrong with it.
    pub(crate) release_in: fn(&[u8]) -> Result<String, &'static str>,
}

/// Linux on x86-64.
pub(crate) const PLATFORM: Platform = Platform {
    qemu: "qemu-system-x86_64",
    qemu_package: "qemu-system-x86",
    machine: "pc",
    // The host's libraries may need x86-64-v2. Fuller models are slower to emulate.
    emulated_cpu: "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand",
    // An Atom of 2011, which runs its instructions in order.
    cpu_without_speculation: "vendor=GenuineIntel,family=6,model=54",
    // A panic reboots at once, which ends QEMU. The timer checks misfire on a busy or emulated CPU.
    // The ciphers' self-tests take a tenth of an emulated boot.
    boot_arguments: "console=ttyS0 quiet panic=-1 no_timer_check tsc=reliable psi=1 cryptomgr.notests",
    // A cipher in software would be nearly all of the count of a request over TLS.
    counting_cpu_features: "+aes,+pclmulqdq",
    // Calibrating that timer is a busy wait, which takes half of such a boot. The HPET serves as well,
    // but a kernel finds it by ACPI. Without that there is only the PIT, which is too coarse for a profile.
    counting_boot_arguments: ("CONFIG_ACPI", "nolapic_timer"),
    agent_port: "/dev/ttyS1",
    image_name: "bzImage",
    image_in_tree: "arch/x86/boot/bzImage",
    release_in,
};

fn release_in(image: &[u8]) -> Result<String, &'static str> {
    const NO_KERNEL: &str = "is not a kernel: it is neither a bzImage nor a vmlinux for x86-64";
    let Ok(elf) = ElfFile64::<object::Endianness>::parse(image) else {
        return release_in_bzimage(image).ok_or(NO_KERNEL);
    };
    let banner = b"Linux version ";
    let mut places = memchr::memmem::find_iter(image, banner);
    let release =
        places.find_map(|place| release_at(&image[place + banner.len()..])).ok_or(NO_KERNEL)?;
    has_pvh_entry(&elf).then_some(release).ok_or(
        "is a vmlinux that QEMU cannot start; build it with CONFIG_PVH, or name arch/x86/boot/bzImage",
    )
}

/// QEMU enters an ELF kernel where Xen's note 18 says.
fn has_pvh_entry(elf: &ElfFile64) -> bool {
    let lists =
        elf.elf_program_headers().iter().map(|header| header.notes(elf.endian(), elf.data()));
    let mut notes = lists.flatten().flatten().flat_map(|notes| notes.map_while(Result::ok));
    notes.any(|note| note.name() == b"Xen" && note.n_type(elf.endian()) == 18)
}

/// Follows the x86 boot protocol's pointer to the version string.
fn release_in_bzimage(image: &[u8]) -> Option<String> {
    const SETUP: usize = 0x200;
    let header = image.get(SETUP..SETUP + 16).filter(|header| &header[2..6] == b"HdrS")?;
    release_at(image.get(SETUP + usize::from(u16::from_le_bytes([header[14], header[15]]))..)?)
}

fn release_at(version: &[u8]) -> Option<String> {
    let word = version.iter().take_while(|byte| byte.is_ascii_graphic()).take(64);
    let release: String = word.map(|&byte| char::from(byte)).collect();
    release.starts_with(|c: char| c.is_ascii_digit()).then_some(release)
}
