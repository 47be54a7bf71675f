//! Control groups, made beneath the caller's own and removed again. No existing one is changed.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;
use trial::{Context, Error, Result};

use super::disk::Storage;
use super::{field, name_of, own_name, read, remove_leftovers};
use crate::spec::{Disk, Limits};
use crate::wait::poll_until;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    V1,
    V2,
}

/// A group's folder in the hierarchy of one controller.
#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) version: Version,
    pub(super) folder: PathBuf,
}

impl Node {
    /// This process's own group: in the version 1 hierarchy of that name, or else in version 2.
    fn own(v1_name: &str) -> Option<Self> {
        let process = Process::myself().ok()?;
        let (groups, mounts) = (process.cgroups().ok()?.0, process.mountinfo().ok()?.0);
        let v1 = groups.iter().find(|group| group.controllers.iter().any(|name| name == v1_name));
        let group = v1.or_else(|| groups.iter().find(|group| group.hierarchy == 0))?;
        let folder = mounts.iter().find_map(|mount| {
            let serves = match v1 {
                Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key(v1_name),
                None => mount.fs_type == "cgroup2",
            };
            let inside =
                Path::new(&group.pathname).strip_prefix(&mount.root).ok().filter(|_| serves)?;
            Some(mount.mount_point.join(inside))
        })?;
        Some(Self { version: if v1.is_some() { Version::V1 } else { Version::V2 }, folder })
    }

    /// This process's own group, if an agent made it for this process.
    pub(super) fn made_for_this_process(v1_name: &str) -> Option<Self> {
        let name = name_of(nix::unistd::getppid().as_raw() as u32);
        Self::own(v1_name).filter(|node| node.folder.ends_with(name))
    }

    pub(super) fn read(&self, file: &str) -> Option<String> {
        read(self.folder.join(file))
    }

    pub(super) fn limit_used_share(&self) -> Option<f64> {
        let [used, limit] = match self.version {
            Version::V1 => ["memory.usage_in_bytes", "memory.limit_in_bytes"],
            Version::V2 => ["memory.current", "memory.max"],
        }
        .map(|file| self.read(file)?.parse::<f64>().ok());
        Some(used? / limit?)
    }

    fn write(&self, file: &str, value: impl ToString) -> Result<()> {
        let (path, value) = (self.folder.join(file), value.to_string());
        fs::write(&path, &value)
            .context(format_args!("cannot write {value:?} to {}", path.display()))
    }

    fn lists(&self, file: &str, controller: &str) -> bool {
        self.read(file).is_some_and(|names| names.split(' ').any(|name| name == controller))
    }

    /// In version 2, a group that holds processes cannot hand controllers down, unless it is the root.
    fn hands_down(&self, controller: &str) -> bool {
        self.version == Version::V1 || self.lists("cgroup.subtree_control", controller)
    }
}

/// The command that starts an agent in a group of its own from systemd, where systemd owns the
/// tree and the caller's group cannot have limited children.
pub fn delegated_agent_command(program: &Path) -> Option<Command> {
    if Node::own("memory")?.hands_down("memory") || !Path::new("/run/systemd/system").exists() {
        return None;
    }
    let mut command = Command::new("systemd-run");
    command.args((!nix::unistd::geteuid().is_root()).then_some("--user"));
    command.args(["--scope", "--quiet", "--collect", "--property=Delegate=yes", "--"]);
    command.arg(program).args(["agent", "--delegated"]);
    Some(command)
}

/// The groups beneath which this agent makes its own.
pub struct Hierarchy {
    memory: Option<Node>,
    io: Option<Node>,
}

impl Hierarchy {
    pub fn find(delegated: bool) -> Result<Self> {
        let hierarchy = Self { memory: Node::own("memory"), io: Node::own("blkio") };
        if let Some(scope) = hierarchy.memory.as_ref().filter(|_| delegated) {
            // The scope is ours, and systemd removes it with all beneath it when we end.
            let leaf = Node { folder: scope.folder.join("agent"), ..scope.clone() };
            fs_err::create_dir(&leaf.folder)?;
            leaf.write("cgroup.procs", 0)?;
            for controller in
                ["memory", "io"].into_iter().filter(|name| scope.lists("cgroup.controllers", name))
            {
                scope.write("cgroup.subtree_control", format_args!("+{controller}"))?;
            }
        }
        hierarchy
            .memory
            .iter()
            .chain(&hierarchy.io)
            .for_each(|node| remove_leftovers(&node.folder));
        Ok(hierarchy)
    }

    /// Makes a group with the memory limit in force, ready to throttle the disk that holds `folder`.
    pub fn create(&self, limits: Limits, folder: &Path) -> Result<Group> {
        let mut group = Group { memory: None, io: None };
        if let Some(limit) = limits.memory {
            let node = group.memory.insert(child(self.memory.as_ref(), "memory")?);
            // With swap, the server's own memory could make room for cache.
            let (limit_file, swap_file) = match node.version {
                Version::V1 => ("memory.limit_in_bytes", "memory.swappiness"),
                Version::V2 => ("memory.max", "memory.swap.max"),
            };
            node.write(limit_file, limit.0)?;
            node.read(swap_file).map(|_| node.write(swap_file, 0)).transpose()?;
        }
        if limits.disk.is_throttled() {
            group.io = Some(self.io_group(folder)?);
        }
        Ok(group)
    }

    /// The same, but its members' memory is accounted for even without a limit, if the kernel can do that.
    pub fn create_accounting(&self, limits: Limits, folder: &Path) -> Result<Group> {
        let mut group = self.create(limits, folder)?;
        if group.memory.is_none() {
            group.memory = child(self.memory.as_ref(), "memory").ok();
        }
        Ok(group)
    }

    /// The same, but it also counts its members' disk reads, if this system lets it.
    pub fn create_counting(&self, limits: Limits, folder: &Path) -> Result<Group> {
        let mut group = self.create(limits, folder)?;
        if group.io.is_none() {
            group.io = self.io_group(folder).ok();
        }
        // Version 1 counts a device's reads only once it has a rule for it, even one of no limit.
        let _ = group.throttle(Disk::default());
        Ok(group)
    }

    /// A group for the disks that hold `folder`, with their numbers.
    fn io_group(&self, folder: &Path) -> Result<(Node, Vec<String>)> {
        let devices = Storage::holding(folder).and_then(|storage| storage.numbers()).ok_or_else(|| {
                Error::environment(format!(
                    "{} is not on a block device; choose a --work-dir on a disk with ext4, xfs or btrfs",
                    folder.display()
                ))
            })?;
        Ok((child(self.io.as_ref(), "io")?, devices))
    }
}

fn child(parent: Option<&Node>, controller: &str) -> Result<Node> {
    let Some(parent) = parent.filter(|parent| parent.hands_down(controller)) else {
        return Err(Error::environment(format!(
            "this control group cannot give its children the {controller} controller; \
             {}",
            remedy(parent)
        )));
    };
    let folder = parent.folder.join(own_name());
    match fs::create_dir(&folder) {
        // In version 2, one folder serves both controllers.
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(Error::environment(format!(
            "cannot make a control group: {error}; {}",
            remedy(Some(parent))
        ))),
        _ => Ok(Node { folder, ..parent.clone() }),
    }
}

fn remedy(parent: Option<&Node>) -> String {
    let way = match parent {
        _ if nix::unistd::geteuid().is_root() => "run outside any container",
        Some(Node { version: Version::V2, .. }) => {
            "run as root, or set `Delegate=pids memory cpu io` with `systemctl edit user@.service` and log in again"
        }
        _ => "run as root",
    };
    format!("{way}, or use a `vm` target, which needs no control group")
}

/// Version 2 counts socket buffers against a memory limit, and version 1 does not.
pub(super) fn version() -> Option<String> {
    Some(format!("{:?}", Node::own("memory")?.version).to_lowercase())
}

/// A server's limits. With none, it stands for the whole machine.
#[derive(Debug)]
pub struct Group {
    pub(super) memory: Option<Node>,
    io: Option<(Node, Vec<String>)>,
}

impl Group {
    fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.memory.iter().chain(self.io.iter().map(|(node, _)| node))
    }

    /// The files that a process writes 0 to, to join.
    pub fn procs_files(&self) -> Result<Vec<File>> {
        let open =
            |node: &Node| Ok(fs_err::File::create(node.folder.join("cgroup.procs"))?.into_file());
        self.nodes().map(open).collect()
    }

    pub fn throttle(&self, disk: Disk) -> Result<()> {
        self.limit(disk, "read")
    }

    /// A group of version 2, and what its members hold besides their cache.
    fn bytes_beside_cache(&self) -> Option<(&Node, u64)> {
        let node = self.memory.as_ref()?;
        let (all, stat): (u64, _) =
            (node.read("memory.current")?.parse().ok()?, node.read("memory.stat")?);
        Some((
            node,
            all.saturating_sub(field(&stat, "active_file")? + field(&stat, "inactive_file")?),
        ))
    }

    /// Leaves its members so much cache. It returns false unless there is a group of version 2.
    pub fn limit_cache(&self, bytes: u64) -> Result<bool> {
        let Some((node, own)) = self.bytes_beside_cache() else { return Ok(false) };
        node.write("memory.max", own + bytes).map(|()| true)
    }

    /// Reclaims its cache, and returns the same. `memory.reclaim` would need Linux 5.19.
    pub fn evict_cache(&self) -> Result<bool> {
        let Some((node, own)) = self.bytes_beside_cache() else { return Ok(false) };
        node.write("memory.high", own)?;
        node.write("memory.high", "max").map(|()| true)
    }

    /// Writes get as much again: a control group has no limit on both together.
    pub fn throttle_writes(&self, disk: Disk) -> Result<()> {
        self.limit(disk, "write")
    }

    /// Version 1 throttles only the writes that a process waits for, and not writeback.
    pub fn lets_writeback_pass(&self) -> bool {
        self.io.as_ref().is_some_and(|(node, _)| node.version == Version::V1)
    }

    /// Each disk has that much to itself.
    fn limit(&self, disk: Disk, direction: &str) -> Result<()> {
        let Some((node, devices)) = &self.io else { return Ok(()) };
        let limits = [
            ("iops", disk.iops.map(|iops| u64::from(iops.get()))),
            ("bps", disk.bandwidth.map(|bandwidth| bandwidth.0)),
        ];
        let mut rules = devices.iter().flat_map(|device| limits.map(|limit| (device, limit)));
        rules.try_for_each(|(device, (unit, limit))| match (node.version, limit) {
            (Version::V1, limit) => node.write(
                &format!("blkio.throttle.{direction}_{unit}_device"),
                format_args!("{device} {}", limit.unwrap_or(0)),
            ),
            (Version::V2, limit) => {
                let limit = limit.map_or("max".into(), |limit| limit.to_string());
                node.write("io.max", format_args!("{device} {direction:.1}{unit}={limit}"))
            }
        })
    }

    /// systemd-oomd marks a group before it kills what is in it, which the kernel does not count.
    pub fn was_killed_by_oomd(&self) -> bool {
        let folder = self.memory.as_ref().and_then(|node| File::open(&node.folder).ok());
        // SAFETY: the name ends in a zero, and with a size of zero nothing is written.
        folder.is_some_and(|folder| unsafe {
            libc::fgetxattr(folder.as_raw_fd(), c"user.oomd_ooms".as_ptr(), std::ptr::null_mut(), 0)
                > 0
        })
    }

    pub fn kills_for_memory(&self) -> u64 {
        let events = match &self.memory {
            Some(node @ Node { version: Version::V1, .. }) => node.read("memory.oom_control"),
            Some(node) => node.read("memory.events"),
            None => read("/proc/vmstat"),
        };
        events.and_then(|events| field(&events, "oom_kill")).unwrap_or(0)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        for node in self.nodes() {
            // The last threads of a dead process take a moment to leave. If they never do, the
            // next agent removes the group.
            poll_until(Duration::from_secs(5), || {
                // A daemon leaves its process group, but cannot leave this.
                let members = node.read("cgroup.procs").unwrap_or_default();
                for id in members.lines().filter_map(|id| id.parse().ok()).filter(|&id| id > 0) {
                    let _ = kill(Pid::from_raw(id), Signal::SIGKILL);
                }
                (fs::remove_dir(&node.folder).is_ok() || !node.folder.exists()).then_some(())
            });
        }
    }
}
