use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an error is. The exit code follows from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The user's arguments or files.
    Input,
    /// The machine that coldserve runs on.
    Environment,
    /// The system under test. This fails one trial, not the run.
    Subject,
    Interrupted,
}

/// A cause and, where there is one, the fix, in words for the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub fn input(message: impl Display) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub fn environment(message: impl Display) -> Self {
        Self::new(ErrorKind::Environment, message)
    }

    pub fn subject(message: impl Display) -> Self {
        Self::new(ErrorKind::Subject, message)
    }

    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Replaces an error of that kind, and lets others, such as an interruption, pass.
    pub fn if_of(self, kind: ErrorKind, replace: impl FnOnce(Self) -> Self) -> Self {
        if self.kind == kind { replace(self) } else { self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::environment(error)
    }
}

/// Turns a lower-level failure into an environment error that says what was being done.
pub trait Context<T> {
    fn context(self, what: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, what: impl Display) -> Result<T> {
        self.map_err(|cause| Error::environment(format!("{what}: {cause}")))
    }
}
