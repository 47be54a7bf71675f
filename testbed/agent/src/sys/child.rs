//! What is done to a child between fork and exec.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getppid, setsid};

use super::{die_with_parent, pin, refuse_huge_pages};

/// Makes the child start inside control groups and on `cpus` (any, if empty), so that its first
/// page is already counted, and die when the calling thread does.
pub fn confine(command: &mut Command, procs_files: Vec<File>, cpus: &[usize]) {
    let (cpus, parent) = (cpus.to_vec(), Pid::this());
    let enter = move || {
        die_with_parent(Signal::SIGKILL)?;
        if getppid() != parent {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        if !cpus.is_empty() {
            pin(&cpus)?;
        }
        procs_files.iter().try_for_each(|mut procs| procs.write_all(b"0"))
    };
    // SAFETY: between fork and exec, `enter` makes only system calls: it takes no lock and
    // allocates nothing.
    unsafe { command.pre_exec(enter) };
}

/// Makes the child lead a session, and so a process group, of its own.
pub fn start_session(command: &mut Command) {
    // SAFETY: between fork and exec, this makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
}

/// After [`confine`], for a server that must be left to stop its own workers.
pub fn end_in_order_with_parent(command: &mut Command) {
    // SAFETY: between fork and exec, this makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| die_with_parent(Signal::SIGTERM)) };
}

/// Keeps the child from taking 2 MiB of memory for each page that it writes to.
pub fn without_huge_pages(command: &mut Command) {
    // SAFETY: between fork and exec, this makes at most one system call and allocates nothing.
    unsafe { command.pre_exec(refuse_huge_pages) };
}

/// Leaves `descriptor` open, under the same number, in this child and no other.
pub fn pass_on(command: &mut Command, descriptor: OwnedFd) {
    let keep_open = move || Ok(fcntl(&descriptor, FcntlArg::F_SETFD(FdFlag::empty())).map(drop)?);
    // SAFETY: between fork and exec, `keep_open` makes one system call and allocates nothing.
    unsafe { command.pre_exec(keep_open) };
}
