//! The `[load]` table.

use loadgen::{Arrivals, Load, Sessions};
use serde::{Deserialize, Serialize};
use trial::units::{Rate, Span};
use trial::{Error, Result};

use super::shorthand::{self, Shorthand};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LoadSettings {
    #[serde(deserialize_with = "shorthand::deserialize")]
    pub(crate) rates: Rates,
    pub(crate) duration: Span,
    pub(crate) timeout: Span,
    pub(crate) arrivals: Arrivals,
    #[serde(deserialize_with = "shorthand::deserialize")]
    pub(crate) sessions: Option<Sessions>,
    pub(crate) connections: Option<usize>,
    pub(crate) threads: Option<usize>,
    /// A count of requests, in place of the one worked out from the cache's size.
    pub(crate) warmup: Option<u64>,
}

impl Default for LoadSettings {
    fn default() -> Self {
        Self {
            rates: Rates::Auto,
            duration: Span::from_millis(10_000),
            timeout: Span::from_millis(2000),
            arrivals: Arrivals::default(),
            sessions: None,
            connections: None,
            threads: None,
            warmup: None,
        }
    }
}

impl LoadSettings {
    /// The measured load, without its URL, seed and files.
    pub(crate) fn at(&self, rate: Rate) -> Load {
        let mut load = Load::new("");
        load.rate = Some(rate);
        load.duration = Some(self.duration);
        load.timeout = self.timeout;
        load.arrivals = self.arrivals;
        load.sessions = self.sessions;
        load.connections = self.connections;
        load.threads = self.threads.unwrap_or(1);
        load
    }

    pub(super) fn check(&self) -> Result<()> {
        match &self.rates {
            Rates::Auto => self.at(Rate(1.0)).check(),
            Rates::Fixed(rates) if rates.is_empty() => {
                Err(Error::input("give at least one rate, or \"auto\""))
            }
            Rates::Fixed(rates) => rates.iter().enumerate().try_for_each(|(index, &rate)| {
                if rates[..index].contains(&rate) {
                    return Err(Error::input(format!(
                        "the rate {rate} is listed twice; use `repeats` to repeat it"
                    )));
                }
                self.at(rate).check()
            }),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) enum Rates {
    Auto,
    Fixed(Vec<Rate>),
}

impl Shorthand for Rates {
    type Full = Vec<Rate>;
    const EXPECTED: &str = "a list of rates such as [1000, 2000], or \"auto\"";

    fn from_full(rates: Vec<Rate>) -> Self {
        Self::Fixed(rates)
    }

    fn from_word(word: &str) -> Option<Self> {
        (word == "auto").then_some(Self::Auto)
    }
}

impl Shorthand for Option<Sessions> {
    type Full = Sessions;
    const EXPECTED: &str = "true, false, or a table such as { mean_requests = 7 }";

    fn from_full(sessions: Sessions) -> Self {
        Some(sessions)
    }

    fn from_switch(on: bool) -> Option<Self> {
        Some(on.then(Sessions::default))
    }
}
