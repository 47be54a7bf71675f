//! What is done with an experiment: planning, running, tracking and bisecting.
//!
//! Each takes its targets from a `Provider`, so that a fake one can test it.

mod bisect;
mod plan;
mod run;
#[cfg(test)]
mod tests;
mod track;

pub use bisect::{Blame, Question, Suspects, Symptom, bisect};
pub use plan::{Plan, PlannedTarget};
pub use run::{Progress, RunOptions, run};
pub use track::{Tracked, Verdict, track};
