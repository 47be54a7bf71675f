//! The agent: this same program, taking requests as JSON lines on a byte stream.
//!
//! When its stream closes, it stops what it started and cleans up. That is what lets a controller
//! be killed outright without leaving a server or a control group behind.

mod cache_model;
mod client;
mod command_process;
mod confined;
mod fill;
mod home;
mod hook;
mod lines;
mod peer;
mod preflight;
mod private_files;
mod protocol;
mod relay;
pub(crate) mod requests;
mod sampler;
mod sandbox;
mod server_process;
mod service;
mod stream;
mod supervised;
mod table;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;

use trial::{Context, Result};

pub(crate) use client::Agent;
pub(crate) use lines::send as send_line;
pub(crate) use peer::{Call, Peer, Pending};
pub(crate) use protocol::Request;
pub(crate) use requests::AnyRequest;
pub use sandbox::run_in_sandbox;
pub use stream::{AgentMode, run_agent};
pub use supervised::supervise;
pub(crate) use table::Table;

pub(crate) fn own_program() -> Result<PathBuf> {
    let path = std::env::current_exe().context("cannot find coldserve's own program")?;
    // A rebuild or an upgrade may have replaced the file in the middle of a run.
    Ok(if path.exists() { path } else { crate::sys::running_program() })
}

pub(crate) fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg("agent");
    command
}

/// Starts an agent in a network namespace of its own, which ends with it.
pub(crate) fn start_isolated(stop: &AtomicBool) -> Result<Agent<'_>> {
    let mut command = command(&own_program()?);
    crate::sys::network::isolate(&mut command);
    Agent::spawn(command, stop)
}
