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
mod planning;
mod playlist;
mod reply;
mod report;
mod requests;
mod requirement;
mod schedule;
mod script;
mod search;
mod secure;
mod socket_calls;
mod sockets;
mod spread;
mod steps;
mod sys;
mod tally;
mod times;
mod wire;
mod workload;

pub use drift::Drift;
pub use generator::{Generator, Portion};
pub use intervals::Interval;
pub use load::{Arrivals, Load, Order, Sessions, TlsSettings, Verify, Viewers};
pub use outcome::{Failure, Outcome, Outcomes};
pub use planning::{interleaved_requests, requested_files, write_wsesslog};
pub use playlist::{Playlist, UrlWeights};
pub use report::{Part, Report};
pub use requirement::Requirement;
pub use search::Search;
pub use socket_calls::SocketCalls;
pub use steps::Steps;
pub use times::Percentiles;
pub use tls::Version as TlsVersion;

/// Nanoseconds since the window opened.
type Nanos = u64;

const MILLISECOND: Nanos = 1_000_000;
const SECOND: Nanos = 1_000_000_000;

fn nanos(span: trial::units::Span) -> Nanos {
    span.0.as_nanos() as Nanos
}

/// Property tests try the same cases in every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
