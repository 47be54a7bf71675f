//! What runs inside a guest. Only here does coldserve change settings of a whole system.

mod init;
mod memory;
mod setup;
mod tunables;

pub use init::run_if_guest_init;
pub(crate) use memory::Ballast;
pub(crate) use setup::set_up;

/// The name under which the kernel starts coldserve, as a link to [`PROGRAM`].
pub(crate) const INIT: &str = "/coldserve-init";
pub(crate) const PROGRAM: &str = "/bin/coldserve";
/// Loaded in the order of their names.
pub(crate) const MODULES: &str = "/modules";
pub(crate) const FILES: &str = "/files";

/// Marks the console where the trial begins.
pub(crate) const READY: &str = "coldserve: the guest is ready";
/// Begins a line on the console that says why the guest cannot go on.
pub(crate) const COMPLAINT: &str = "the guest cannot start: ";

fn mount(source: &str, point: &str, kind: &str, flags: nix::mount::MsFlags) -> std::io::Result<()> {
    std::fs::create_dir_all(point)?;
    Ok(nix::mount::mount(Some(source), point, Some(kind), flags, None::<&str>)?)
}
