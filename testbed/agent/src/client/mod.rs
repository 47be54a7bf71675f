//! The controller's end of an agent's stream.

mod peer;

use std::io::{Read, Write};
use std::process::Command;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use trial::{Error, ErrorKind, Result};

pub use peer::{Call, Peer};

use crate::process::{Process, Spawned, agent_command};
use crate::protocol::{AnyRequest, LEASE, Message, VERSION, lines};
use crate::sys;
use crate::wait::{Stop, check_stop};

/// Waits are counted in polls, not by the clock, so that a suspended controller blames no one.
const POLL: Duration = Duration::from_millis(100);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// How long a login, or a cluster's scheduler, may take.
const LONGEST_QUEUEING: Duration = Duration::from_secs(120);
/// How long a task may take beyond its own length. Evicting a million files is the slowest.
const REPLY_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Agent {
    // Dropped in this order: closing the stream is what tells the process to clean up and end.
    requests: Arc<Mutex<dyn Write + Send>>,
    process: Option<Mutex<Process>>,
    messages: Mutex<Receiver<Message>>,
    first_heard: Arc<OnceLock<Instant>>,
    silence: Mutex<Duration>,
    longest_silence: Duration,
    /// Whose fault it is if the agent is lost or its machine fails it.
    blame: ErrorKind,
    /// What errors call it.
    name: String,
    stop: Stop,
}

/// A stream that notes when its first bytes came, even if no one is waiting for them.
struct Heard<R> {
    from: R,
    first: Arc<OnceLock<Instant>>,
}

impl<R: Read> Read for Heard<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.from.read(buffer).inspect(|_| _ = self.first.get_or_init(Instant::now))
    }
}

impl Agent {
    pub fn spawn(command: Command, stop: Stop) -> Result<Self> {
        Self::over(Process::spawn_in_session(command)?, "the agent".into(), LONGEST_SILENCE, stop)
    }

    /// An agent on this machine.
    pub fn start(stop: Stop) -> Result<Self> {
        Self::spawn(agent_command()?, stop)
    }

    /// An agent in a network namespace of its own, which ends with it.
    pub fn start_isolated(stop: Stop) -> Result<Self> {
        let mut command = agent_command()?;
        sys::network::isolate(&mut command);
        Self::spawn(command, stop)
    }

    /// An agent on another machine, which ends by itself if it stops hearing from this one.
    pub fn leased(child: Spawned, host: &str, stop: Stop) -> Result<Self> {
        let agent = Self::over(child, format!("the agent on {host}"), LONGEST_QUEUEING, stop)?;
        let requests = Arc::downgrade(&agent.requests);
        let renew = move || requests.upgrade()?.lock().write_all(b"\n").ok();
        std::thread::Builder::new().name("lease".into()).spawn(move || {
            while renew().is_some() {
                std::thread::sleep(LEASE / 6);
            }
        })?;
        Ok(agent)
    }

    fn over(
        (process, input, output): Spawned,
        name: String,
        timeout: Duration,
        stop: Stop,
    ) -> Result<Self> {
        let agent = Self {
            process: Some(process.into()),
            name,
            ..Self::new(output, input, ErrorKind::Environment, stop)?
        };
        agent.await_hello(timeout).map(|()| agent)
    }

    pub fn new(
        from: impl Read + Send + 'static,
        to: impl Write + Send + 'static,
        blame: ErrorKind,
        stop: Stop,
    ) -> Result<Self> {
        let first_heard = Arc::default();
        let messages = lines::receive(Heard { from, first: Arc::clone(&first_heard) }, || {})?;
        Ok(Self {
            requests: Arc::new(Mutex::new(to)),
            name: "the agent".into(),
            process: None,
            messages: messages.into(),
            first_heard,
            silence: Mutex::default(),
            longest_silence: LONGEST_SILENCE,
            blame,
            stop,
        })
    }

    /// For an agent whose clock, and so its heartbeat, may run this many times slower than ours.
    pub fn slowed(self, factor: u32) -> Self {
        Self { longest_silence: factor * LONGEST_SILENCE, ..self }
    }

    pub fn first_heard(&self) -> Option<Instant> {
        self.first_heard.get().copied()
    }

    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(|process| process.lock().id())
    }

    pub fn await_hello(&self, longest: Duration) -> Result<()> {
        loop {
            match self.poll(POLL, longest)? {
                Some(Message::Hello { protocol: VERSION }) => return Ok(()),
                Some(Message::Hello { protocol }) => {
                    return Err(Error::environment(format!(
                        "{} speaks protocol {protocol}, not {VERSION}; use the same coldserve on both sides (for FreeBSD, run `coldserve freebsd-agent` again)",
                        self.name
                    )));
                }
                _ => {}
            }
        }
    }

    pub fn ask(&self, request: &AnyRequest) -> Result<()> {
        lines::send(&mut &mut *self.requests.lock(), request).map_err(|_| self.gone())
    }

    /// The other half of [`Peer::answer`], for asking several before waiting for any.
    pub fn await_reply(&self, length: Duration, watched: Option<&dyn Peer>) -> Result<Value> {
        self.await_within(length + REPLY_TIMEOUT, watched)
    }

    pub fn await_within(&self, longest: Duration, watched: Option<&dyn Peer>) -> Result<Value> {
        let mut waited = Duration::ZERO;
        while waited < longest {
            match self.poll(POLL, self.longest_silence)? {
                Some(Message::Reply(Err(error))) if error.kind() == ErrorKind::Environment => {
                    return Err(Error::new(self.blame, error));
                }
                Some(Message::Reply(reply)) => return reply,
                Some(_) => continue,
                None => waited += POLL,
            }
            if let Some(other) = watched.filter(|&other| !std::ptr::addr_eq(self, other)) {
                other.check_alive(POLL)?;
            }
        }
        Err(Error::new(
            self.blame,
            format!("{} gave no answer in {} s", self.name, waited.as_secs()),
        ))
    }

    fn poll(&self, wait: Duration, longest_silence: Duration) -> Result<Option<Message>> {
        check_stop(self.stop)?;
        match self.messages.lock().recv_timeout(wait) {
            Ok(message) => {
                *self.silence.lock() = Duration::ZERO;
                Ok(Some(message))
            }
            Err(RecvTimeoutError::Disconnected) => Err(self.gone()),
            Err(RecvTimeoutError::Timeout) if *self.silence.lock() >= longest_silence => {
                Err(Error::new(
                    self.blame,
                    format!("{} was silent for {} s", self.name, longest_silence.as_secs()),
                ))
            }
            Err(RecvTimeoutError::Timeout) => {
                *self.silence.lock() += wait;
                Ok(None)
            }
        }
    }

    fn gone(&self) -> Error {
        let how =
            self.process.as_ref().map_or("is gone".into(), |process| process.lock().how_it_ended());
        Error::new(self.blame, format!("{} {how}", self.name))
    }
}

impl Peer for Agent {
    fn answer(
        &self,
        request: AnyRequest,
        length: Duration,
        watched: Option<&dyn Peer>,
    ) -> Result<Value> {
        self.ask(&request).and_then(|()| self.await_reply(length, watched))
    }

    fn check_alive(&self, waited: Duration) -> Result<()> {
        *self.silence.lock() += waited;
        while self.poll(Duration::ZERO, self.longest_silence)?.is_some() {}
        Ok(())
    }
}
