//! Plans experiments and runs their trials.
//!
//! An [`Experiment`] becomes a [`Plan`]. For each trial, a target starts an agent in a known
//! state; the trial then talks only to agents, so it is the same on every kind of target.

mod agent;
mod bisect;
mod cache;
mod cache_model;
mod command;
mod counters;
mod doctor;
mod elf;
mod experiment;
mod freebsd_counters;
mod guest_layout;
mod job;
mod kernel;
mod lock;
mod plan;
mod pressure;
mod probe;
mod process;
mod run;
mod self_test;
mod server;
mod sys;
mod target;
mod tool;
mod track;
mod web_trial;
mod workload;

pub use agent::{AgentMode, run_agent, supervise};
pub use bisect::{Blame, Question, Suspects, Symptom, bisect};
pub use doctor::{Checkup, Diagnosis, diagnose};
pub use experiment::Experiment;
pub use plan::{Plan, PlannedTarget};
pub use probe::{Probe, ProbeGuest};
pub use probes::FINDINGS;
pub use run::{Progress, RunOptions, run};
pub use self_test::self_test;
pub use sys::guest::run_if_guest_init;
pub use sys::make_room_for_descriptors;
pub use track::{Tracked, Verdict, track};

use std::sync::atomic::{AtomicBool, Ordering};

fn check_stop(stop: &AtomicBool) -> trial::Result<()> {
    if stop.load(Ordering::Relaxed) { Err(trial::Error::interrupted()) } else { Ok(()) }
}
