//! The stream between a controller and an agent. `requests` lists what can be asked over it.

pub mod lines;
pub mod requests;
mod table;

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trial::{Context, Result};

pub use requests::AnyRequest;
pub use table::Table;

/// The protocol's version, which is raised whenever a message changes.
pub(crate) const VERSION: u32 = 11;
/// A remote agent that hears nothing for this long takes its connection for lost.
pub(crate) const LEASE: Duration = Duration::from_secs(30);
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(1);

/// Something to ask of an agent, which gives one reply.
pub trait Request: Into<AnyRequest> {
    type Reply: Serialize + DeserializeOwned;

    /// Answers this request with `serve`, which the compiler holds to the reply's type.
    fn answer(self, serve: impl FnOnce(Self) -> Result<Self::Reply>) -> Result<Value> {
        serde_json::to_value(serve(self)?).context("cannot encode a reply")
    }

    fn decode(reply: Value) -> Result<Self::Reply> {
        serde_json::from_value(reply).context("cannot understand the agent's reply")
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    Hello {
        protocol: u32,
    },
    /// An agent sends this every [`HEARTBEAT`], to tell a long task from a hung machine.
    Alive,
    Reply(Result<Value>),
}
