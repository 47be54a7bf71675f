use testbed::ProbeGuest;

/// The options of a command that can do without an experiment file, by booting guests all alike.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("guest").multiple(true).args(["kernel", "image"]))]
pub(super) struct GuestOptions {
    /// Boot this kernel in a guest: running, an image, a build tree, a .deb, .rpm or Arch package, or apt:PACKAGE; may be repeated
    #[arg(long, value_name = "K")]
    kernel: Vec<String>,
    /// Boot this FreeBSD disk image in a guest; may be repeated
    #[arg(long, value_name = "FILE")]
    image: Vec<String>,
    /// The folder that has the kernel's modules
    #[arg(long, value_name = "DIR", requires = "kernel")]
    modules: Option<String>,
    /// The guest's file system
    #[arg(long, value_name = "FS", requires = "guest", value_parser = ["ext4", "xfs", "btrfs", "ufs", "zfs"])]
    filesystem: Option<String>,
    /// The guest's boot arguments
    #[arg(long, value_name = "ARGS", requires = "kernel", allow_hyphen_values = true)]
    append: Option<String>,
    /// A sysctl, sysfs value or loader tunable in the guest; may be repeated
    #[arg(long, value_name = "PATH=VALUE", requires = "guest")]
    set: Vec<String>,
}

impl GuestOptions {
    pub(super) fn guest(&self) -> Option<ProbeGuest> {
        self.kernel.first().or(self.image.first())?;
        let mut guest = ProbeGuest::default();
        guest.kernel = self.kernel.first().cloned().unwrap_or_default();
        guest.more_kernels = self.kernel.iter().skip(1).cloned().collect();
        guest.images.clone_from(&self.image);
        guest.modules.clone_from(&self.modules);
        guest.filesystem.clone_from(&self.filesystem);
        guest.append.clone_from(&self.append);
        guest.set.clone_from(&self.set);
        Some(guest)
    }
}
