//! A guest's first process: mounts, loads modules, and starts an agent on a serial port.

use std::ffi::CString;
use std::fs::Permissions;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::process::Command;

use nix::kmod::init_module;
use nix::mount::MsFlags;
use nix::sys::reboot::{RebootMode, reboot};
use nix::sys::termios::{self, ControlFlags, SetArg};
use trial::{Context, Error, Result};

use super::{COMPLAINT, MODULES, arguments, mount};
use crate::spec::guest_layout::CGROUP_ROOT;

const SEARCH_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Starts `agent` on the serial port `port`, and shuts the guest down when it ends.
pub fn be_init(agent: Command, port: &str) {
    if let Err(error) = boot(agent, port) {
        eprintln!("{COMPLAINT}{error}");
    }
    let _ = termios::tcdrain(std::io::stderr());
    // This ends QEMU. If it fails, the end of the first process does so through a panic.
    let _ = reboot(RebootMode::RB_AUTOBOOT);
}

fn boot(mut agent: Command, port: &str) -> Result<()> {
    for (point, kind, option) in
        [("/proc", "proc", "PROC_FS"), ("/sys", "sysfs", "SYSFS"), ("/dev", "devtmpfs", "DEVTMPFS")]
    {
        mount(kind, point, kind, MsFlags::empty())
            .context(format_args!("the kernel needs CONFIG_{option}"))?;
    }
    // Optional: what needs one of these says so when it is missing.
    for (point, kind) in [
        (CGROUP_ROOT, "cgroup2"),
        ("/sys/kernel/debug", "debugfs"),
        ("/sys/kernel/tracing", "tracefs"),
        ("/dev/shm", "tmpfs"),
    ] {
        let _ = mount(kind, point, kind, MsFlags::empty());
    }
    // A tmpfs would hide what came from the host's /tmp, and the root is in memory as it is.
    if std::fs::set_permissions("/tmp", Permissions::from_mode(0o1777)).is_err() {
        let _ = mount("tmpfs", "/tmp", "tmpfs", MsFlags::empty());
    }
    load_modules()?;
    let port = open_raw(port).context("the kernel needs CONFIG_SERIAL_8250 with two ports")?;

    agent.env_clear().env("PATH", SEARCH_PATH).stdin(port.try_clone()?).stdout(port);
    let status = agent.status().context("cannot start the agent")?;
    Err(Error::subject(format!("the agent ended with {status}")))
}

fn load_modules() -> Result<()> {
    let mut paths: Vec<_> = std::fs::read_dir(MODULES)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    for path in paths {
        let image = fs_err::read(&path)?;
        // The file would otherwise stay in memory.
        fs_err::remove_file(&path)?;
        let name = path.to_string_lossy();
        let parameters = arguments::of_module(name.split_once('-').map_or("", |(_, name)| name));
        match init_module(&image, &CString::new(parameters).unwrap_or_default()) {
            // The second is a cipher for instructions that this CPU lacks.
            Err(nix::Error::EEXIST | nix::Error::ENODEV) => {}
            result => result
                .context(format_args!("cannot load {}; is it this kernel's own", path.display()))?,
        }
    }
    Ok(())
}

fn open_raw(path: &str) -> std::io::Result<std::fs::File> {
    let port =
        std::fs::File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path)?;
    let mut settings = termios::tcgetattr(&port)?;
    termios::cfmakeraw(&mut settings);
    // The libc crate binds cfsetspeed to a symbol version, which a static build does not have.
    settings.control_flags -= ControlFlags::CBAUD;
    settings.control_flags |= ControlFlags::from_bits_retain(libc::B115200) | ControlFlags::CLOCAL;
    termios::tcsetattr(&port, SetArg::TCSANOW, &settings)?;
    Ok(port)
}
