//! Kernels, from wherever users have them.

mod apt;
mod archive;
mod build;
mod choice;
mod deb;
mod git;
mod installed;
mod leftovers;
mod modules;
mod package;
mod source;
mod toolchain;

use std::io::Read;
use std::path::{Path, PathBuf};

use trial::{Error, Facts, Result};

pub use build::{Build, Configuration, options_in};
pub use choice::{GitTable, KernelChoice};
pub use git::Repository;
pub use modules::Module;
pub use source::{RUNNING, Source};
pub use toolchain::try_tools;

use crate::platform::PLATFORM;

/// A vmlinux with all its debugging information is half of this.
const LARGEST_IMAGE: u64 = 2 << 30;

/// A bootable image and what belongs with it.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub release: String,
    pub image: PathBuf,
    /// Searched, at any depth, for modules.
    module_folders: Vec<PathBuf>,
    config: Option<PathBuf>,
}

impl Kernel {
    /// Fails if `image` is no kernel.
    fn new(image: PathBuf, module_folders: Vec<PathBuf>, config: Option<PathBuf>) -> Result<Self> {
        let mut bytes = Vec::new();
        fs_err::File::open(&image)?.take(LARGEST_IMAGE).read_to_end(&mut bytes)?;
        let release = (PLATFORM.release_in)(&bytes)
            .map_err(|flaw| Error::subject(format!("{} {flaw}", image.display())))?;
        Ok(Self { release, image, module_folders, config })
    }

    /// Those of `wanted` that are not built in, after all that they depend on.
    pub fn modules(&self, wanted: &[&str]) -> Result<Vec<Module>> {
        modules::in_load_order(&self.module_folders, wanted)
    }

    /// The options that are set, where the configuration came with the kernel.
    pub fn configuration(&self) -> Facts {
        let text = self
            .config
            .as_deref()
            .and_then(|path| std::fs::read_to_string(path).ok())
            .unwrap_or_default();
        options_in(&text).into_iter().filter(|(_, value)| value != "n").collect()
    }
}

/// Every file beneath `folders`, in a fixed order. Links, such as `build` to a source tree, are left.
fn files_in(folders: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let entries = folders
        .iter()
        .flat_map(|folder| walkdir::WalkDir::new(folder).sort_by_file_name())
        .flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
