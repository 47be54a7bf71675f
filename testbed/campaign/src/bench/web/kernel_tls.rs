//! Whether a server that was to use the kernel's TLS did. nginx, for one, falls back without a word.

use agent::requests::CountKernelTls;
use agent::spec::server::Server;
use agent::{Call, Peer};
use loadgen::{Outcome, Report};
use server_variants::Tls;
use trial::{Error, Result};

/// The agent, and the kernel's count of connections when it was last asked; or `None` for any other server.
pub(super) struct KernelTls<'a>(Option<(&'a dyn Peer, u64)>);

fn count(agent: &dyn Peer) -> Result<u64> {
    agent.call(CountKernelTls {})?.ok_or_else(|| {
        Error::subject(
            "this kernel does not count its TLS connections, so their use cannot be shown",
        )
    })
}

impl<'a> KernelTls<'a> {
    pub(super) fn watch(server: &Server, agent: &'a dyn Peer) -> Result<Self> {
        let watch = || count(agent).map(|before| (agent, before));
        (server.tls() == Tls::Kernel).then(watch).transpose().map(Self)
    }

    /// Returns how many of the load's connections the kernel took.
    pub(super) fn check(&mut self, report: &Report) -> Result<Option<u64>> {
        let Some((agent, before)) = &mut self.0 else { return Ok(None) };
        let now = count(*agent)?;
        let taken = now.saturating_sub(std::mem::replace(before, now));
        // A connection whose request failed may have ended before the server came to it.
        let answered = report.handshakes.saturating_sub(report.requests.failed() + report.retries);
        if taken < answered.max((report.requests[Outcome::Ok] > 0).into()) {
            return Err(Error::subject(format!(
                "the server did not use kernel TLS: the kernel took {taken} of {} connections ({}); \
                 nginx needs release 1.21.4, OpenSSL 3 with kTLS, and `ssl_conf_command Options KTLS`",
                report.handshakes,
                report.tls.as_deref().unwrap_or_default()
            )));
        }
        Ok(Some(taken))
    }
}
