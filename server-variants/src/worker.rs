use std::time::{Duration, Instant, SystemTime};

use crate::Variant;
use crate::files::Files;
use crate::stats::Counters;

/// What all of a server's threads share.
pub(crate) struct Site {
    pub(crate) variant: Variant,
    pub(crate) files: Files,
    pub(crate) counters: Box<[Counters]>,
}

/// What one thread needs to drive connections.
pub(crate) struct Worker<'a> {
    pub(crate) site: &'a Site,
    pub(crate) counters: &'a Counters,
    /// Read once a turn rather than once a request.
    pub(crate) now: Instant,
    /// For `read-write`. It grows on first use, so the other methods pay nothing for it.
    pub(crate) buffer: Vec<u8>,
    date: String,
    date_expires: Instant,
}

impl<'a> Worker<'a> {
    pub(crate) fn new(site: &'a Site, number: usize) -> Self {
        let now = Instant::now();
        let counters = &site.counters[number % site.counters.len()];
        Self { site, counters, now, buffer: Vec::new(), date: String::new(), date_expires: now }
    }

    pub(crate) fn date(&mut self) -> &str {
        if self.now >= self.date_expires {
            self.date = httpdate::fmt_http_date(SystemTime::now());
            self.date_expires = self.now + Duration::from_secs(1);
        }
        &self.date
    }
}
