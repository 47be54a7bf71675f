//! A kernel image by itself, and what a distribution installs along with it.

use std::path::{Path, PathBuf};

use trial::{Error, Result};

use super::{Kernel, file_name};

const MODULES: &str = "/lib/modules";

/// The image of the kernel that this machine runs.
pub(super) fn running() -> Result<PathBuf> {
    let release = agent::sys::kernel()?.release;
    let places = [format!("{MODULES}/{release}/vmlinuz"), format!("/boot/vmlinuz-{release}")];
    places.iter().map(PathBuf::from).find(|image| image.is_file()).ok_or_else(|| {
        Error::input(format!(
            "the running kernel is at neither {}, as in a container; name an image or a package",
            places.join(" nor ")
        ))
    })
}

pub(super) fn kernel(image: &Path) -> Result<Kernel> {
    if std::fs::File::open(image)
        .is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
    {
        return Err(only_for_root(image));
    }
    let mut kernel = Kernel::new(image.into(), Vec::new(), None)?;
    let (real, release) = (fs_err::canonicalize(image)?, &kernel.release);
    let is_top_of_a_tree =
        |folder: &Path| real.ends_with("vmlinux") && folder.join(".config").is_file();
    let own_folder =
        real.parent().filter(|folder| file_name(folder) == release || is_top_of_a_tree(folder));
    let is_installed = image.starts_with("/boot")
        || real.starts_with("/boot")
        || file_name(&real) == format!("vmlinuz-{release}");
    let modules =
        own_folder.map(Into::into).or(is_installed.then(|| Path::new(MODULES).join(release)));
    let name = format!("config-{release}");
    let beside = [image.with_file_name(&name), real.with_file_name(&name)];
    let with_modules = modules.iter().flat_map(|folder| {
        [folder.join("config"), folder.join(".config"), Path::new("/boot").join(&name)]
    });
    kernel.config = beside.into_iter().chain(with_modules).find(|config| config.is_file());
    kernel.module_folders.extend(modules);
    Ok(kernel)
}

/// Ubuntu installs its kernels so.
fn only_for_root(image: &Path) -> Error {
    let real = image.canonicalize().unwrap_or(image.into());
    let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    Error::input(format!(
        "this user may not read {}; copy it with `sudo install -m 644 {} .`, and name ./{}",
        image.display(),
        quoted(&real.to_string_lossy()),
        file_name(&real)
    ))
}
