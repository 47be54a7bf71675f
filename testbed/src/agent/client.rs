//! The controller's end of an agent's stream.

use std::cell::{Cell, RefCell};
use std::io::{Read, Write};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use serde::de::DeserializeOwned;
use trial::{Context, Error, ErrorKind, Result};

use super::lines;
use super::protocol::{Message, Request, VERSION};
use crate::check_stop;
use crate::process::Process;

/// Waits are counted in polls, not by the clock, so that a suspended controller blames no one.
const POLL: Duration = Duration::from_millis(100);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// For a task with no length of its own. Evicting a million files is the slowest.
const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) struct Agent<'s> {
    // Dropped in this order: closing the stream is what tells the process to clean up and end.
    requests: RefCell<Box<dyn Write>>,
    process: Option<RefCell<Process>>,
    messages: Receiver<Message>,
    silence: Cell<Duration>,
    /// Whose fault it is if the agent is lost or its machine fails it.
    blame: ErrorKind,
    stop: &'s AtomicBool,
}

impl<'s> Agent<'s> {
    pub(crate) fn spawn(command: Command, stop: &'s AtomicBool) -> Result<Self> {
        let (process, input, output) = Process::spawn(command)?;
        let mut agent = Self::new(output, input, ErrorKind::Environment, stop)?;
        agent.process = Some(process.into());
        agent.await_hello(LONGEST_SILENCE)?;
        Ok(agent)
    }

    pub(crate) fn new(
        from: impl Read + Send + 'static,
        to: impl Write + 'static,
        blame: ErrorKind,
        stop: &'s AtomicBool,
    ) -> Result<Self> {
        let messages = lines::receive(from, || {})?;
        Ok(Self {
            requests: RefCell::new(Box::new(to)),
            process: None,
            messages,
            silence: Cell::default(),
            blame,
            stop,
        })
    }

    pub(crate) fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(|process| process.borrow().id())
    }

    pub(crate) fn await_hello(&self, longest: Duration) -> Result<()> {
        loop {
            match self.poll(POLL, longest)? {
                Some(Message::Hello { protocol: VERSION }) => return Ok(()),
                Some(Message::Hello { protocol }) => {
                    return Err(Error::environment(format!(
                        "the agent speaks protocol {protocol}, not {VERSION}; use the same coldserve on both sides"
                    )));
                }
                _ => {}
            }
        }
    }

    pub(crate) fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.call_watching(request, Duration::ZERO, self)
    }

    /// Waits for a task of about `length`, and gives up early if `other` is lost meanwhile.
    pub(crate) fn call_watching<T: DeserializeOwned>(
        &self,
        request: Request,
        length: Duration,
        other: &Self,
    ) -> Result<T> {
        lines::send(&mut *self.requests.borrow_mut(), &request).map_err(|_| self.gone())?;
        let mut waited = Duration::ZERO;
        while waited < length + PATIENCE {
            match self.poll(POLL, LONGEST_SILENCE)? {
                Some(Message::Reply(Err(error))) if error.kind() == ErrorKind::Environment => {
                    return Err(Error::new(self.blame, error));
                }
                Some(Message::Reply(reply)) => {
                    return serde_json::from_value(reply?)
                        .context("cannot understand the agent's reply");
                }
                Some(_) => continue,
                None => waited += POLL,
            }
            if !std::ptr::eq(self, other) {
                other.silence.set(other.silence.get() + POLL);
                while other.poll(Duration::ZERO, LONGEST_SILENCE)?.is_some() {}
            }
        }
        Err(Error::new(self.blame, format!("the agent gave no answer in {} s", waited.as_secs())))
    }

    fn poll(&self, wait: Duration, longest_silence: Duration) -> Result<Option<Message>> {
        check_stop(self.stop)?;
        match self.messages.recv_timeout(wait) {
            Ok(message) => {
                self.silence.set(Duration::ZERO);
                Ok(Some(message))
            }
            Err(RecvTimeoutError::Disconnected) => Err(self.gone()),
            Err(RecvTimeoutError::Timeout) if self.silence.get() >= longest_silence => {
                Err(Error::new(
                    self.blame,
                    format!("the agent was silent for {} s", longest_silence.as_secs()),
                ))
            }
            Err(RecvTimeoutError::Timeout) => {
                self.silence.set(self.silence.get() + wait);
                Ok(None)
            }
        }
    }

    fn gone(&self) -> Error {
        let how = self
            .process
            .as_ref()
            .map_or("is gone".into(), |process| process.borrow_mut().how_it_ended());
        Error::new(self.blame, format!("the agent {how}"))
    }
}
