//! Experiments, the scheduler of their trials, and the commands that are policies over it.
//!
//! A trial talks only to agents, so it is the same on every kind of target. A campaign takes its
//! targets from a `Provider`, so that a fake one can test it.

mod bench;
mod doctor;
mod experiment;
mod plan;
mod policy;
mod scheduler;
#[cfg(test)]
mod tests;

pub use bench::{LoadSettings, Probe};
pub use doctor::{Diagnosis, diagnose, self_test};
pub use experiment::{Candidate, Experiment, Guests, ProbeOptions, Proposal, Site, Traffic};
pub use plan::{Plan, PlannedTarget};
pub use policy::bisect::{Question, Suspects, Symptom, bisect};
pub use policy::explore::{Difference, Exploration, Explored, explore};
pub use policy::run::run;
pub use policy::track::{Tracked, Tracking, Unaccepted, Verdict, track};
pub use policy::vet::{Timing, Tuning, Vetted, vet};
pub use scheduler::{Progress, Session};
