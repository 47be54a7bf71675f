mod counters;
mod disks;
mod environment;
pub mod guest;
mod lacking;
mod process;
mod sysctl;

pub use counters::{CounterSources, Gauges};
pub use environment::{
    available_bytes, describe, hides_its_cache, kernel, machine, memory_bytes, noise,
};
pub use lacking::*;
pub(super) use process::{die_with_parent, refuse_huge_pages};
pub use process::{pin, running_program, split_cpus};

pub fn sync_file_system(_any_path_on_it: &std::path::Path) -> std::io::Result<()> {
    nix::unistd::sync();
    Ok(())
}

pub fn write_through(file: &std::fs::File) -> std::io::Result<()> {
    file.sync_data()
}
