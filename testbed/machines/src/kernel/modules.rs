//! Loadable modules in dependency order. Packages hold no `modules.dep`, so each module is asked.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection};
use trial::{Error, Result};

use super::{file_name, files_in};

/// Even with debugging information, the largest file systems are a tenth of this.
const LARGEST_MODULE: u64 = 1 << 30;

pub struct Module {
    pub name: String,
    /// Not compressed, since older kernels cannot undo that.
    pub bytes: Vec<u8>,
}

pub(super) fn in_load_order(folders: &[PathBuf], wanted: &[&str]) -> Result<Vec<Module>> {
    let named = |path: PathBuf| {
        let (name, ending) = file_name(&path).split_once(".ko")?;
        ["", ".xz", ".gz", ".zst"].contains(&ending).then(|| (name.replace('-', "_"), path.clone()))
    };
    let mut unloaded = files_in(folders).filter_map(named).collect();
    let mut order = Vec::new();
    wanted.iter().try_for_each(|name| add(name, &mut unloaded, &mut order))?;
    Ok(order)
}

/// A module that has no file is built in, already added, or missing; the guest finds out which.
fn add(name: &str, unloaded: &mut HashMap<String, PathBuf>, order: &mut Vec<Module>) -> Result<()> {
    let Some((name, path)) = unloaded.remove_entry(&name.replace('-', "_")) else { return Ok(()) };
    let (bytes, dependencies) = read(&path).map_err(|cause| {
        Error::input(format!(
            "the module {} is damaged ({cause}); fetch its kernel again",
            path.display()
        ))
    })?;
    dependencies.split(',').try_for_each(|dependency| add(dependency, unloaded, order))?;
    order.push(Module { name, bytes });
    Ok(())
}

fn read(path: &Path) -> Result<(Vec<u8>, String), Box<dyn std::error::Error>> {
    let mut bytes = Vec::new();
    input::decompressed(std::fs::File::open(path)?)?
        .take(LARGEST_MODULE)
        .read_to_end(&mut bytes)?;
    let information = object::File::parse(&*bytes)?
        .section_by_name(".modinfo")
        .ok_or("it has no .modinfo")?
        .data()?;
    let dependencies =
        information.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(b"depends="));
    let dependencies = String::from_utf8_lossy(dependencies.unwrap_or_default()).into_owned();
    Ok((bytes, dependencies))
}
