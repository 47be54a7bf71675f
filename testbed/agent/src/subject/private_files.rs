//! Puts a server's files in place: copies, and in a sandbox or a Linux guest, mounts.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;
use trial::Result;

use crate::spec::sandbox::{self, Mount, Writes};
use crate::spec::server::text::{HOSTS, hosts_file};
use crate::spec::server::{Access, Carried, Preflight, Provisions, Server, Tree};
use crate::spec::{Place, guest_layout};

/// Programs keep temporary files in these without being told to.
const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

pub(crate) fn beneath(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// An ordinary user cannot give a file away, and is the only user in a sandbox.
pub(crate) fn set_access(path: &Path, access: Access) -> io::Result<()> {
    if let Some((user, group)) = access.owner {
        let _ = chown(path, Some(user), Some(group));
    }
    fs_err::set_permissions(path, Permissions::from_mode(access.mode))
}

/// Makes a folder and those above it, for all to pass through whatever the umask.
pub(crate) fn make_folders(folder: &Path) -> io::Result<()> {
    if !folder.is_dir() {
        folder.parent().map(make_folders).transpose()?;
        fs_err::create_dir(folder)?;
        set_access(folder, Access::with_mode(0o755))?;
    }
    Ok(())
}

/// Absolute paths go beneath `root`, and the others beneath `home`. Owners' numbers mean something
/// only where all files are private.
pub(crate) fn furnish(root: &Path, home: &Path, tree: &Tree, keeps_owners: bool) -> io::Result<()> {
    let place =
        |path: &Path| if path.is_absolute() { beneath(root, path) } else { home.join(path) };
    let kept = |access: Access| Access { owner: access.owner.filter(|_| keeps_owners), ..access };
    for (folder, &access) in &tree.folders {
        make_folders(&place(folder))?;
        set_access(&place(folder), kept(access))?;
    }
    for (path, file) in &tree.files {
        let path = place(path);
        path.parent().map(make_folders).transpose()?;
        let mut options = fs_err::OpenOptions::new();
        options.write(true).create(true).truncate(true).mode(0o600);
        options.open(&path)?.write_all(&file.bytes)?;
        set_access(&path, kept(file.access))?;
    }
    Ok(())
}

/// Makes the folders that a server is likeliest to write in. Through an overlay, an ordinary user
/// can write only beneath folders that are the user's own, or are in the sandbox's root already.
pub(crate) fn make_writable(root: &Path, start: &Path) -> io::Result<()> {
    let folders = TEMPORARY.iter().map(Path::new).chain([start]);
    for folder in folders.flat_map(|folder| Vec::from_iter(folder.ancestors()).into_iter().rev()) {
        if let (false, Ok(original)) = (beneath(root, folder).exists(), folder.metadata()) {
            make_folders(&beneath(root, folder))?;
            set_access(&beneath(root, folder), Access::of(&original))?;
        }
    }
    Ok(())
}

/// The file set wherever the server looks for it, and its room to write.
pub(crate) fn mounts(
    server: &Server,
    place: &Place,
    provisions: &Provisions,
    scratch: Option<&Path>,
) -> Result<Vec<Mount>> {
    let writes = if provisions.changes_files { Writes::Private } else { Writes::Refused };
    let roots = server.preflight().into_iter().flat_map(|preflight| preflight.site.roots.clone());
    let roots = roots.filter(|(root, _)| !root.starts_with(sandbox::FILES));
    let roots = roots.chain([(sandbox::FILES.into(), PathBuf::new())]);
    let roots = roots.map(|(to, part)| Mount {
        from: place.folder.iter().chain(&part).collect(),
        to,
        writes,
    });
    // A part whose files another server could not send has been left out of the set.
    let mut mounts = Vec::from_iter(roots.filter(|mount| mount.from.exists()));
    if let Some((scratch, kit)) = scratch.zip(server.kit()) {
        set_access(scratch, Access::with_mode(0o700))?;
        for (number, to) in kit.caches.iter().cloned().chain([sandbox::SCRATCH.into()]).enumerate()
        {
            let from = scratch.join(number.to_string());
            make_folders(&from)?;
            set_access(&from, Access::with_mode(0o777))?;
            mounts.push(Mount { from, to, writes: Writes::Allowed });
        }
    }
    Ok(mounts)
}

/// Makes the server's logs. A sandbox also borrows the system's files, which a guest has in its
/// initramfs. A guest's logs go to a disk, since in its root they would take memory from the cache.
pub(crate) fn of_preflight(preflight: &Preflight, root: &Path) -> Result<Vec<Mount>> {
    let is_guest = root == Path::new("/");
    let borrowed =
        |path: &PathBuf| Mount { from: path.clone(), to: path.clone(), writes: Writes::Refused };
    let mut mounts =
        Vec::from_iter(preflight.system_files.iter().filter(|_| !is_guest).map(borrowed));
    for (number, log) in preflight.logs.iter().enumerate() {
        let from = match is_guest {
            true => Path::new(guest_layout::SCRATCH).join(format!("log-{number}")),
            false => beneath(root, log),
        };
        fs_err::write(&from, "")?;
        // Some servers open a log as root, and others as their own user.
        set_access(&from, Access::with_mode(0o666))?;
        mounts.extend(is_guest.then(|| Mount { from, to: log.clone(), writes: Writes::Allowed }));
    }
    Ok(mounts)
}

/// Gives a sandbox without a network the /etc/hosts for a configuration, and returns it.
pub(crate) fn write_hosts(root: &Path, code: &str) -> io::Result<String> {
    let hosts = hosts_file(code);
    let files = [(HOSTS.into(), Carried::new(&*hosts, 0o644))].into();
    furnish(root, root, &Tree { files, ..Tree::default() }, false).map(|()| hosts)
}
