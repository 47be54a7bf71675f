//! What is done with an experiment: planning, running, tracking, bisecting, exploring and vetting.
//!
//! Each takes its targets from a `Provider`, so that a fake one can test it.

mod bisect;
mod explore;
mod plan;
mod run;
#[cfg(test)]
mod tests;
mod track;
mod vet;

pub use bisect::{Blame, Question, Suspects, Symptom, bisect};
pub use explore::{Difference, Exploration, Explored, SideCount, explore};
pub use plan::{Plan, PlannedTarget};
pub use run::{Progress, RunOptions, run};
pub use track::{Tracked, Tracking, Unaccepted, Verdict, track};
pub use vet::{Proposal, Tried, Tuning, Vetted, vet};
