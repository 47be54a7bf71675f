//! Counts pattern after pattern, on files that serve again and again.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trial::{Error, Result};

use super::files::{Stock, measure_cache};
use super::meter::Meter;
use super::{Stage, interpreter, tries};
use crate::scenario::Scenario;
use crate::scenario::pattern::{Counter, Role};
use crate::sys;

/// What the counted steps of one run cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// These are of [`Tally::PAGE_BYTES`], whatever the system's own pages are.
    pub pages: u64,
    pub requests: u64,
    /// The cache's measured size, or 0 if the pattern does not depend on it.
    pub cache: u64,
    /// These are 0 unless the clock counts them.
    #[serde(default)]
    pub instructions: u64,
}

impl Tally {
    pub const PAGE_BYTES: u64 = 4096;
}

#[derive(Default)]
pub struct Tallier {
    stock: Stock,
    /// The cache is measured once, for the first pattern that depends on it.
    cache: Option<Result<u64>>,
}

impl Tallier {
    /// Runs the test of the scenario's first case once, from a cold cache. Every stage must have the
    /// same folder.
    pub fn tally(
        &mut self,
        scenario: &Scenario,
        stage: Stage,
        time_limit: Duration,
    ) -> Result<Tally> {
        let (pattern, stage) = (&scenario.cases[0].pattern, &Stage { time_limit, ..stage });
        let cache = match pattern.needs_cache {
            true => self.cache.get_or_insert_with(|| measure_cache(stage)).clone()?,
            false => 0,
        };
        pattern.check_limits(cache)?;
        let mut files = self.stock.take(pattern, cache, stage)?;
        let mut meter = Meter::exact(pattern.sends(), stage)?;
        interpreter::run(pattern, Role::Test, cache, &mut files, &mut meter, stage)?;
        // Files that stay in the cache are removed, which also empties it of them.
        if files.make_cold(stage).is_ok() {
            self.stock.put_back(files);
        }
        let total =
            |counter| meter.total(counter)?.ok_or_else(|| Error::environment(tries::SPOILT));
        let bytes = total(Counter::PagesRead)? * sys::page_bytes() as f64;
        let requests = total(Counter::DiskRequests)? as u64;
        let instructions = meter.instructions.unwrap_or(0.0) as u64;
        Ok(Tally { pages: bytes as u64 / Tally::PAGE_BYTES, requests, cache, instructions })
    }
}
