use std::collections::BTreeMap;
use std::ops::{AddAssign, Index, IndexMut};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumCount, VariantArray};

/// What became of a request. Every scheduled request has exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumCount, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    /// A whole reply with a status below 400.
    Ok,
    /// A status of 400 or above; or, for a file of the set, one that does not bring the file.
    BadStatus,
    Timeout,
    Refused,
    /// The connection was reset, or closed before any of the reply.
    Reset,
    /// The connection was closed part of the way through the reply.
    Truncated,
    /// The body's length or bytes are not the file's.
    Corrupt,
    /// The reply breaks HTTP, or the TLS around it.
    Malformed,
    /// The generator could not send it.
    ClientLimit,
    /// An earlier request of its session failed, or the run was interrupted.
    Abandoned,
    /// TLS could not be set up: the certificate is not trusted, or the server does not agree.
    Handshake,
}

impl Outcome {
    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Self::Ok => "succeeded",
            Self::BadStatus => "got a status that is no success",
            Self::Timeout => "timed out",
            Self::Refused => "had their connection refused",
            Self::Reset => "had their connection reset",
            Self::Truncated => "got a truncated reply",
            Self::Corrupt => "got a body that is not the file's",
            Self::Malformed => "got a reply that is not HTTP",
            Self::ClientLimit => "could not be sent",
            Self::Abandoned => "were abandoned",
            Self::Handshake => "failed the TLS handshake",
        }
    }
}

/// The requests that failed for one cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub outcome: String,
    /// Completes "7 requests …".
    pub cause: String,
    pub count: u64,
}

/// Counts of requests. `scheduled` is counted apart from the outcomes, as a check on them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "BTreeMap<String, u64>", from = "BTreeMap<String, u64>")]
pub struct Outcomes {
    pub scheduled: u64,
    counts: [u64; Outcome::COUNT],
}

impl Outcomes {
    pub fn iter(&self) -> impl Iterator<Item = (Outcome, u64)> + use<> {
        Outcome::VARIANTS.iter().copied().zip(self.counts)
    }

    pub fn failed(&self) -> u64 {
        self.settled() - self[Outcome::Ok]
    }

    pub(crate) fn settled(&self) -> u64 {
        self.counts.iter().sum()
    }
}

impl Index<Outcome> for Outcomes {
    type Output = u64;

    fn index(&self, outcome: Outcome) -> &u64 {
        &self.counts[outcome as usize]
    }
}

impl IndexMut<Outcome> for Outcomes {
    fn index_mut(&mut self, outcome: Outcome) -> &mut u64 {
        &mut self.counts[outcome as usize]
    }
}

impl AddAssign for Outcomes {
    fn add_assign(&mut self, other: Self) {
        self.scheduled += other.scheduled;
        other.iter().for_each(|(outcome, count)| self[outcome] += count);
    }
}

impl From<Outcomes> for BTreeMap<String, u64> {
    fn from(outcomes: Outcomes) -> Self {
        let counts = outcomes.iter().map(|(outcome, count)| (outcome.to_string(), count));
        counts.chain([("scheduled".to_owned(), outcomes.scheduled)]).collect()
    }
}

impl From<BTreeMap<String, u64>> for Outcomes {
    fn from(map: BTreeMap<String, u64>) -> Self {
        let count = |name: &str| map.get(name).copied().unwrap_or(0);
        Self {
            scheduled: count("scheduled"),
            counts: std::array::from_fn(|index| count(&Outcome::VARIANTS[index].to_string())),
        }
    }
}
