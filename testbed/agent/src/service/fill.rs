//! Requests to write new files beside a server.

use std::path::PathBuf;
use std::time::Duration;

use trial::{Error, Result};

use super::Service;
use crate::Call;
use crate::client::Agent;
use crate::process::agent_command;
use crate::protocol::Request;
use crate::protocol::requests::*;
use crate::subject::fill::{self, Writers};

/// A slow disk may hold up writers for as long as it takes over all that is dirty.
const LONGEST_STALL: Duration = Duration::from_secs(1800);

/// The agent that writes, in the server's own control group.
pub(super) struct Filler {
    agent: Agent,
    server: ServerId,
    folder: PathBuf,
    writes_through: bool,
}

impl Service {
    pub(super) fn prepare_fill(&mut self, PrepareFill { server: id }: PrepareFill) -> Result<()> {
        let server = self.running.servers.get(id)?;
        let folder =
            server.scratch().ok_or_else(|| Error::environment("there is no room to write"))?;
        let mut command = agent_command()?;
        server.confined.admit(&mut command)?;
        let (agent, writes_through) =
            (Agent::spawn(command, self.stop)?, server.confined.lets_writeback_pass());
        self.filler = Some(Filler { agent, server: id, folder: folder.into(), writes_through });
        Ok(())
    }

    fn filler(&self) -> Result<&Filler> {
        self.filler.as_ref().ok_or_else(|| Error::environment("no fill was prepared"))
    }

    pub(super) fn start_fill(&self, StartFill { fill }: StartFill) -> Result<()> {
        let Filler { agent, folder, writes_through, .. } = self.filler()?;
        agent.ask(
            &WriteFiles { fill, folder: folder.clone(), writes_through: *writes_through }.into(),
        )
    }

    pub(super) fn finish_fill(&mut self, _: FinishFill) -> Result<u64> {
        self.await_filler::<WriteFiles>(Duration::ZERO)
    }

    fn await_filler<R: Request>(&mut self, time: Duration) -> Result<R::Reply> {
        let Filler { agent, server, .. } = self.filler()?;
        let (reply, server) = (agent.await_reply(time, None), *server);
        let confined = &self.running.servers.get(server)?.confined;
        let lost = |error| match confined.ran_out_of_memory() {
            true => Error::subject("the writers were killed for lack of memory"),
            false => Error::subject(format!("the fill failed: {error}")),
        };
        R::decode(reply.map_err(|error| error.if_of(trial::ErrorKind::Environment, lost))?)
    }

    pub(super) fn prepare_writers(&self, PrepareWriters { sizes }: PrepareWriters) -> Result<()> {
        let Filler { agent, folder, .. } = self.filler()?;
        agent.call(OpenWriters { sizes, folder: folder.clone() })
    }

    pub(super) fn start_writers(&self, StartWriters { writes, syncs }: StartWriters) -> Result<()> {
        self.filler()?.agent.ask(&RunWriters { writes, syncs }.into())
    }

    pub(super) fn finish_writers(&mut self, _: FinishWriters) -> Result<u64> {
        self.await_filler::<RunWriters>(LONGEST_STALL)
    }

    pub(super) fn open_writers(&mut self, request: OpenWriters) -> Result<()> {
        self.writers = Some(Writers::new(&request.folder, request.sizes)?);
        Ok(())
    }

    pub(super) fn run_writers(&mut self, RunWriters { writes, syncs }: RunWriters) -> Result<u64> {
        let writers = self.writers.as_mut().ok_or_else(|| Error::environment("none was opened"))?;
        let sleeps = writers.write(writes, self.stop)?;
        syncs.then(|| writers.sync()).transpose().map(|_| sleeps)
    }

    pub(super) fn write_files(&self, request: WriteFiles) -> Result<u64> {
        fill::write(&request.fill, &request.folder, request.writes_through, self.stop)
    }
}
