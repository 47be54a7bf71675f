//! What only the host can see of a guest's measured window: the reads that QEMU made for it, and how
//! long other work kept QEMU from a CPU.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use agent::sys;
use parking_lot::Mutex;
use trial::{Error, Measurement, Result, metrics};

use super::monitor::Monitor;

type Times = BTreeMap<i32, [Duration; 2]>;

pub struct Window(JoinHandle<Result<Measurement>>);

impl Window {
    pub(super) fn open(qemu: u32, monitor: Arc<Mutex<Monitor>>, length: Duration) -> Result<Self> {
        let (times, bytes) = (sys::scheduled_times(qemu), monitor.lock().reads(None)?.bytes);
        let start = Instant::now();
        let watch = move || {
            thread::sleep(length);
            let wait = longest_wait(&times, &sys::scheduled_times(qemu));
            let kib = monitor.lock().reads(None)?.bytes.saturating_sub(bytes) as f64 / 1024.0;
            let (mut seen, seconds) = (Measurement::default(), start.elapsed().as_secs_f64());
            seen.set(&metrics::HOST_BLOCKS_IN, kib / seconds);
            wait.inspect(|wait| seen.set(&metrics::QEMU_CPU_WAIT, wait.as_secs_f64() / seconds));
            Ok(seen)
        };
        Ok(Self(thread::Builder::new().name("window".into()).spawn(watch)?))
    }

    /// Waits for the window's end.
    pub fn close(self) -> Result<Measurement> {
        self.0.join().map_err(|_| Error::environment("watching QEMU failed"))?
    }
}

/// QEMU's threads also wait for each other, at most for as long as the others ran.
fn longest_wait(before: &Times, after: &Times) -> Option<Duration> {
    let since = |(thread, now): (&i32, &[Duration; 2])| {
        let then = before.get(thread).copied().unwrap_or_default();
        [0, 1].map(|kind| now[kind].saturating_sub(then[kind]))
    };
    let threads: Vec<_> = after.iter().map(since).collect();
    let all_ran: Duration = threads.iter().map(|[ran, _]| ran).sum();
    threads.iter().map(|&[ran, waited]| waited.saturating_sub(all_ran - ran)).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_for_its_own_threads_is_not_the_hosts_doing() {
        let times = |threads: [[u64; 2]; 2]| {
            Times::from_iter((1..).zip(threads.map(|own| own.map(Duration::from_secs))))
        };
        let before = times([[5, 5], [0, 0]]);
        assert_eq!(longest_wait(&before, &times([[12, 8], [3, 6]])), Some(Duration::ZERO));
        assert_eq!(longest_wait(&before, &times([[9, 11], [1, 2]])), Some(Duration::from_secs(5)));
        assert_eq!(longest_wait(&before, &Times::new()), None);
    }
}
