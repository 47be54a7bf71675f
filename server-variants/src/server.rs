use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::thread;

use trial::{Context, Error, Result};

use crate::arch::event::EventLoop;
use crate::files::Files;
use crate::stats::Counters;
use crate::worker::{Site, Worker};
use crate::{Arch, Stats, Variant, arch, listener};

/// Threads beyond this many share counters, which costs them a contended cache line at most.
const COUNTER_SETS: usize = 64;

/// A running server. Its threads serve until the process ends.
pub struct Server {
    address: SocketAddr,
    site: Arc<Site>,
    failure: Arc<OnceLock<String>>,
}

impl Server {
    pub fn start(folder: &Path, address: SocketAddr, variant: &Variant) -> Result<Self> {
        variant.check()?;
        let files = Files::new(folder, variant.descriptors_kept()).map_err(|error| {
            Error::input(format!(
                "cannot serve {}: {error}; name a readable folder",
                folder.display()
            ))
        })?;
        let counters = (0..COUNTER_SETS).map(|_| Counters::default()).collect();
        let site = Arc::new(Site { variant: variant.clone(), files, counters });
        let listeners = listener::bind_all(address, variant)?;
        let server = Self { address: listeners[0].local_addr()?, site, failure: Arc::default() };

        for (number, listener) in listeners.into_iter().enumerate() {
            let (site, failure) = (Arc::clone(&server.site), Arc::clone(&server.failure));
            let builder = thread::Builder::new().name(variant.arch.to_string());
            let started = match variant.arch {
                Arch::Thread => builder.spawn(move || arch::thread::run(&listener, &site)),
                Arch::Event => EventLoop::new(listener).and_then(|event_loop| {
                    builder.spawn(move || {
                        let error = event_loop.run(Worker::new(&site, number));
                        failure.get_or_init(|| format!("an event loop failed: {error}"));
                    })
                }),
            };
            started.context("cannot start a worker")?;
        }
        Ok(server)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Fails if a worker has stopped, since the server is then no longer the one asked for.
    pub fn stats(&self) -> Result<Stats> {
        match self.failure.get() {
            Some(cause) => Err(Error::environment(cause)),
            None => Ok(Stats::sum(&self.site.counters)),
        }
    }
}
