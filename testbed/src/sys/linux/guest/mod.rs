//! What runs inside a guest. Only here does coldserve change settings of a whole system.

mod arguments;
mod init;
mod memory;
mod setup;
mod tunables;

pub(crate) use init::be_init;
pub(crate) use memory::Ballast;
pub(crate) use setup::{ready_scenario_disk, set_up};

use crate::spec::guest_layout::{COMPLAINT, FILES, INIT, MODULES, READY};

fn mount(source: &str, point: &str, kind: &str, flags: nix::mount::MsFlags) -> std::io::Result<()> {
    std::fs::create_dir_all(point)?;
    Ok(nix::mount::mount(Some(source), point, Some(kind), flags, None::<&str>)?)
}
