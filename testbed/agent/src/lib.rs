//! The agent: this same program on the system under test, taking requests as JSON lines on a byte stream.
//!
//! When its stream closes, it stops what it started and cleans up. That is what lets a controller
//! be killed outright without leaving a server or a control group behind.

mod client;
mod link;
pub mod process;
mod protocol;
mod service;
pub mod spec;
mod subject;
pub mod sys;
pub mod wait;

pub use client::{Agent, Call, Peer};
pub use protocol::{AnyRequest, Request, Table, lines, requests};
pub use service::{AgentMode, run_agent};
pub use subject::sandbox::run_in_sandbox;
pub use subject::supervised::supervise;
pub use wait::{NEVER, Stop};
