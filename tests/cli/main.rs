//! The binary, used as its users use it. Tests that need root or another program are ignored by
//! default; `.ci/run` runs them.

mod abuse;
mod commands;
mod conclusions;
mod configs;
mod distributions;
mod explore;
mod formats;
mod freebsd;
mod guest;
mod hooks;
mod imports;
mod inputs;
mod layers;
mod limits;
mod load;
mod newcomer;
mod probes;
mod protocols;
mod real_logs;
mod released;
mod remote;
mod report;
mod run;
mod sandbox;
mod scenarios;
mod secrets;
mod servers;
mod support;
mod systemd;
mod tracking;
mod verdicts;
mod vet;
mod workloads;
mod writes;
mod wrong_answers;
