use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trial::{Context, Result};

use super::Request;

/// What takes a trial's requests: an agent, or something that stands in for one.
pub(crate) trait Peer {
    /// Waits for a task of about `length`, and gives up early if `watched` is lost meanwhile.
    fn answer(
        &self,
        request: Request,
        length: Duration,
        watched: Option<&dyn Peer>,
    ) -> Result<Value>;

    /// Called while another is waited for, each time that `waited` has passed.
    fn check_alive(&self, _waited: Duration) -> Result<()> {
        Ok(())
    }
}

/// Typed replies.
pub(crate) trait Call: Peer {
    fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.call_watching(request, Duration::ZERO, None)
    }

    fn call_watching<T: DeserializeOwned>(
        &self,
        request: Request,
        length: Duration,
        watched: Option<&dyn Peer>,
    ) -> Result<T> {
        decode(self.answer(request, length, watched)?)
    }
}

impl<P: Peer + ?Sized> Call for P {}

pub(crate) fn reply(value: impl Serialize) -> Result<Value> {
    serde_json::to_value(value).context("cannot encode a reply")
}

pub(crate) fn decode<T: DeserializeOwned>(reply: Value) -> Result<T> {
    serde_json::from_value(reply).context("cannot understand the agent's reply")
}
