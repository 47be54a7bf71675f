//! A server's own files, and the command of one that is not coldserve's own.

use std::fs::Permissions;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;

use nix::unistd::{Group, getegid, geteuid};
use trial::{Context, Error, Result};

use super::private_files::{self, furnish};
use crate::process::{Scratch, tool};
use crate::spec::sandbox::{self, Mount, Sandbox};
use crate::spec::server::{Kit, Launch, Outside, Provisions, Server, Surroundings};
use crate::spec::{Isolation, Place};
use crate::sys;

const LONGEST_LOG_READ: u64 = 1 << 20;

pub(crate) struct Home {
    /// The home itself, or a sandbox's root and work folder.
    _folder: Scratch,
    /// For what the trial writes, on the file set's disk.
    pub scratch: Option<Scratch>,
    /// Where an outside server will listen.
    pub address: SocketAddr,
    pub isolation: Isolation,
    pub sandbox: Option<Sandbox>,
    /// The home, as the server sees it.
    path: PathBuf,
    launch: Launch,
    /// Where it may have said why it ended.
    logs: Vec<PathBuf>,
}

fn private_folder(prefix: &str, parent: &Path) -> Result<Scratch> {
    let folder = Scratch::new(prefix, parent)?;
    fs_err::set_permissions(folder.path(), Permissions::from_mode(0o700))?;
    Ok(folder)
}

fn address_of(server: &Server, place: &Place, isolation: Isolation) -> Result<SocketAddr> {
    let asked = SocketAddr::new(place.address, place.port);
    Ok(match (server, server.preflight().and_then(|preflight| preflight.site.listener)) {
        (Server::Own(_), _) => asked,
        (_, Some(own)) if !own.ip().is_unspecified() => own,
        (_, Some(own)) if place.address.is_ipv4() => (place.address, own.port()).into(),
        (_, Some(own)) => (Ipv4Addr::LOCALHOST, own.port()).into(),
        _ if matches!(isolation, Isolation::SandboxBeside(_)) => {
            (place.address, sandbox::PORT).into()
        }
        _ => TcpListener::bind(asked)
            .and_then(|listener| listener.local_addr())
            .context(format_args!("cannot listen on {}", place.address))?,
    })
}

impl Home {
    pub(crate) fn new(server: &Server, place: &Place, provisions: &Provisions) -> Result<Self> {
        let isolation = server.kit().map_or(Isolation::None, |_| place.isolation);
        let is_sandboxed = matches!(isolation, Isolation::Sandbox | Isolation::SandboxBeside(_));
        if is_sandboxed && !sys::IS_LINUX {
            return Err(sys::sandbox::refusal(&"this is not Linux"));
        }
        let has_mounts = sys::IS_LINUX && isolation != Isolation::None;
        // A guest's disk has nothing but the file set.
        let disk = place
            .folder
            .parent()
            .filter(|_| place.isolation != Isolation::Guest)
            .unwrap_or(&place.folder);
        let room = provisions.room_to_write;
        let make_room =
            || fileset::require_space(disk, room).and_then(|()| Scratch::new(".written-", disk));
        let scratch = (room > 0).then(make_room).transpose()?;
        // A sandbox's logs go to the disk, as a real server's do.
        let folder = match is_sandboxed {
            true => private_folder(".sandbox-", disk)?,
            false => private_folder("coldserve-server-", &std::env::temp_dir())?,
        };
        let path = match server {
            Server::Outside(outside) if isolation != Isolation::None => outside.private_home(),
            _ => folder.path().into(),
        };
        let address = address_of(server, place, isolation)?;
        let group = Group::from_gid(getegid())
            .ok()
            .flatten()
            .filter(|_| geteuid().is_root() && !has_mounts);
        let scratch_name = scratch.as_ref().map(|scratch| scratch.path().to_string_lossy());
        let surroundings = Surroundings {
            home: &path.to_string_lossy(),
            folder: &if has_mounts {
                sandbox::FILES.into()
            } else {
                place.folder.to_string_lossy()
            },
            scratch: scratch_name
                .as_deref()
                .map(|own| if has_mounts { sandbox::SCRATCH } else { own }),
            address,
            identity: provisions.identity.as_ref(),
            roots_group: group.as_ref().map(|group| group.name.as_str()),
            is_private: isolation != Isolation::None,
        };
        let launch = match server {
            Server::Own(_) => Launch::with_files(&surroundings, &Kit::default())?,
            Server::Outside(outside) => outside.launch(&surroundings)?,
        };

        let root = if is_sandboxed { folder.path().join("root") } else { "/".into() };
        let inside = |path: &Path| private_files::beneath(&root, path);
        // Another machine has programs and libraries of its own.
        let preflight =
            server.preflight().filter(|_| has_mounts && isolation != Isolation::Sandbox);
        if let Some(preflight) = preflight {
            furnish(&root, &root, &preflight.tree, true)?;
        }
        furnish(&root, &inside(&path), &launch.tree, isolation != Isolation::None)?;
        for (link, to) in &launch.links {
            // In a guest, a check of the same server has made it already.
            let _ = std::os::unix::fs::symlink(to, inside(&path).join(link));
        }
        if isolation == Isolation::None {
            fs_err::set_permissions(&path, Permissions::from_mode(launch.mode_of_home()))?;
        }
        let mut mounts = Vec::new();
        if has_mounts {
            mounts = private_files::mounts(
                server,
                place,
                provisions,
                scratch.as_ref().map(Scratch::path),
            )?;
            mounts.extend(preflight.map_or(Ok(Vec::new()), |preflight| {
                private_files::of_preflight(preflight, &root)
            })?);
        }
        let sandbox = match is_sandboxed {
            true => {
                let start =
                    if launch.runs_at_home { path.clone() } else { std::env::current_dir()? };
                let sees_host = preflight.is_none();
                if sees_host {
                    private_files::make_writable(&root, &start)?;
                }
                let work = folder.path().into();
                Some(Sandbox {
                    root: root.clone(),
                    work,
                    sees_host,
                    has_own_network: false,
                    mounts,
                    start,
                })
            }
            false => mounts
                .iter()
                .try_for_each(|mount: &Mount| sys::sandbox::mount_in_guest(mount))
                .map(|()| None)?,
        };
        let own_logs = preflight.iter().flat_map(|preflight| &preflight.logs).cloned();
        let logs = own_logs.chain([path.join("error.log")]).map(|log| inside(&log)).collect();
        Ok(Self { _folder: folder, scratch, address, isolation, sandbox, path, launch, logs })
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub(crate) fn command(&self, server: &Outside) -> Result<Command> {
        self.run_with(server, &self.launch.words[1..])
    }

    fn program(&self, server: &Outside) -> Result<PathBuf> {
        let Launch { words, spare_program, .. } = &self.launch;
        let program = tool::locate(&words[0]).or_else(|| spare_program.as_ref().map(PathBuf::from));
        program.ok_or_else(|| match server.package() {
            Some(package) => tool::missing(&words[0], package),
            None => {
                Error::environment(format!("the server's program {} is not installed", words[0]))
            }
        })
    }

    fn run_with(&self, server: &Outside, arguments: &[String]) -> Result<Command> {
        let Launch { wrapper, environment, runs_at_home, .. } = &self.launch;
        let argv = Vec::from_iter(wrapper.iter().map(PathBuf::from).chain([self.program(server)?]));
        let mut command = self
            .sandbox
            .as_ref()
            .map_or_else(|| Ok(Command::new(&argv[0])), super::sandbox::command)?;
        command
            .args(&argv[usize::from(self.sandbox.is_none())..])
            .args(arguments)
            .envs(environment.iter().copied());
        if *runs_at_home {
            command.env("PWD", &self.path);
            self.sandbox.is_none().then(|| command.current_dir(&self.path));
        }
        if let Isolation::SandboxBeside(generator) = self.isolation {
            sys::network::join(&mut command, generator)?;
        }
        Ok(command)
    }

    /// Has the server test its configuration, if it can.
    pub(crate) fn test(&self, server: &Outside, stop: &AtomicBool) -> Result<()> {
        let Some(arguments) = &self.launch.test else { return Ok(()) };
        match tool::run_to_its_end(self.run_with(server, arguments)?, stop)? {
            (status, _) if status.success() => Ok(()),
            (_, complaint) => Err(self.rejection(&complaint)),
        }
    }

    /// The error for a server that would not start, and said this.
    pub(crate) fn rejection(&self, complaint: &str) -> Error {
        // Only the sandbox's own processes complain in coldserve's name.
        if let Some(refusal) = complaint.strip_prefix("coldserve: ") {
            return Error::environment(refusal.trim());
        }
        let temporary_home = self.path.to_str().filter(|_| self.isolation == Isolation::None);
        self.launch.rejection(complaint, temporary_home)
    }

    /// The program may be a user's wrapper, so this too runs in the sandbox, before the server does.
    pub(crate) fn version(&self, server: &Outside, stop: &AtomicBool) -> Option<String> {
        let command = self.run_with(server, self.launch.version.as_ref()?).ok()?;
        let [output, errors] = tool::run_for_both(command, stop).ok()?;
        Some((output + &errors).lines().next()?.to_owned())
    }

    /// Apache cannot log to a pipe, and others do not once they have read their configuration.
    pub(crate) fn last_logged(&self) -> Option<String> {
        last_error_in(self.logs.iter())
    }
}

/// The last line of the first error log among these. An access log would only have a user's URLs.
pub(crate) fn last_error_in<'a>(logs: impl Iterator<Item = &'a PathBuf>) -> Option<String> {
    let is_of_errors = |log: &&PathBuf| {
        log.file_name().is_some_and(|name| name.to_string_lossy().contains("error"))
    };
    let last_line = |log: &PathBuf| {
        Some(input::read_text(log, LONGEST_LOG_READ).ok()?.lines().next_back()?.into())
    };
    logs.filter(is_of_errors).find_map(last_line)
}
