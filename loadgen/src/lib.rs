//! An open-loop HTTP load generator that accounts for every request and checks its own timing.
//!
//! A [`Load`] determines a seeded schedule. A [`Generator`] splits it among threads, each with an
//! engine that owns no socket and no clock, and merges their tallies into a [`Report`].

mod destination;
mod doubts;
mod drift;
mod engine;
mod fault;
mod generator;
mod heads;
mod http2;
mod intervals;
mod lead;
mod load;
mod metrics;
mod outcome;
mod playlist;
mod reply;
mod report;
mod requests;
mod requirement;
mod schedule;
mod script;
mod search;
mod secure;
mod sockets;
mod spread;
mod steps;
mod sys;
mod tally;
mod wire;

pub use drift::Drift;
pub use generator::{Generator, Portion};
pub use intervals::Interval;
pub use load::{Arrivals, Load, Order, Sessions, Verify};
pub use outcome::{Outcome, Outcomes};
pub use playlist::{Playlist, UrlWeights, write_wsesslog, write_wsesslog_with_doubts};
pub use report::{Failure, Part, Percentiles, Report};
pub use requirement::Requirement;
pub use schedule::requested_files;
pub use search::Search;
pub use secure::{TlsSettings, TlsVersion};
pub use steps::Steps;

/// Nanoseconds since the window opened.
type Nanos = u64;

const MILLISECOND: Nanos = 1_000_000;
const SECOND: Nanos = 1_000_000_000;

fn nanos(span: trial::units::Span) -> Nanos {
    span.0.as_nanos() as Nanos
}
