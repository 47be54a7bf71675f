//! Static-file servers that differ only in architecture and send method.
//!
//! One HTTP core, which does no I/O, sits under one connection state machine. An architecture
//! decides which thread drives a connection and when; a send method, how a file reaches a socket.

mod arch;
mod choices;
mod connection;
mod dialogue;
mod files;
mod http;
mod listener;
mod server;
mod site;
mod stats;
mod sys;
mod transfer;
mod variant;
mod worker;

pub use choices::{Advice, Arch, Listeners, SendMethod, Tls};
pub use server::Server;
pub use stats::Stats;
pub use variant::Variant;
