//! The folder and the command of a server that is not coldserve's own.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::AtomicBool;

use nix::unistd::{Group, getegid, geteuid};
use trial::{Context, Error, Result};

use crate::process::{Scratch, tool};
use crate::spec::Place;
use crate::spec::server::{Launch, Outside};

pub(super) struct Home {
    folder: Scratch,
    pub(super) address: SocketAddr,
    launch: Launch,
    program: PathBuf,
}

impl Home {
    pub(super) fn new(server: &Outside, place: &Place) -> Result<Self> {
        let free = TcpListener::bind((place.address, place.port))
            .and_then(|listener| listener.local_addr());
        let address = free.context(format_args!("cannot listen on {}", place.address))?;
        let group = Group::from_gid(getegid()).ok().flatten().filter(|_| geteuid().is_root());
        let launch = server.launch(
            &place.folder.to_string_lossy(),
            address,
            group.as_ref().map(|group| group.name.as_str()),
        );
        let program = tool::locate(&launch.words[0]).ok_or_else(|| match server.package() {
            Some(package) => tool::missing(&launch.words[0], package),
            None => Error::environment(format!(
                "the server's program {} is not installed",
                launch.words[0]
            )),
        })?;
        let folder = Scratch::new("coldserve-server-", &std::env::temp_dir())?;
        fs_err::write(folder.path().join(Launch::CONFIGURATION), &launch.configuration)?;
        fs_err::os::unix::fs::symlink(&place.folder, folder.path().join(Launch::FILES))?;
        Ok(Self { folder, address, launch, program })
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.launch.words[1..]);
        // A user's own command may name files where coldserve was started.
        if !self.launch.configuration.is_empty() {
            command.current_dir(self.folder.path()).env("PWD", self.folder.path());
        }
        command
    }

    pub(super) fn version(&self, stop: &AtomicBool) -> Option<String> {
        let mut command = Command::new(&self.program);
        command.args(&self.launch.version.as_ref()?[1..]);
        let [output, errors] = tool::run_for_both(command, stop).ok()?;
        Some((output + &errors).lines().next()?.to_owned())
    }

    /// Apache cannot log to a pipe.
    pub(super) fn last_logged(&self) -> Option<String> {
        let log = trial::read_text(&self.folder.path().join("error.log"), 1 << 20).ok()?;
        log.lines().next_back().map(Into::into)
    }
}
