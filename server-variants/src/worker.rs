use std::time::{Duration, Instant, SystemTime};

use crate::site::Site;
use crate::stats::Stopwatch;

/// Which part of the work a thread does. What it may not do goes to a thread that is a `Writer`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Whole,
    Reader,
    /// All that needs no disk.
    CachedOnly,
    Writer,
}

/// What one thread needs to drive connections.
pub(crate) struct Worker {
    pub(crate) site: &'static Site,
    pub(crate) role: Role,
    pub(crate) stopwatch: Stopwatch,
    /// Read once a turn rather than once a request.
    pub(crate) now: Instant,
    /// How many bytes of bodies the connection in hand may still send before its turn ends.
    pub(crate) allowance: u64,
    /// For `read-write`. It grows on first use, so the other methods pay nothing for it.
    pub(crate) buffer: Vec<u8>,
    /// The same, once it is sealed for TLS.
    pub(crate) records: Vec<u8>,
    date: String,
    date_expires: Instant,
}

impl Worker {
    pub(crate) fn new(site: &'static Site, role: Role, number: usize) -> Self {
        let (now, stopwatch) = (Instant::now(), Stopwatch::new(site.counters(number)));
        Self {
            site,
            role,
            stopwatch,
            now,
            allowance: u64::MAX,
            buffer: Vec::new(),
            records: Vec::new(),
            date: String::new(),
            date_expires: now,
        }
    }

    pub(crate) fn date(&mut self) -> &str {
        if self.now >= self.date_expires {
            self.date = httpdate::fmt_http_date(SystemTime::now());
            self.date_expires = self.now + Duration::from_secs(1);
        }
        &self.date
    }
}
