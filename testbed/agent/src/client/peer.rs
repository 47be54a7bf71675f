use std::time::Duration;

use serde_json::Value;
use trial::Result;

use crate::protocol::{AnyRequest, Request};

/// What takes a trial's requests: an agent, or something that stands in for one.
pub trait Peer: Send + Sync {
    /// Waits for a task of about `length`, and gives up early if `watched` is lost meanwhile.
    fn answer(
        &self,
        request: AnyRequest,
        length: Duration,
        watched: Option<&dyn Peer>,
    ) -> Result<Value>;

    /// Fails if this peer is lost. It is called while another is waited for, each time that
    /// `waited` has passed.
    fn check_alive(&self, _waited: Duration) -> Result<()> {
        Ok(())
    }
}

/// Requests with the replies that they name.
pub trait Call: Peer {
    fn call<R: Request>(&self, request: R) -> Result<R::Reply> {
        self.call_watching(request, Duration::ZERO, None)
    }

    fn call_watching<R: Request>(
        &self,
        request: R,
        length: Duration,
        watched: Option<&dyn Peer>,
    ) -> Result<R::Reply> {
        R::decode(self.answer(request.into(), length, watched)?)
    }
}

impl<P: Peer + ?Sized> Call for P {}
