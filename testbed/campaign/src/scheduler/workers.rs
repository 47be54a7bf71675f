//! How the machine is shared out: to one timed piece of work, or to as many counting ones as fit.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use machines::Capacity;
use trial::{Error, ErrorKind, Result};

use super::Scheduler;

/// What QEMU takes beyond its guest's memory, mostly for translated code.
const QEMU_BYTES: u64 = 256 << 20;
/// Less than any guest takes to boot, and too seldom to disturb a trial.
const LOOKOUT_INTERVAL: Duration = Duration::from_millis(500);
const MOST_DISTURBANCES: usize = 20;

/// Does `work` for each job, on at most `width` threads, and calls `keep` on this one as each ends.
/// After an error no more are begun, but those under way are still kept.
pub(crate) fn side_by_side<J: Sync, T: Send>(
    width: usize,
    jobs: &[J],
    work: impl Fn(&J) -> Result<T> + Sync,
    mut keep: impl FnMut(&J, T) -> Result<()>,
) -> Result<()> {
    let (next, work, (sender, outcomes)) = (&AtomicUsize::new(0), &work, channel());
    let give_up = |_: &Error| next.store(jobs.len(), Ordering::Relaxed);
    thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, width.min(jobs.len())) {
            thread::Builder::new().name("job".into()).spawn_scoped(scope, move || {
                while let Some(job) = jobs.get(next.fetch_add(1, Ordering::Relaxed)) {
                    drop(sender.send((job, work(job).inspect_err(give_up))));
                }
            })?;
        }
        let mut first_error = Ok(());
        for (job, outcome) in outcomes {
            first_error =
                first_error.and(outcome.and_then(|done| keep(job, done)).inspect_err(give_up));
        }
        first_error
    })
}

impl Scheduler<'_> {
    /// How many guests like the largest of these can count at once. `--jobs` takes the place of the
    /// cores, but never of the memory.
    pub(crate) fn width(&self, subjects: impl Iterator<Item = usize>) -> usize {
        let (mut cpus, mut bytes) = (1, 0);
        for outline in subjects.map(|subject| self.outline(subject)) {
            cpus = cpus.max(outline.isolated_cpus.unwrap_or(1) as usize);
            bytes = bytes.max(outline.host_memory_bytes);
        }
        let Capacity { cores, memory_bytes } = self.context.provider.capacity();
        let jobs = self.context.session.jobs.map_or(cores / cpus, usize::from);
        jobs.min((memory_bytes / bytes.saturating_add(QEMU_BYTES)) as usize).max(1)
    }

    pub(super) fn await_quiet(&self) -> Result<()> {
        self.context
            .provider
            .await_quiet(&|| self.note("waiting for another coldserve to finish counting"))
    }

    /// Does timed work. Another coldserve that only counts does not wait for it, so the work waits for
    /// that one, and is done again if one turns up meanwhile.
    pub(super) fn alone<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let provider = self.context.provider;
        for _ in 0..MOST_DISTURBANCES {
            self.await_quiet()?;
            let (outcome, was_quiet) = thread::scope(|scope| {
                let (working, ended) = channel::<()>();
                let lookout = scope.spawn(move || {
                    while provider.is_quiet() {
                        if ended.recv_timeout(LOOKOUT_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                            return provider.is_quiet();
                        }
                    }
                    false
                });
                let outcome = work();
                drop(working);
                (outcome, lookout.join().unwrap_or(false))
            });
            if was_quiet
                || outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted)
            {
                return outcome;
            }
            self.note("another coldserve counted during this trial; trying again");
        }
        Err(Error::environment("other coldserves keep counting during timed trials; stop them"))
    }
}
