//! A started system, for the length of one trial.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use agent::requests::{Evict, Throttle};
use agent::spec::counters::Reading;
use agent::spec::{Disk, Place};
use agent::{Call, Peer};
use trial::{Error, Measurement, Result, Warning, codes};

use crate::guest::{Guest, Window};

/// It stops when it is dropped, and leaves nothing behind.
pub struct Machine {
    pub server: Arc<dyn Peer>,
    /// This agent is outside the memory limit wherever that is possible.
    pub generator: Arc<dyn Peer>,
    pub generator_threads: usize,
    pub place: Place,
    /// It comes last, so that the agents end in order before what they run on.
    pub host: Box<dyn Host>,
}

/// What lies beneath a machine's agents, and differs between kinds of target.
pub trait Host: Send {
    /// The guest that it is, and the limits that QEMU puts on its disks.
    fn guest(&self) -> Option<(&Guest, Disk)> {
        None
    }

    /// All that it has executed, if it is a guest whose clock counts instructions.
    fn instructions(&self) -> Result<u64> {
        let guest = self.guest().ok_or_else(|| Error::input("only a guest counts instructions"));
        guest?.0.instructions()
    }

    /// The counters that it keeps on the system's behalf, which take the place of the system's own.
    fn counters(&self) -> Result<Reading> {
        Ok(Reading::new())
    }

    /// Readies a private network for a user's own server, if the target has one, and returns any
    /// generator that must take over. `own` is the address that its configuration listens on.
    fn welcome_server(
        &self,
        _own: Option<Ipv4Addr>,
        _: &mut Place,
    ) -> Result<Option<Arc<dyn Peer>>> {
        Ok(None)
    }

    /// Fits a guest's cache around a server that has just started. It returns the MiB of programs'
    /// memory that the system will count as cache.
    fn make_room_for_server(&self) -> Result<f64> {
        Ok(0.0)
    }

    /// Fits that cache again once it is full, since the kernel's own tables have grown with it.
    fn refit_cache(&self, _programs_mib: f64) -> Result<()> {
        Ok(())
    }

    /// Gives a guest back the memory that was withheld to size its cache.
    fn release_memory(&self) -> Result<()> {
        Ok(())
    }

    /// Adds what only the host knows of the trial, such as why it failed.
    fn shut_down(&self, outcome: Result<()>, _: &mut Measurement) -> Result<()> {
        outcome
    }
}

impl Machine {
    pub fn welcome_server(&mut self, own: Option<Ipv4Addr>) -> Result<()> {
        if let Some(generator) = self.host.welcome_server(own, &mut self.place)? {
            self.generator = generator;
        }
        Ok(())
    }

    pub fn throttle(&self, on: bool) -> Result<()> {
        let unless_off = |disk| if on { disk } else { Disk::default() };
        if let Some((guest, disk)) = self.host.guest() {
            guest.throttle(unless_off(disk))?;
        }
        self.server.call(Throttle { disk: unless_off(self.place.limits.disk) })
    }

    /// Starts counting what only a guest's host can see, as the load is about to start.
    pub fn open_window(&self, length: Duration) -> Result<Option<Window>> {
        self.host.guest().map(|(guest, _)| guest.watch(length)).transpose()
    }

    pub(crate) fn evict(&self, measurement: &mut Measurement) -> Result<()> {
        let is_cold = self.server.call(Evict { folder: self.place.folder.clone() })?;
        if !is_cold && !measurement.doubts().contains(codes::NOT_KNOWN_COLD) {
            measurement.warn(Warning::new(
                codes::NOT_KNOWN_COLD,
                "the cache could not be emptied for certain",
                "keep the file set on a partition of its own, and name that in a remote target's `remount`",
            ));
        }
        Ok(())
    }
}
