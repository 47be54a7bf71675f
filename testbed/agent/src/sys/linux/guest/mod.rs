//! What runs inside a guest. Only here does coldserve change settings of a whole system.

mod arguments;
mod init;
mod memory;
mod setup;
mod tunables;

pub use init::be_init;
pub use memory::Ballast;
pub(super) use setup::is_guest;
pub use setup::{allocate_files, ready_scenario_disk, set_up};
pub use tunables::takes;

use crate::spec::guest_layout::{COMPLAINT, FILES, INIT, MODULES, READY};

fn mount(source: &str, point: &str, kind: &str, flags: nix::mount::MsFlags) -> std::io::Result<()> {
    std::fs::create_dir_all(point)?;
    Ok(nix::mount::mount(Some(source), point, Some(kind), flags, None::<&str>)?)
}
