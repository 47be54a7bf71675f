//! The `[load]` table.

use loadgen::{Arrivals, Load, Sessions};
use serde::{Deserialize, Deserializer, Serialize};
use serde_untagged::UntaggedEnumVisitor;
use trial::units::{Rate, Span};
use trial::{Error, Result};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LoadSettings {
    pub(crate) rates: Rates,
    pub(crate) duration: Span,
    pub(crate) timeout: Span,
    pub(crate) arrivals: Arrivals,
    pub(crate) sessions: MaybeSessions,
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
            sessions: MaybeSessions(None),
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
        load.sessions = self.sessions.0;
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

impl<'de> Deserialize<'de> for Rates {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const EXPECTED: &str = "a list of rates such as [1000, 2000], or \"auto\"";
        UntaggedEnumVisitor::new()
            .expecting(EXPECTED)
            .seq(|rates| rates.deserialize().map(Self::Fixed))
            .string(|word| match word {
                "auto" => Ok(Self::Auto),
                _ => Err(serde::de::Error::custom(format!("{word:?} is not {EXPECTED}"))),
            })
            .deserialize(deserializer)
    }
}

/// `true` for the default sessions, `false` for none, or a table of settings.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct MaybeSessions(pub(crate) Option<Sessions>);

impl<'de> Deserialize<'de> for MaybeSessions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("true, false, or a table such as { mean_requests = 7 }")
            .bool(|wanted| Ok(wanted.then(Sessions::default)))
            .map(|table| table.deserialize().map(Some))
            .deserialize(deserializer)
            .map(Self)
    }
}
