//! Plans experiments and runs their trials.
//!
//! An [`Experiment`] becomes a [`Plan`]. For each trial, a target starts an agent in a known
//! state; the trial then talks only to agents, so it is the same on every kind of target.
//!
//! The modules are layers, in the order of `tests/layers.rs`. Each uses only those before it.

mod agent;
mod bench;
mod campaign;
mod doctor;
mod experiment;
mod guest;
mod process;
mod spec;
mod sys;
mod target;
mod wait;

pub use agent::{AgentMode, run_agent, run_in_sandbox, supervise};
pub use bench::{LoadSettings, Probe};
pub use campaign::{
    Blame, Difference, Exploration, Explored, Plan, PlannedTarget, Progress, Proposal, Question,
    RunOptions, SideCount, Suspects, Symptom, Tracked, Tracking, Tried, Tuning, Unaccepted,
    Verdict, Vetted, bisect, explore, run, track, vet,
};
pub use doctor::{Diagnosis, Readiness, diagnose, self_test};
pub use experiment::{Candidate, Experiment, ProbeGuest, ProbeOptions, Traffic};
pub use guest::run_if_guest_init;
pub use probes::{FINDINGS, Scenario};
pub use spec::Checkup;
pub use sys::make_room_for_descriptors;
pub use target::build_freebsd_agent;
