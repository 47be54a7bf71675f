//! Counts pattern after pattern, on files that serve again and again.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trial::{Error, Result};

use super::files::{Stock, measure_cache};
use super::meter::Meter;
use super::{Stage, interpreter, tries};
use crate::scenario::Scenario;
use crate::scenario::pattern::{Advice, Call, Counter, Operation, Pattern, Role};
use crate::sys;

/// What the counted steps of one run cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// These are of [`Tally::PAGE_BYTES`], whatever the system's own pages are.
    pub pages: u64,
    pub requests: u64,
    /// The cache's measured size, or 0 if the pattern does not depend on it.
    pub cache: u64,
    /// These are 0 unless the clock counts them.
    pub instructions: u64,
    /// These are 0 unless the pattern writes, in a guest.
    pub pages_written: u64,
    pub faults: u64,
    /// The pages that stay cached. They are 0 unless the pattern asks for some to be dropped.
    pub pages_left: u64,
}

impl Tally {
    pub const PAGE_BYTES: u64 = 4096;
}

#[derive(Default)]
pub struct Tallier {
    /// Each folder is on another file system.
    stocks: BTreeMap<PathBuf, Stock>,
    /// The cache is measured once, for the first pattern that depends on it.
    cache: Option<Result<u64>>,
}

impl Tallier {
    /// Runs the test of the scenario's first case once, from a cold cache.
    pub fn tally(
        &mut self,
        scenario: &Scenario,
        stage: Stage,
        time_limit: Duration,
    ) -> Result<Tally> {
        let (pattern, stage) = (&scenario.cases[0].pattern, &stage.with_time_limit(time_limit));
        let cache = match pattern.needs_cache {
            true => self.cache.get_or_insert_with(|| measure_cache(stage)).clone()?,
            false => 0,
        };
        pattern.check_limits(cache)?;
        let stock = self.stocks.entry(stage.folder.into()).or_default();
        let mut files = stock.take(pattern, cache, stage)?;
        let mut meter = Meter::exact(pattern.sends(), stage)?;
        meter.counts_writes = pattern.calls().any(Call::writes);
        interpreter::run(pattern, Role::Test, cache, &mut files, &mut meter, stage)?;
        // Dirty pages leave when writeback happens to reach them.
        let shows_drops = cache == 0 && !meter.counts_writes && asks_to_drop(pattern);
        let left_bytes = if shows_drops { files.cached_bytes()? } else { 0 };
        let written = meter.counts_writes.then(|| meter.total(Counter::PagesWritten).ok()?);
        // Files that stay in the cache are removed, which also empties it of them.
        if files.make_cold(stage).is_ok() {
            stock.put_back(files);
        }
        let total =
            |counter| meter.total(counter)?.ok_or_else(|| Error::environment(tries::SPOILT));
        let pages = |own_pages: f64| own_pages as u64 * sys::page_bytes() / Tally::PAGE_BYTES;
        Ok(Tally {
            pages: pages(total(Counter::PagesRead)?),
            requests: total(Counter::DiskRequests)? as u64,
            cache,
            instructions: meter.instructions.unwrap_or(0.0) as u64,
            pages_written: written.flatten().map_or(0, pages),
            faults: total(Counter::Faults)? as u64,
            pages_left: left_bytes / Tally::PAGE_BYTES,
        })
    }
}

fn asks_to_drop(pattern: &Pattern) -> bool {
    let drops = |operation| matches!(operation, Operation::Fadvise(Advice::DontNeed, _));
    pattern.makes(Call::PreadDontcache) || pattern.operations().any(drops)
}
