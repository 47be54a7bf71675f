use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use trial::{Error, Result};

use crate::spec::counters::{Counter, Readings};
use crate::sys::CounterSources;

/// Reads the counters each second of a window, on a thread of its own.
pub(crate) struct Sampler(JoinHandle<Readings>);

impl Sampler {
    /// Returns once the first reading is taken, so that the load starts right after it.
    pub(crate) fn start(
        mut sources: CounterSources,
        window: Duration,
        stop: &'static AtomicBool,
    ) -> Result<Self> {
        // A first reading takes several times as long as the rest.
        sources.read();
        let start = Instant::now();
        let mut read = move || {
            let seconds = start.elapsed().as_secs_f64();
            let mut reading = sources.read();
            reading.insert(Counter::Seconds, seconds);
            reading
        };
        let mut readings = vec![read()];
        let thread = thread::Builder::new().name("sampler".into()).spawn(move || {
            let mut due = Duration::ZERO;
            while due < window && !stop.load(Ordering::Relaxed) {
                due = window.min(due + Duration::from_secs(1));
                thread::sleep(due.saturating_sub(start.elapsed()));
                readings.push(read());
            }
            Readings(readings)
        });
        Ok(Self(thread?))
    }

    pub(crate) fn finish(self) -> Result<Readings> {
        self.0.join().map_err(|_| Error::environment("the sampler failed"))
    }
}
