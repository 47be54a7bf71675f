//! A request's failure, with what is known of its cause.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, ErrorKind};

use crate::Outcome;

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) outcome: Outcome,
    /// Completes "7 requests …", where there is more to say than the outcome does.
    pub(crate) cause: Option<Cow<'static, str>>,
}

impl Fault {
    pub(crate) fn new(outcome: Outcome, cause: impl Into<Cow<'static, str>>) -> Self {
        Self { outcome, cause: Some(cause.into()) }
    }

    /// Of a connection that ended before a reply did.
    pub(crate) fn of_close(reply_has_begun: bool) -> Self {
        if reply_has_begun { Outcome::Truncated } else { Outcome::Reset }.into()
    }

    /// Whether the server may merely have closed a connection that it took for idle.
    pub(crate) fn may_be_an_idle_close(&self) -> bool {
        self.cause.is_none() && self.outcome != Outcome::Truncated
    }

    /// A request that is given up on may never have got past its connection's handshake.
    pub(crate) fn of_giving_up(outcome: Outcome, is_shaking_hands: bool) -> Self {
        match outcome {
            Outcome::Timeout if is_shaking_hands => {
                Self::new(outcome, "timed out before their TLS handshake was done")
            }
            _ => outcome.into(),
        }
    }
}

impl From<Outcome> for Fault {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, cause: None }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error: io::Error| {
            Self::from(match error.kind() {
                ErrorKind::ConnectionRefused
                | ErrorKind::HostUnreachable
                | ErrorKind::NetworkUnreachable => Outcome::Refused,
                ErrorKind::TimedOut => Outcome::Timeout,
                _ => Outcome::Reset,
            })
        })
    }
}

/// A wire hands it up as an I/O error.
impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        Self::other(fault)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.cause.as_deref().unwrap_or(self.outcome.in_words()))
    }
}

impl std::error::Error for Fault {}
