use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// A doubt about a measurement, with what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    /// Stable, for scripts: one of [`crate::codes`].
    pub code: String,
    pub message: String,
    pub remedy: String,
    /// Whether the doubt is grave enough to keep the figures out of verdicts.
    pub invalidates: bool,
}

impl Warning {
    pub fn new(code: &str, message: impl Display, remedy: impl Display) -> Self {
        Self {
            code: code.to_owned(),
            message: message.to_string(),
            remedy: remedy.to_string(),
            invalidates: false,
        }
    }

    pub fn invalidating(code: &str, message: impl Display, remedy: impl Display) -> Self {
        Self { invalidates: true, ..Self::new(code, message, remedy) }
    }
}

impl Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {} [{}]", self.message, self.remedy, self.code)
    }
}
