//! How long other work on the host keeps QEMU from a CPU. A guest sees nothing of it.

use std::collections::BTreeMap;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use trial::{Measurement, Result, metrics};

use crate::sys;

type Times = BTreeMap<i32, [Duration; 2]>;

pub(crate) struct CpuWait(JoinHandle<Option<f64>>);

impl CpuWait {
    pub(crate) fn watch(qemu: u32, window: Duration) -> Result<Self> {
        let (before, start) = (sys::scheduled_times(qemu), Instant::now());
        let share = move || {
            thread::sleep(window);
            Some(
                longest_wait(&before, &sys::scheduled_times(qemu))?
                    .div_duration_f64(start.elapsed()),
            )
        };
        Ok(Self(thread::Builder::new().name("cpu-wait".into()).spawn(share)?))
    }

    pub(crate) fn record_in(self, measurement: &mut Measurement) {
        if let Ok(Some(share)) = self.0.join() {
            measurement.set(&metrics::QEMU_CPU_WAIT, share);
        }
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
