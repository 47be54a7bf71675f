use std::rc::Rc;

use trial::Result;

use super::Remote;
use crate::agent::requests::Throttle;
use crate::agent::{Call, Peer};
use crate::spec::{Disk, Place};
use crate::target::Host;

pub(super) struct RemoteHost<'t, 'r, 's> {
    pub(super) target: &'t Remote<'r>,
    pub(super) server: Rc<dyn Peer + 's>,
    pub(super) generator: Rc<dyn Peer + 's>,
    pub(super) place: Place,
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
}
