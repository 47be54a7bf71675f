use std::rc::Rc;
use std::time::Duration;

use trial::{Measurement, Result};

use super::Remote;
use crate::agent::requests::Throttle;
use crate::agent::{Call, Peer};
use crate::guest::CpuWait;
use crate::spec::{Disk, Place};
use crate::target::Host;

pub(super) struct RemoteHost<'t, 'r, 's> {
    pub(super) target: &'t Remote<'r>,
    pub(super) server: Rc<dyn Peer + 's>,
    pub(super) generator: Rc<dyn Peer + 's>,
    pub(super) place: Place,
    pub(super) cpu_wait: Option<CpuWait>,
}

impl<'s> Host<'s> for RemoteHost<'_, '_, 's> {
    fn server_agent(&self) -> Rc<dyn Peer + 's> {
        self.server.clone()
    }

    fn generator_agent(&self) -> Rc<dyn Peer + 's> {
        self.generator.clone()
    }

    fn generator_threads(&self) -> usize {
        1
    }

    fn place(&self) -> &Place {
        &self.place
    }

    fn throttle(&mut self, on: bool) -> Result<()> {
        let disk = if on { self.target.settings.disk } else { Disk::default() };
        self.target
            .guest
            .as_ref()
            .map_or_else(|| self.server.call(Throttle { disk }), |guest| guest.throttle(disk))
    }

    fn open_window(&mut self, length: Duration) -> Result<()> {
        let guest = self.target.guest.as_ref();
        self.cpu_wait =
            guest.map(|guest| CpuWait::watch(guest.process_id(), length)).transpose()?;
        Ok(())
    }

    fn record_window(&mut self, measurement: &mut Measurement) -> Result<()> {
        if let Some(wait) = self.cpu_wait.take() {
            wait.record_in(measurement);
        }
        Ok(())
    }
}
