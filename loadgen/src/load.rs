use fileset::Recipe;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use trial::units::{Rate, Span};
use trial::{Error, Result};

use crate::{Nanos, nanos};

/// Far above what a machine can send, and low enough that merely counting a schedule keeps pace.
const HIGHEST_RATE: f64 = 1e7;
const MOST_THREADS: usize = 1024;
const MOST_CONNECTIONS: usize = 10_000_000;
const LONGEST_SESSION: u32 = 1000;
/// Sessions under way when the window opens are worked out in advance, and held in memory.
const MOST_SESSIONS_AT_ONCE: f64 = 5e6;
const CLOSED_LOOP_CONNECTIONS: usize = 64;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Arrivals {
    #[default]
    Constant,
    Poisson,
}

/// How each request's file is chosen from the file set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Order {
    #[default]
    ByPopularity,
    InTurn,
}

/// A visitor on one connection: a page, a short pause, a pipelined burst of the objects on it,
/// a long pause, and the next page.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Sessions {
    pub mean_requests: f64,
    pub max_requests: u32,
    pub short_pause: Span,
    pub long_pause: Span,
}

impl Default for Sessions {
    fn default() -> Self {
        Self {
            mean_requests: 7.0,
            max_requests: 15,
            short_pause: Span::from_millis(343),
            long_pause: Span::from_millis(3000),
        }
    }
}

impl Sessions {
    pub fn check(&self) -> Result<()> {
        let Self { mean_requests, max_requests, .. } = *self;
        if max_requests > LONGEST_SESSION
            || !(1.0..=f64::from(max_requests)).contains(&mean_requests)
        {
            return Err(Error::input(format!(
                "sessions cannot have a mean of {mean_requests} requests and at most {max_requests}; \
                 keep 1 <= mean_requests <= max_requests <= {LONGEST_SESSION}"
            )));
        }
        Ok(())
    }

    /// An upper bound on the sum of one session's pauses.
    pub(crate) fn longest(&self) -> Nanos {
        let pages = u64::from(self.max_requests / 2);
        (nanos(self.short_pause) + nanos(self.long_pause)).saturating_mul(pages)
    }
}

/// What to send, where, and how fast.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Load {
    /// With a file set, the folder that its paths are added to.
    pub url: String,
    /// Each as `Name: value`.
    pub headers: Vec<String>,
    /// Requests a second, over all threads. Without it the load is closed-loop.
    pub rate: Option<Rate>,
    pub arrivals: Arrivals,
    pub duration: Option<Span>,
    pub count: Option<u64>,
    /// A cap. The wait for a connection counts in latency.
    pub connections: Option<usize>,
    pub threads: usize,
    /// Counted from when a request was due.
    pub timeout: Span,
    pub seed: u64,
    pub fileset: Option<Recipe>,
    pub order: Order,
    pub sessions: Option<Sessions>,
    /// Ends the load soon after a request fails.
    pub fail_fast: bool,
    /// Whether the report lists the files served, which takes memory for each request.
    pub lists_served: bool,
}

impl Load {
    /// Closed-loop load for 10 seconds.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            headers: Vec::new(),
            rate: None,
            arrivals: Arrivals::default(),
            duration: Some(Span::from_millis(10_000)),
            count: None,
            connections: None,
            threads: 1,
            timeout: Span::from_millis(10_000),
            seed: 1,
            fileset: None,
            order: Order::default(),
            sessions: None,
            fail_fast: false,
            lists_served: false,
        }
    }

    pub fn check(&self) -> Result<()> {
        let require =
            |holds: bool, rule: &str| holds.then_some(()).ok_or_else(|| Error::input(rule));
        let rate = self.rate.map_or(1.0, |rate| rate.0);
        require(self.duration.is_some() || self.count.is_some(), "give a duration or a count")?;
        require(
            self.duration.is_none_or(|span| !span.0.is_zero()),
            "the duration must be above zero",
        )?;
        require(!self.timeout.0.is_zero(), "the timeout must be above zero")?;
        require(self.count != Some(0), "the count must be at least 1")?;
        require(
            rate > 0.0 && rate <= HIGHEST_RATE,
            &format!("the rate must be above zero and at most {HIGHEST_RATE} a second"),
        )?;
        require(
            (1..=MOST_THREADS).contains(&self.threads),
            &format!("the number of threads must be from 1 to {MOST_THREADS}"),
        )?;
        require(
            self.connections.is_none_or(|cap| (1..=MOST_CONNECTIONS).contains(&cap)),
            &format!("the number of connections must be from 1 to {MOST_CONNECTIONS}"),
        )?;
        let Some(sessions) = self.sessions else { return Ok(()) };
        sessions.check()?;
        require(
            rate / sessions.mean_requests * (sessions.longest() as f64 / 1e9)
                <= MOST_SESSIONS_AT_ONCE,
            "too many sessions would be open at once; lower the rate or shorten the pauses",
        )
    }

    pub(crate) fn connection_cap(&self) -> Option<usize> {
        self.connections.or(self.rate.is_none().then_some(CLOSED_LOOP_CONNECTIONS))
    }

    /// When the window closes, unless the count runs out first.
    pub(crate) fn end(&self) -> Nanos {
        self.duration.map_or(Nanos::MAX, nanos)
    }
}
