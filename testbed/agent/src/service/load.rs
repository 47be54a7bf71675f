//! Requests to the load generator.

use std::time::Instant;

use loadgen::{Generator, Portion, Report};
use trial::{Error, Measurement, Result};

use super::{Service, clock};
use crate::protocol::requests::*;
use crate::spec::Crossed;
use crate::subject::{cache_model, idle_clients};

impl Service {
    pub(super) fn prepare_load(&mut self, PrepareLoad { load }: PrepareLoad) -> Result<LoadId> {
        Ok(self.running.loads.add(Generator::new(&load)?))
    }

    pub(super) fn send_load(&mut self, SendLoad { load }: SendLoad) -> Result<Report> {
        let mut report = self.running.loads.take(load)?.run(self.stop)?;
        self.served.push(report.served.take());
        Ok(report)
    }

    pub(super) fn send_portion(&mut self, request: SendPortion) -> Result<Portion> {
        let SendPortion { load, index, machines, start } = request;
        // A start that has passed counts as the generator's lag.
        let (now, instant) = (clock(), Instant::now());
        let start = (instant + start.saturating_sub(now)).checked_sub(now.saturating_sub(start));
        self.running.loads.take(load)?.run_portion(
            index,
            machines,
            start.unwrap_or(instant),
            self.stop,
        )
    }

    pub(super) fn hold_connections(&mut self, request: HoldConnections) -> Result<usize> {
        Ok(idle_clients::hold(&mut self.idle_connections, request.address, request.count))
    }

    pub(super) fn cross_link(&mut self, request: CrossLink) -> Result<Result<Crossed, String>> {
        let no_guest = || Error::environment("only a guest in virtual time has a link");
        self.ballast.freeze()?;
        let brake = self.brake.as_ref().ok_or_else(no_guest)?;
        brake.released(|| crate::link::cross(&request.crossing, self.stop))
    }

    pub(super) fn replay_served(&self, request: ReplayServed) -> Result<Measurement> {
        cache_model::replay(&request, &self.served)
    }
}
