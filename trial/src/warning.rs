use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::Facts;

/// A doubt about a measurement, with what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    /// Stable, for scripts: one of [`crate::codes`].
    pub code: String,
    pub message: String,
    pub remedy: String,
    /// Whether the doubt is grave enough to keep the figures out of verdicts.
    pub invalidates: bool,
    /// Empty, unless this warning stands for a [`crate::Finding`].
    #[serde(default, skip_serializing_if = "Facts::is_empty")]
    pub about: Facts,
    /// The command of the finding that this warning stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproduce: Option<String>,
    /// These three are the rest of that finding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cost: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) hits: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) look_at: Option<String>,
    /// The fault that this warning says was not assessed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unassessed: Option<String>,
}

impl Warning {
    pub fn new(code: &str, message: impl Display, remedy: impl Display) -> Self {
        Self {
            code: code.to_owned(),
            message: message.to_string(),
            remedy: remedy.to_string(),
            invalidates: false,
            about: Facts::new(),
            reproduce: None,
            cost: None,
            hits: None,
            look_at: None,
            unassessed: None,
        }
    }

    pub fn is_finding(&self) -> bool {
        !self.about.is_empty()
    }

    pub fn invalidating(code: &str, message: impl Display, remedy: impl Display) -> Self {
        Self { invalidates: true, ..Self::new(code, message, remedy) }
    }
}

impl Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {} [{}]", self.message, self.remedy, self.code)?;
        self.reproduce.iter().try_for_each(|command| write!(f, " (to reproduce: {command})"))
    }
}
