use testbed::ProbeGuest;

/// The options of a command that can do without an experiment file, by booting kernels all alike.
#[derive(clap::Args)]
pub(super) struct GuestOptions {
    /// Boot this kernel in a guest: a bzImage, a build tree, .deb files or apt:PACKAGE; may be repeated
    #[arg(long, value_name = "K")]
    kernel: Vec<String>,
    /// The folder that has the kernel's modules
    #[arg(long, value_name = "DIR", requires = "kernel")]
    modules: Option<String>,
    /// The guest's file system
    #[arg(long, value_name = "FS", requires = "kernel", value_parser = ["ext4", "xfs", "btrfs"])]
    filesystem: Option<String>,
    /// The guest's boot arguments
    #[arg(long, value_name = "ARGS", requires = "kernel", allow_hyphen_values = true)]
    append: Option<String>,
    /// A sysctl or sysfs value in the guest; may be repeated
    #[arg(long, value_name = "PATH=VALUE", requires = "kernel")]
    set: Vec<String>,
}

impl GuestOptions {
    pub(super) fn guest(&self) -> Option<ProbeGuest> {
        let (first, others) = self.kernel.split_first()?;
        let mut guest = ProbeGuest::default();
        guest.kernel.clone_from(first);
        guest.more_kernels = others.to_vec();
        guest.modules.clone_from(&self.modules);
        guest.filesystem.clone_from(&self.filesystem);
        guest.append.clone_from(&self.append);
        guest.set.clone_from(&self.set);
        Some(guest)
    }
}
