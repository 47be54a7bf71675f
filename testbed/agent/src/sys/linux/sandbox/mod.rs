//! Runs a user's own server where it can change nothing of the machine's.
//!
//! Three processes make a sandbox. The first stays outside, where an agent can wait for it. The
//! second is init of a PID namespace, so all inside dies with it. The third is the server.

mod mounts;
mod watcher;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{Signal, raise};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::{ForkResult, Pid, fork, getegid, geteuid, setsid};
use procfs::net::TcpState;
use procfs::process::{Process, all_processes};
use trial::{Context, Error, Result};

pub use mounts::{mount_in_guest, private_memory_folder};
pub use watcher::watch_lookups;

use super::{die_with_parent, kill_first_for_memory, network, read};
use crate::spec::sandbox::{REMEDY, Sandbox};

/// What root's server needs to own its files, listen, and become its own user: CAP_CHOWN to
/// CAP_SETUID, CAP_NET_BIND_SERVICE, CAP_IPC_LOCK, CAP_SYS_CHROOT, CAP_SYS_NICE and CAP_SYS_RESOURCE.
/// CAP_DAC_READ_SEARCH is left out, since it opens files outside the root by their handles.
const CAPABILITIES: [libc::c_ulong; 12] = [0, 1, 3, 4, 5, 6, 7, 10, 14, 18, 23, 24];
/// As a shell does, init tells of a signal by adding its number to this.
const SIGNALLED: i32 = 128;

/// Becomes the sandbox's first process, and ends as the server does. It must have one thread.
pub fn run(sandbox: &Sandbox, server: Command) -> Result<()> {
    enter_namespaces(sandbox).map_err(|error| refusal(&error))?;
    kill_first_for_memory(std::process::id());
    // A change of namespaces may have undone this.
    die_with_parent(Signal::SIGKILL)?;
    // SAFETY: this process has one thread, so its child may do anything.
    let ending = match unsafe { fork() }.context("cannot start the sandbox")? {
        ForkResult::Child => match be_init(sandbox, server)? {
            WaitStatus::Signaled(_, signal, _) => SIGNALLED + signal as i32,
            WaitStatus::Exited(_, code) => code.min(SIGNALLED),
            _ => SIGNALLED,
        },
        ForkResult::Parent { child } => match wait_for(child)? {
            WaitStatus::Exited(_, code @ ..=SIGNALLED) => code,
            WaitStatus::Exited(_, code) => die_by(Signal::try_from(code - SIGNALLED).ok()),
            _ => die_by(None),
        },
    };
    std::process::exit(ending)
}

/// The error for a machine that can have no sandbox.
pub fn refusal(cause: &dyn std::fmt::Display) -> Error {
    let way =
        network::ban_on_user_namespaces().unwrap_or("in a container, give it privileges".into());
    Error::environment(format!(
        "there can be no sandbox for the server ({cause}); {way}; or {REMEDY}"
    ))
}

fn enter_namespaces(sandbox: &Sandbox) -> io::Result<()> {
    let mut kinds = CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS;
    kinds.set(CloneFlags::CLONE_NEWNET, sandbox.has_own_network);
    if unshare(kinds).is_err() {
        become_user((0, 0))?;
        unshare(kinds)?;
    }
    if sandbox.has_own_network {
        network::welcome_server(std::net::Ipv4Addr::LOCALHOST.into())?;
    }
    Ok(())
}

/// Enters a user namespace in which this process has these ids, and no one else has any.
fn become_user((user, group): (u32, u32)) -> io::Result<()> {
    let outside = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER)?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/gid_map", format!("{group} {} 1", outside.1))?;
    std::fs::write("/proc/self/uid_map", format!("{user} {} 1", outside.0))
}

/// The ids that this process has outside its user namespace, if that knows no one else.
fn ordinary_user() -> Option<(u32, u32)> {
    let outside = |map: &str| match Vec::from_iter(read(map)?.split_whitespace())[..] {
        [_, outside, "1"] => outside.parse::<u32>().ok(),
        _ => None,
    };
    // The server must not take itself for root, whatever it is outside.
    Some((outside("/proc/self/uid_map")?.max(1), outside("/proc/self/gid_map")?))
}

fn be_init(sandbox: &Sandbox, mut server: Command) -> Result<WaitStatus> {
    let ordinary_user = ordinary_user();
    mounts::change_root(sandbox, ordinary_user.is_some()).map_err(|error| refusal(&error))?;
    match ordinary_user {
        // As root of its namespace, the server would try to become a user who has no id there.
        Some(ids) => become_user(ids).map_err(|error| refusal(&error))?,
        None => drop_capabilities()?,
    }
    die_with_parent(Signal::SIGKILL)?;
    std::env::set_current_dir(&sandbox.start).context(format_args!(
        "the sandbox cannot show {}; start from another folder",
        sandbox.start.display()
    ))?;
    // SAFETY: between fork and exec, this makes one system call and allocates nothing.
    unsafe { server.pre_exec(|| Ok(setsid().map(drop)?)) };
    let program = server.get_program().to_owned();
    let id = server.spawn().context(format_args!("cannot start {}", program.display()))?.id();
    wait_for(Pid::from_raw(id as i32))
}

fn drop_capabilities() -> Result<()> {
    for capability in (0..64).filter(|capability| !CAPABILITIES.contains(capability)) {
        // SAFETY: this request takes its argument by value.
        match Errno::result(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) }) {
            // The kernel knows fewer than 64.
            Ok(_) | Err(Errno::EINVAL) => {}
            Err(error) => return Err(refusal(&error)),
        }
    }
    Ok(())
}

/// Reaps any other child meanwhile, as init must.
fn wait_for(child: Pid) -> Result<WaitStatus> {
    loop {
        match wait() {
            Ok(status) if status.pid() == Some(child) => return Ok(status),
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error).context("cannot wait for the server"),
        }
    }
}

/// So that the agent tells a crash from a server that gave up.
fn die_by(signal: Option<Signal>) -> i32 {
    let signal = signal.unwrap_or(Signal::SIGKILL);
    // A core of this process would be of no use, and would be left on the machine.
    let _ = nix::sys::prctl::set_dumpable(false);
    // SAFETY: the default action runs no code of this program's.
    let _ = unsafe { nix::sys::signal::signal(signal, nix::sys::signal::SigHandler::SigDfl) };
    let _ = raise(signal);
    SIGNALLED + signal as i32
}

/// The server in the sandbox whose first process is `sandbox`.
pub fn server_in(sandbox: u32) -> Option<u32> {
    let all = all_processes().ok()?.flatten().filter_map(|process| process.stat().ok());
    let all = Vec::from_iter(all.map(|stat| (stat.ppid, stat.starttime, stat.pid)));
    // Init also gets the server's orphans, which are younger.
    let first_child = |of| all.iter().filter(|one| one.0 == of).min().map(|one| one.2);
    Some(first_child(first_child(sandbox as i32)?)? as u32)
}

/// Where anything listens for TCP in the network namespace of this process.
pub fn listeners(process: u32) -> Vec<SocketAddr> {
    let Ok(process) = Process::new(process as i32) else { return Vec::new() };
    let sockets = [process.tcp(), process.tcp6()].into_iter().flatten().flatten();
    let listening = sockets.filter(|socket| socket.state == TcpState::Listen);
    let canonical = |at: SocketAddr| SocketAddr::new(IpAddr::to_canonical(&at.ip()), at.port());
    listening.map(|socket| canonical(socket.local_address)).collect()
}
