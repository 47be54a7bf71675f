//! A booted guest, for the length of one trial.

use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use trial::{Error, Measurement, Result, metrics};

use crate::agent::requests::Throttle;
use crate::agent::{Agent, Call, Peer};
use crate::guest::{CpuWait, Monitor};
use crate::spec::{Disk, Place};
use crate::target::Host;

pub(super) struct GuestHost<'s> {
    pub(super) server: Rc<Agent<'s>>,
    pub(super) generator: Rc<Agent<'s>>,
    pub(super) generator_threads: usize,
    pub(super) place: Place,
    pub(super) disk: Disk,
    pub(super) monitor: Arc<Mutex<Monitor>>,
    /// Yields the KiB a second that QEMU read for the guest during the window.
    pub(super) count: Option<JoinHandle<Result<f64>>>,
    pub(super) qemu: u32,
    pub(super) cpu_wait: Option<CpuWait>,
}

fn locked(monitor: &Mutex<Monitor>) -> std::sync::MutexGuard<'_, Monitor> {
    monitor.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'s> Host<'s> for GuestHost<'s> {
    fn server_agent(&self) -> Rc<dyn Peer + 's> {
        self.server.clone()
    }

    fn generator_agent(&self) -> Rc<dyn Peer + 's> {
        self.generator.clone()
    }

    fn generator_threads(&self) -> usize {
        self.generator_threads
    }

    fn place(&self) -> &Place {
        &self.place
    }

    fn has_own_disk(&self) -> bool {
        true
    }

    fn throttle(&mut self, on: bool) -> Result<()> {
        let unless_off = |disk| if on { disk } else { Disk::default() };
        locked(&self.monitor).throttle(unless_off(self.disk))?;
        self.server.call(Throttle { disk: unless_off(self.place.limits.disk) })
    }

    fn open_window(&mut self, length: Duration) -> Result<()> {
        self.cpu_wait = Some(CpuWait::watch(self.qemu, length)?);
        let monitor = Arc::clone(&self.monitor);
        let (before, start) = (locked(&monitor).bytes_read()?, Instant::now());
        self.count = Some(thread::Builder::new().spawn(move || {
            thread::sleep(length);
            let bytes = locked(&monitor).bytes_read()?.saturating_sub(before);
            Ok(bytes as f64 / 1024.0 / start.elapsed().as_secs_f64())
        })?);
        Ok(())
    }

    fn record_window(&mut self, measurement: &mut Measurement) -> Result<()> {
        if let Some(wait) = self.cpu_wait.take() {
            wait.record_in(measurement);
        }
        if let Some(count) = self.count.take() {
            let blocks_in =
                count.join().map_err(|_| Error::environment("counting QEMU's reads failed"))??;
            measurement.set(&metrics::HOST_BLOCKS_IN, blocks_in);
        }
        Ok(())
    }
}
