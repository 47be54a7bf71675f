//! The agent's end of the stream.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::thread;
use std::time::Duration;

use trial::{Context, Result};

use super::Service;
use crate::process::own_program;
use crate::protocol::requests::serve;
use crate::protocol::{AnyRequest, HEARTBEAT, LEASE, Message, Request, VERSION, lines};
use crate::sys::{self, Hierarchy};
use crate::wait::Stop;

#[derive(Clone, Copy, Debug, Default)]
pub struct AgentMode {
    /// It will set limits, so it first asks systemd for a control group if it has to.
    pub limits: bool,
    /// systemd made this process's control group for it to divide.
    pub delegated: bool,
    /// It ends if its controller falls silent, since a lost network closes no stream.
    pub leased: bool,
    /// It only joins its stream to the sshd of a guest, in the network namespace of this process.
    pub relay: Option<u32>,
}

/// Standard input, and the heartbeats since anything came from it.
struct Heard(Arc<AtomicU32>);

impl Read for Heard {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        io::stdin().read(buffer).inspect(|_| self.0.store(0, Ordering::Relaxed))
    }
}

/// Serves requests from standard input until it closes or `stop` is set.
pub fn run_agent(mode: AgentMode, stop: Stop) -> Result<()> {
    if let Some(owner) = mode.relay {
        return super::relay::run(owner);
    }
    if mode.limits
        && let Some(mut command) = sys::delegated_agent_command(&own_program()?)
    {
        return Err(command.args(mode.leased.then_some("--leased")).exec())
            .context("cannot start systemd-run");
    }
    let mut service = Service::new(Hierarchy::find(mode.delegated)?, stop);
    let silent_beats = Arc::new(AtomicU32::new(0));
    let requests = lines::receive::<AnyRequest>(Heard(Arc::clone(&silent_beats)), move || {
        stop.store(true, Ordering::Relaxed)
    })?;
    let send = |message: &Message| lines::send(&mut io::stdout().lock(), message);
    send(&Message::Hello { protocol: VERSION })?;
    thread::Builder::new().name("heartbeat".into()).spawn(move || {
        while send(&Message::Alive).is_ok() {
            thread::sleep(HEARTBEAT);
            if mode.leased && HEARTBEAT * silent_beats.fetch_add(1, Ordering::Relaxed) >= LEASE {
                return stop.store(true, Ordering::Relaxed);
            }
        }
    })?;
    while !stop.load(Ordering::Relaxed) {
        match requests.recv_timeout(Duration::from_millis(250)) {
            Ok(request) => {
                let reply = serve!(request, service);
                // A load that was cut short must not pass for a whole one.
                if !stop.load(Ordering::Relaxed) {
                    send(&Message::Reply(reply))?;
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Ok(())
}
