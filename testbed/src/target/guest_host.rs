//! A booted guest, for the length of one trial.

use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use trial::{Error, Facts, Measurement, Result, metrics};

use super::remote::freebsd::Ballast;
use super::{Host, MOST_GENERATOR_THREADS, TargetSettings};
use crate::agent::requests::{Pin, ReleaseMemory, RouteToGuest, Throttle, WelcomeServer};
use crate::agent::{Call, Peer};
use crate::guest::{CpuWait, Monitor};
use crate::spec::guest_layout::{FILES, GUEST_ADDRESS};
use crate::spec::{Disk, Isolation, Place};
use crate::sys::{self, CpuSplit};

pub(super) struct GuestHost<'s> {
    server: Rc<dyn Peer + 's>,
    generator: Rc<dyn Peer + 's>,
    generator_threads: usize,
    place: Place,
    disk: Disk,
    monitor: Arc<Mutex<Monitor>>,
    /// Yields the KiB a second that QEMU read for the guest during the window.
    count: Option<JoinHandle<Result<f64>>>,
    qemu: u32,
    cpu_wait: Option<CpuWait>,
    /// A Linux guest's agent has its own.
    ballast: Option<Ballast<'s>>,
}

impl<'s> GuestHost<'s> {
    /// Without a `generator` outside, the server's agent sends the load, from the guest's first CPU.
    pub(super) fn new(
        server: Rc<dyn Peer + 's>,
        generator: Option<(Rc<dyn Peer + 's>, &CpuSplit)>,
        settings: &TargetSettings,
        monitor: Monitor,
        qemu: u32,
    ) -> Result<Self> {
        let mut place = Place {
            folder: FILES.into(),
            address: GUEST_ADDRESS.into(),
            port: settings.port.unwrap_or(0),
            cpus: Vec::new(),
            limits: settings.cgroup.unwrap_or_default(),
            isolation: Isolation::Guest,
        };
        let (generator, generator_cpus) = match generator {
            Some((generator, cpus)) => (generator, cpus.instrument.clone()),
            None => {
                place.address = Ipv4Addr::LOCALHOST.into();
                place.cpus = (1..=settings.cpus.unwrap_or(1) as usize).collect();
                (Rc::clone(&server), vec![0])
            }
        };
        let generator_threads = generator_cpus.len().min(MOST_GENERATOR_THREADS);
        generator.call(Pin { cpus: generator_cpus })?;
        Ok(Self {
            server,
            generator,
            generator_threads,
            place,
            disk: settings.disk,
            monitor: Arc::new(Mutex::new(monitor)),
            count: None,
            qemu,
            cpu_wait: None,
            ballast: None,
        })
    }

    pub(super) fn with_ballast(self, ballast: Ballast<'s>) -> Self {
        Self { ballast: Some(ballast), ..self }
    }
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

    fn welcome_server(&mut self, own: Option<Ipv4Addr>) -> Result<()> {
        let is_freebsd = self.ballast.is_some();
        if is_freebsd {
            return Ok(());
        }
        let address = own.map_or(self.place.address, Into::into);
        self.server.call(WelcomeServer { address, settings: Facts::new() })?;
        let is_generator_outside = !Rc::ptr_eq(&self.server, &self.generator);
        own.filter(|_| is_generator_outside)
            .map_or(Ok(()), |address| self.generator.call(RouteToGuest { address }))
    }

    fn has_own_disk(&self) -> bool {
        true
    }

    fn use_any_cpu(&self) -> Result<()> {
        Ok(sys::unpin(self.qemu)?)
    }

    fn make_room_for_server(&mut self) -> Result<f64> {
        self.ballast
            .as_mut()
            .map_or(Ok(0.0), |ballast| ballast.fit().map(|()| ballast.programs_mib))
    }

    fn release_memory(&self) -> Result<()> {
        self.ballast.as_ref().map_or_else(|| self.server.call(ReleaseMemory {}), Ballast::remove)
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
