//! The binary, used as its users use it. Tests that need root or another program are ignored by
//! default; `.ci/run` runs them.

mod guest;
mod limits;
mod load;
mod probes;
mod remote;
mod report;
mod run;
mod servers;
mod support;
mod verdicts;
mod workloads;
