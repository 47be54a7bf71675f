//! Keeps a guest's clock from racing while it waits for the host.
//!
//! The clock of an idle guest jumps to its next timer. So one read from disk could outlast any timeout.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};

use trial::Result;

use crate::sys;

/// A thread that keeps the CPU busy whenever nothing else does. It lasts as long as the guest.
pub(crate) struct Brake {
    is_on: Arc<AtomicBool>,
    thread: Thread,
}

impl Brake {
    pub(super) fn new() -> Result<Self> {
        let is_on = Arc::new(AtomicBool::new(true));
        let own = Arc::clone(&is_on);
        let spin = move || {
            // With its parent's priority, it would starve the guest.
            if sys::run_after_all_others().is_err() {
                return;
            }
            loop {
                // A `pause` in the loop would stop the emulator at each turn.
                if !own.load(Ordering::Relaxed) {
                    thread::park();
                }
            }
        };
        let thread = thread::Builder::new().name("brake".into()).spawn(spin)?.thread().clone();
        Ok(Self { is_on, thread })
    }

    /// Does work that waits for nothing outside the guest.
    pub(crate) fn released<T>(&self, work: impl FnOnce() -> T) -> T {
        self.is_on.store(false, Ordering::Relaxed);
        let outcome = work();
        self.is_on.store(true, Ordering::Relaxed);
        self.thread.unpark();
        outcome
    }
}
