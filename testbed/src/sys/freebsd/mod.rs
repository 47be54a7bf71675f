mod counters;
mod disks;
mod environment;
pub(crate) mod guest;
mod lacking;
mod process;
mod sysctl;

pub(crate) use counters::{CounterSources, Gauges};
pub(crate) use environment::{
    available_bytes, describe, hides_its_cache, kernel, machine, memory_bytes, noise,
};
pub(crate) use lacking::*;
pub(super) use process::die_with_parent;
pub(crate) use process::{pin, running_program, split_cpus};

pub(crate) fn sync_file_system(_any_path_on_it: &std::path::Path) -> std::io::Result<()> {
    nix::unistd::sync();
    Ok(())
}

pub(crate) fn write_through(file: &std::fs::File) -> std::io::Result<()> {
    file.sync_data()
}
