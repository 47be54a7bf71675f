//! Static-file servers that differ only in architecture and send method.
//!
//! One HTTP core, which does no I/O, sits under one connection state machine. An architecture
//! decides which thread drives a connection and when; a send method, how a file reaches a socket.

mod arch;
mod connection;
mod files;
mod http;
mod listener;
mod server;
mod stats;
mod sys;
mod transfer;
mod variant;
mod worker;

pub use server::Server;
pub use stats::Stats;
pub use variant::{Arch, SendMethod, Variant};
