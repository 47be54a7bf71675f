//! Learns what a user's server needs by running it, so that no configuration has to be understood.
//!
//! The server starts in a sandbox that has nothing but its configuration, and each file that it
//! reaches for is copied in just before it does. Then it is asked for the set's URLs, and a stand-in
//! appears wherever it looks for one. That shows where its roots and aliases are.

mod client;
mod root;
mod roots;
mod site;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use trial::{Error, Result};

use super::confined::Confined;
use super::home::Home;
use super::private_files;
use crate::process::{Process, Tail};
use crate::protocol::requests::TryServer;
use crate::spec::server::{Observed, Server};
use crate::spec::{Isolation, Limits, Place};
use crate::sys::{self, Hierarchy};
use crate::wait::{check_stop, poll_until};
use client::Client;
use root::Root;

const START_TIMEOUT: Duration = Duration::from_secs(30);
const END_TIMEOUT: Duration = Duration::from_secs(3);
const FIRST_REPLY_TIMEOUT: Duration = Duration::from_secs(2);

fn locked(root: &Mutex<Root>) -> MutexGuard<'_, Root> {
    root.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn observe(
    request: TryServer,
    hierarchy: &Hierarchy,
    stop: &AtomicBool,
) -> Result<Observed> {
    let (Server::Outside(outside), Some(kit)) = (&request.server, request.server.kit()) else {
        return Err(Error::input("only a user's own server has a preflight"));
    };
    let address = match kit.code().contains("[{address}]") {
        true => Ipv6Addr::LOCALHOST.into(),
        false => Ipv4Addr::LOCALHOST.into(),
    };
    sys::network::welcome_server(address)?;
    let place = Place {
        folder: sys::sandbox::private_memory_folder()?.join("no-files"),
        address,
        port: 0,
        cpus: Vec::new(),
        limits: Limits::default(),
        isolation: Isolation::SandboxBeside(std::process::id()),
    };
    let mut home = Home::new(&request.server, &place, &request.provisions)?;
    let sandbox = home.sandbox.as_mut().ok_or_else(|| Error::environment("there is no sandbox"))?;
    sandbox.sees_host = false;
    let folder = sandbox.root.clone();
    private_files::make_folders(&private_files::beneath(
        &folder,
        crate::spec::sandbox::FILES.as_ref(),
    ))?;
    let (root, mut found) = (Mutex::new(Root::new(folder.clone(), kit)?), None);
    let (command, group) = (home.command(outside)?, hierarchy.create(place.limits, &place.folder)?);
    let start = || Confined::spawn(command, |_| {}, &place, group);
    let ask = |(mut server, _input, output): (Confined, _, _)| {
        Tail::follow(output, 0)?;
        let listeners = await_listeners(&mut server.process, &home, &root, stop)?;
        locked(&root).has_started = true;
        found = Some(
            Client { request: &request, root: &root, stop }.find_site(listeners, home.address)?,
        );
        if server.process.wait(Duration::ZERO).is_some() {
            let how = server.process.how_it_ended();
            return Err(Error::environment(format!(
                "the server {how} while it was asked for each URL; if it ran out of descriptors, raise their limit, or use a `sample` of the log"
            )));
        }
        // Threads load a library as they end.
        if let Some(id) = sys::sandbox::server_in(server.process.id()) {
            let _ = kill(Pid::from_raw(id as i32), Signal::SIGTERM);
            server.process.wait(END_TIMEOUT);
        }
        Ok(())
    };
    sys::sandbox::watch_lookups(&folder, |lookup| locked(&root).supply(&lookup), start, ask)?;
    let (mut site, unserved) =
        found.ok_or_else(|| Error::environment("the server was not tried"))?;
    let root = root.into_inner().unwrap_or_else(PoisonError::into_inner);
    root.check()?;
    let own_files = kit.tree.files.keys().map(|path| home.path("").join(path));
    site.roots = roots::mount_points(&root.stand_ins, own_files.chain(root.occupied()))?;
    if request.changes_files
        && let Some(file) = site.roots.keys().find(|path| root.stand_ins.contains_key(*path))
    {
        return Err(Error::input(format!(
            "the load changes files, and {} could not be: its folder also holds an alias or a file of the server's own. Move that out of the root",
            file.display()
        )));
    }
    let clues = root.clues();
    Ok(Observed { clues, paths: root.paths, hosts_file: root.hosts_file, site, unserved })
}

fn await_listeners(
    server: &mut Process,
    home: &Home,
    root: &Mutex<Root>,
    stop: &AtomicBool,
) -> Result<Vec<SocketAddr>> {
    let id = server.id();
    poll_until(START_TIMEOUT, || {
        let has_ended = check_stop(stop).is_err() || server.wait(Duration::ZERO).is_some();
        (has_ended || !sys::sandbox::listeners(id).is_empty()).then_some(())
    });
    check_stop(stop)?;
    let _ = sys::sandbox::listeners(id).first().map(|&first| greet(first));
    let listeners = sys::sandbox::listeners(id);
    if server.wait(Duration::ZERO).is_none() && !listeners.is_empty() {
        return Ok(listeners);
    }
    let complaint = match server.wait(END_TIMEOUT) {
        Some(_) => server.final_errors(),
        None => format!("it listened on no TCP port within {} s\n", START_TIMEOUT.as_secs()),
    };
    let root = locked(root);
    root.check()?;
    Err(home.rejection(&(complaint + &root.clues())))
}

/// A server opens all its sockets before it answers on any.
fn greet(listener: SocketAddr) -> std::io::Result<usize> {
    let mut socket = TcpStream::connect_timeout(&client::reach(listener)?, FIRST_REPLY_TIMEOUT)?;
    socket.set_read_timeout(Some(FIRST_REPLY_TIMEOUT))?;
    // No server takes this for a request, so none looks for a file.
    socket.write_all(b"?\r\n\r\n")?;
    socket.read(&mut [0])
}
