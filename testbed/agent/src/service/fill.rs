//! Requests to write new files beside a server.

use std::path::PathBuf;
use std::time::Duration;

use trial::{Error, Result};

use super::Service;
use crate::client::Agent;
use crate::process::agent_command;
use crate::protocol::Request;
use crate::protocol::requests::*;
use crate::subject::fill;

/// The agent that writes, in the server's own control group.
pub(super) struct Filler {
    agent: Agent,
    folder: PathBuf,
    writes_through: bool,
}

impl Service {
    pub(super) fn prepare_fill(&mut self, PrepareFill { server }: PrepareFill) -> Result<()> {
        let server = self.running.servers.get(server)?;
        let folder =
            server.scratch().ok_or_else(|| Error::environment("there is no room to write"))?;
        let mut command = agent_command()?;
        server.confined.admit(&mut command)?;
        let (agent, writes_through) =
            (Agent::spawn(command, self.stop)?, server.confined.lets_writeback_pass());
        self.filler = Some(Filler { agent, folder: folder.into(), writes_through });
        Ok(())
    }

    fn filler(&self) -> Result<&Filler> {
        self.filler.as_ref().ok_or_else(|| Error::environment("no fill was prepared"))
    }

    pub(super) fn start_fill(&self, StartFill { fill }: StartFill) -> Result<()> {
        let Filler { agent, folder, writes_through } = self.filler()?;
        agent.ask(
            &WriteFiles { fill, folder: folder.clone(), writes_through: *writes_through }.into(),
        )
    }

    pub(super) fn finish_fill(&self, _: FinishFill) -> Result<u64> {
        let reply = self.filler()?.agent.await_reply(Duration::ZERO, None);
        // Like the server, it may have been killed for lack of memory.
        let lost = |error| Error::subject(format!("the fill failed: {error}"));
        WriteFiles::decode(reply.map_err(|error| error.if_of(trial::ErrorKind::Environment, lost))?)
    }

    pub(super) fn write_files(&self, request: WriteFiles) -> Result<u64> {
        fill::write(&request.fill, &request.folder, request.writes_through, self.stop)
    }
}
