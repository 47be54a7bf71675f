//! Guests that a command's flags ask for, in place of an experiment file.

use std::path::PathBuf;

use agent::spec::{FileSystem, Tunables};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use machines::kernel::KernelChoice;
use machines::{Kind, TargetSettings};
use trial::Result;

// The fields' comments are the commands' help.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(group = clap::ArgGroup::new("guest").multiple(true).args(["kernel", "image"]))]
pub struct Guests {
    /// Boot this kernel in a guest: running, an image, a build tree, a .deb, .rpm or Arch package, or apt:PACKAGE; may be repeated
    #[arg(long, value_name = "K")]
    pub kernel: Vec<String>,
    /// Boot this FreeBSD disk image in a guest; may be repeated
    #[arg(long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// The folder that has the kernel's modules
    #[arg(long, value_name = "DIR", requires = "kernel")]
    pub modules: Option<PathBuf>,
    /// The guest's file system
    #[arg(long, value_name = "FS", requires = "guest")]
    #[arg(value_parser = PossibleValuesParser::new(["ext4", "xfs", "btrfs", "ufs", "zfs"]).try_map(|name| name.parse::<FileSystem>()))]
    pub filesystem: Option<FileSystem>,
    /// The guest's boot arguments
    #[arg(long, value_name = "ARGS", requires = "kernel", allow_hyphen_values = true)]
    pub append: Option<String>,
    /// A sysctl, sysfs value or loader tunable in the guest; may be repeated
    #[arg(long, value_name = "PATH=VALUE", requires = "guest")]
    pub set: Vec<String>,
}

impl Guests {
    /// A table for the kernels, or one for each if they are `apart`, and one for each image. Each
    /// starts from `common`.
    pub(super) fn targets(
        &self,
        common: &TargetSettings,
        apart: bool,
    ) -> Result<Vec<TargetSettings>> {
        let (filesystem, set) = (self.filesystem, Some(Tunables::parse(&self.set)?));
        let guest = TargetSettings { kind: Kind::Vm, filesystem, set, ..common.clone() };
        let of_kernels =
            self.kernel.chunks(if apart { 1 } else { usize::MAX }).map(|kernels| TargetSettings {
                kernel: Some(KernelChoice::Names(kernels.into())),
                append: self.append.clone(),
                modules: self.modules.clone(),
                ..guest.clone()
            });
        let of_images = self
            .image
            .iter()
            .map(|image| TargetSettings { image: Some(image.clone()), ..guest.clone() });
        Ok(of_kernels.chain(of_images).collect())
    }
}
