use std::fmt::Display;

use serde::Serialize;
use trial::Result;

/// One thing that was tried or read on this machine.
#[derive(Clone, Debug, Serialize)]
pub struct Checkup {
    pub name: String,
    pub fine: bool,
    pub found: String,
    /// `None` where all is fine, or `found` already says what to do.
    pub remedy: Option<String>,
}

impl Checkup {
    pub fn new(name: &str, fine: bool, found: impl Display, remedy: &str) -> Self {
        Self {
            name: name.into(),
            fine,
            found: found.to_string(),
            remedy: (!fine && !remedy.is_empty()).then(|| remedy.into()),
        }
    }

    pub fn tried(name: &str, outcome: Result<(), impl Display>, remedy: &str) -> Self {
        Self::new(
            name,
            outcome.is_ok(),
            outcome.map_or_else(|error| error.to_string(), |()| "works".into()),
            remedy,
        )
    }
}
