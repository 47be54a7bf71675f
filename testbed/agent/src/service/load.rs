//! Requests to the load generator.

use std::time::Instant;

use loadgen::{Generator, Portion, Report};
use trial::{Measurement, Result};

use super::{Service, clock};
use crate::protocol::requests::{LoadId, PrepareLoad, ReplayServed, SendLoad, SendPortion};
use crate::subject::cache_model;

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

    pub(super) fn replay_served(&self, request: ReplayServed) -> Result<Measurement> {
        cache_model::replay(&request, &self.served)
    }
}
