//! A server's own folders, and the command of one that is not coldserve's own.

use std::fs::Permissions;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;

use fs_err::os::unix::fs::OpenOptionsExt;
use nix::unistd::{Group, getegid, geteuid};
use trial::{Context, Error, Result};

use crate::process::{Scratch, tool};
use crate::spec::Place;
use crate::spec::server::{Kit, Launch, Outside, Provisions, Server, Site};

pub(super) struct Home {
    folder: Scratch,
    /// For what the trial writes, on the file set's disk.
    pub(super) scratch: Option<Scratch>,
    /// A free one, for an outside server.
    pub(super) address: SocketAddr,
    launch: Launch,
}

impl Home {
    pub(super) fn new(
        server: &Server,
        place: &Place,
        provisions: &Provisions,
        is_guest: bool,
    ) -> Result<Self> {
        let folder = Scratch::new("coldserve-server-", &std::env::temp_dir())?;
        // A guest's disk has nothing but the file set.
        let disk = place.folder.parent().filter(|_| !is_guest).unwrap_or(&place.folder);
        let room = provisions.room_to_write;
        let make_room =
            || fileset::require_space(disk, room).and_then(|()| Scratch::new(".written-", disk));
        let scratch = (room > 0).then(make_room).transpose()?;
        let mut address = SocketAddr::new(place.address, place.port);
        if let Server::Outside(_) = server {
            let free = TcpListener::bind(address).and_then(|listener| listener.local_addr());
            address = free.context(format_args!("cannot listen on {}", place.address))?;
        }
        let group = Group::from_gid(getegid()).ok().flatten().filter(|_| geteuid().is_root());
        let scratch_name = scratch.as_ref().map(|scratch| scratch.path().to_string_lossy());
        let site = Site {
            home: &folder.path().to_string_lossy(),
            folder: &place.folder.to_string_lossy(),
            scratch: scratch_name.as_deref(),
            address,
            identity: provisions.identity.as_ref(),
            roots_group: group.as_ref().map(|group| group.name.as_str()),
            is_guest,
        };
        let launch = match server {
            Server::Own(_) => Launch::furnished(&site, &Kit::default())?,
            Server::Outside(outside) => outside.launch(&site)?,
        };
        furnish(folder.path(), &launch)?;
        Ok(Self { folder, scratch, address, launch })
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(super) fn command(&self, server: &Outside) -> Result<Command> {
        self.run_with(server, &self.launch.words[1..])
    }

    fn run_with(&self, server: &Outside, arguments: &[String]) -> Result<Command> {
        let Launch { words, spare_program, runs_at_home, .. } = &self.launch;
        let program = tool::locate(&words[0]).or_else(|| spare_program.as_ref().map(PathBuf::from));
        let mut command = Command::new(program.ok_or_else(|| match server.package() {
            Some(package) => tool::missing(&words[0], package),
            None => {
                Error::environment(format!("the server's program {} is not installed", words[0]))
            }
        })?);
        command.args(arguments);
        if *runs_at_home {
            command.current_dir(self.folder.path()).env("PWD", self.folder.path());
        }
        Ok(command)
    }

    /// Has the server test its configuration, if it can.
    pub(super) fn test(&self, server: &Outside, stop: &AtomicBool) -> Result<()> {
        let Some(arguments) = &self.launch.test else { return Ok(()) };
        match tool::run_to_its_end(self.run_with(server, arguments)?, stop)? {
            (status, _) if status.success() => Ok(()),
            (_, complaint) => {
                Err(self.launch.rejection(&complaint, &self.folder.path().to_string_lossy()))
            }
        }
    }

    pub(super) fn version(&self, server: &Outside, stop: &AtomicBool) -> Option<String> {
        let command = self.run_with(server, self.launch.version.as_ref()?).ok()?;
        let [output, errors] = tool::run_for_both(command, stop).ok()?;
        Some((output + &errors).lines().next()?.to_owned())
    }

    /// Apache cannot log to a pipe.
    pub(super) fn last_logged(&self) -> Option<String> {
        let log = trial::read_text(&self.path("error.log"), 1 << 20).ok()?;
        log.lines().next_back().map(Into::into)
    }
}

fn furnish(
    home: &Path,
    launch @ Launch { folders, files, links, .. }: &Launch,
) -> std::io::Result<()> {
    fs_err::set_permissions(home, Permissions::from_mode(launch.mode_of_home()))?;
    folders.iter().try_for_each(|folder| fs_err::create_dir_all(home.join(folder)))?;
    for (path, bytes) in files {
        let mut options = fs_err::OpenOptions::new();
        options.write(true).create(true).truncate(true).mode(Launch::mode_of(bytes));
        std::io::Write::write_all(&mut options.open(home.join(path))?, bytes)?;
    }
    links.iter().try_for_each(|(link, to)| fs_err::os::unix::fs::symlink(to, home.join(link)))
}
