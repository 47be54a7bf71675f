//! Sandboxes in which trials end at once, with stand-ins for QEMU, ssh, servers and kernels.

use std::fs;

use crate::support::Sandbox;

pub(super) const INPUTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/released/inputs");
const STAND_INS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/released/stand-ins");

/// Each with the module that it depends on.
const MODULES: [(&str, &str); 9] = [
    ("virtio", ""),
    ("virtio_pci", "virtio"),
    ("virtio_blk", "virtio"),
    ("virtio_net", "virtio"),
    ("crc32c_generic", ""),
    ("jbd2", ""),
    ("ext4", "jbd2"),
    ("xfs", ""),
    ("btrfs", ""),
];

/// Has the machine's real programs on its path.
pub(super) fn sandbox() -> Sandbox {
    sandbox_with_path(&std::env::var("PATH").unwrap())
}

/// Has the stand-ins on its path, the files of `inputs`, the kernels `vmlinuz-1` and `vmlinuz-3`
/// with their `modules`, and `vmlinuz-2`, which is no kernel.
pub(super) fn sandbox_with_stand_ins() -> Sandbox {
    let sandbox = sandbox_with_path(&format!("{STAND_INS}:{}", std::env::var("PATH").unwrap()));
    for input in fs::read_dir(INPUTS).unwrap().map(Result::unwrap) {
        if input.path().is_file() {
            fs::copy(input.path(), sandbox.path(input.file_name())).unwrap();
        }
    }
    sandbox.write("vmlinuz-1", kernel("1.0.0-stand-in"));
    sandbox.write("vmlinuz-2", "");
    sandbox.write("vmlinuz-3", kernel("3.0.0-stand-in"));
    fs::create_dir(sandbox.path("modules")).unwrap();
    for (name, dependency) in MODULES {
        sandbox.write(&format!("modules/{name}.ko"), module(name, dependency));
    }
    sandbox
}

fn sandbox_with_path(path: &str) -> Sandbox {
    // The width keeps `--help` from wrapping its lines.
    Sandbox::launched_by(
        &shlex::try_join(["env", &format!("PATH={path}"), "COLUMNS=10000"]).unwrap(),
    )
}

/// Only the x86 boot protocol's magic number, and its pointer to the release.
fn kernel(release: &str) -> Vec<u8> {
    [&[0; 0x202][..], b"HdrS", &[0; 8], &16_u16.to_le_bytes(), release.as_bytes(), &[0]].concat()
}

/// A 64-bit ELF file with only a `.modinfo` section, which also holds the sections' names.
fn module(name: &str, dependency: &str) -> Vec<u8> {
    const HEADER_BYTES: u8 = 64;
    const STRING_TABLE: u8 = 3;
    let information = format!("\0.modinfo\0name={name}\0depends={dependency}\0");

    let mut header = [0; HEADER_BYTES as usize];
    header[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    header[40] = HEADER_BYTES; // e_shoff
    header[58] = HEADER_BYTES; // e_shentsize
    header[60] = 2; // e_shnum
    header[62] = 1; // e_shstrndx

    let null_section = [0; HEADER_BYTES as usize];
    let mut section = null_section;
    section[0] = 1; // sh_name
    section[4] = STRING_TABLE; // sh_type
    section[24] = 3 * HEADER_BYTES; // sh_offset
    section[32] = information.len().try_into().unwrap(); // sh_size
    [&header[..], &null_section, &section, information.as_bytes()].concat()
}
