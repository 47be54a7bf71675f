//! Running a scenario on this system.

mod calls;
mod cgroups;
mod files;
mod interpreter;
mod meter;
mod sockets;
mod tally;
mod tries;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use trial::metrics::INSTRUCTIONS;
use trial::{Better, Error, ErrorKind, Measurement, Metric, Result};

use super::Scenario;
use super::limits::MOST_CACHE_BYTES;
use super::outcome::{CaseOutcome, Outcome};
use super::pattern::{Case, Counter, Role};
use crate::{Gauges, Profiler, sys};
use files::Stock;
use meter::Meter;
pub use tally::{Tallier, Tally};

/// The longest that one scenario may take, with all its cases and tries. It gets as long again
/// for each so much of a large cache.
const TIME_LIMIT: Duration = Duration::from_secs(300);
const CACHE_PER_TIME_LIMIT: u64 = 256 << 20;

const HIDDEN_BY_ZFS: &str =
    "ZFS has a cache of its own, which cannot be seen; use another file system";

/// A profile of a case takes about this many stacks.
const STACKS: u32 = 3000;

/// What is taken of a scenario's instructions. Only a guest whose clock counts them has any.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Counting {
    Nothing,
    Totals,
    /// The totals, and a profile from one more run.
    Profiles,
}

/// Where a scenario runs.
pub struct Stage<'a> {
    folder: &'a Path,
    gauges: &'a dyn Gauges,
    cgroup_root: Option<&'a Path>,
    cache_bytes: Option<u64>,
    is_on_zfs: bool,
    counting: Counting,
    deadline: Deadline<'a>,
}

#[derive(Clone, Copy)]
struct Deadline<'a> {
    stop: &'a AtomicBool,
    start: Instant,
    time_limit: Duration,
}

impl<'a> Stage<'a> {
    /// `folder` is an empty one on the disk that `gauges` watch. The time limit starts now.
    pub fn new(folder: &'a Path, gauges: &'a dyn Gauges, stop: &'a AtomicBool) -> Self {
        Self {
            folder,
            gauges,
            cgroup_root: None,
            cache_bytes: None,
            is_on_zfs: false,
            counting: Counting::Nothing,
            deadline: Deadline { stop, start: Instant::now(), time_limit: TIME_LIMIT },
        }
    }

    /// Lets scenarios make control groups at the root of this cgroup2 tree, and reclaim from all of
    /// it. That is only for a system that is the caller's own, such as a guest.
    pub fn with_cgroups(self, root: Option<&'a Path>) -> Self {
        Self { cgroup_root: root, ..self }
    }

    /// Spares measuring the cache, where [`Outcome::cache_bytes`] gave its size on this very system.
    pub fn with_cache(self, bytes: Option<u64>) -> Self {
        Self { cache_bytes: bytes, ..self }
    }

    /// Tells that the folder's file system has a cache of its own, which cannot be seen or emptied.
    pub fn with_zfs(self, is_on_zfs: bool) -> Self {
        Self { is_on_zfs, ..self }
    }

    pub fn with_counting(self, counting: Counting) -> Self {
        Self { counting, ..self }
    }

    fn with_time_limit(&self, time_limit: Duration) -> Self {
        Self { deadline: Deadline { time_limit, ..self.deadline }, ..*self }
    }
}

impl Deadline<'_> {
    fn check(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) {
            Err(Error::interrupted())
        } else if self.start.elapsed() > self.time_limit {
            Err(Error::subject(format!("it took more than {} s", self.time_limit.as_secs())))
        } else {
            Ok(())
        }
    }
}

impl Scenario {
    /// The time limit with the largest cache.
    pub const LONGEST: Duration =
        TIME_LIMIT.saturating_mul((MOST_CACHE_BYTES / CACHE_PER_TIME_LIMIT) as u32);

    /// Runs each case until it is sure. What stands in the way of one becomes the reason that it
    /// is not assessed, so the only error is an interruption.
    pub fn run(&self, stage: &Stage) -> Result<Outcome> {
        let needs_cache = self.cases.iter().any(|case| case.pattern.needs_cache);
        let cache = needs_cache.then(|| match stage.cache_bytes {
            _ if stage.is_on_zfs => Err(Error::environment(HIDDEN_BY_ZFS)),
            Some(known) => Ok(known),
            None => files::measure_cache(stage),
        });
        let limits = cache.clone().and_then(Result::ok).unwrap_or(0) / CACHE_PER_TIME_LIMIT;
        let stage = &stage.with_time_limit(TIME_LIMIT * limits.max(1) as u32);
        let (mut counted, mut profiler) = (Measurement::default(), Profiler::default());
        let run = |case: &Case| {
            let metric = format!("{}/{}", INSTRUCTIONS.name(), self.fault(case));
            let record = (&*metric, &mut counted, &mut profiler);
            let cache = cache.clone().filter(|_| case.pattern.needs_cache).transpose();
            match cache.and_then(|cache| run_case(case, cache.unwrap_or(0), stage, record)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
                Err(error) => Ok(CaseOutcome::NotAssessed(error.to_string())),
                outcome => outcome,
            }
        };
        let mut outcome = Outcome::here(self.cases.iter().map(run).collect::<Result<_>>()?);
        outcome.instructions = Measurement { profiles: profiler.finish(), ..counted };
        Ok(outcome)
    }
}

/// The instructions of the case's test go into `counted` and `profiler`, as `metric`.
fn run_case(
    case: &Case,
    cache: u64,
    stage: &Stage,
    (metric, counted, profiler): (&str, &mut Measurement, &mut Profiler),
) -> Result<CaseOutcome> {
    case.pattern.check_limits(cache)?;
    if case.rule.counter == Counter::Instructions && stage.counting == Counting::Nothing {
        return Err(Error::environment("it counts instructions; give a --kernel, and --count"));
    }
    match (stage.is_on_zfs, case.rule.counter == Counter::PagesCopied) {
        (true, false) => return Err(Error::environment(HIDDEN_BY_ZFS)),
        (false, true) => return Err(Error::environment("only ZFS copies files to the page cache")),
        _ => {}
    }
    if case.pattern.uses_cgroups() && stage.cgroup_root.is_none() {
        return Err(Error::environment(
            "it makes control groups at the root, which is done only in a Linux guest without `cgroup`; \
             give a --kernel",
        ));
    }
    let Case { pattern, rule, .. } = case;
    let mut files = Stock::default().take(pattern, cache, stage)?;
    if pattern.uses_cgroups() {
        // A new inode is dirty for up to half a minute, and until then reclaim passes it by.
        nix::unistd::sync();
    }
    let mut run = |role, profiler: Option<&mut Profiler>| {
        files.make_cold(stage)?;
        let mut meter = match rule.counts_exactly() {
            true => Meter::exact(pattern.sends(), stage)?,
            false => Meter::new(rule.counter, pattern.sends(), stage),
        };
        meter.profiler = profiler;
        interpreter::run(pattern, role, cache, &mut files, &mut meter, stage)?;
        meter.total(rule.counter).map(|total| (total, meter.instructions))
    };
    let mut tests = Vec::new();
    let outcome = tries::until_sure(case, cache, |role| {
        if let (Role::Control, Some(against)) = (role, rule.against) {
            return Ok(Some(rule.count_of(against, cache, sys::page_bytes())));
        }
        let (total, instructions) = run(role, None)?;
        tests.extend(instructions.filter(|_| role == Role::Test));
        Ok(total)
    })?;
    // The first run also pays for what is set up only once.
    if let Some(least) = tests.into_iter().reduce(f64::min) {
        counted.record(metric, Metric::explaining(least, INSTRUCTIONS.unit(), Better::Lower));
        if stage.counting == Counting::Profiles && profiler.begin(least as u64, STACKS).is_ok() {
            run(Role::Test, Some(profiler))?;
            profiler.end(metric, least, |_| true);
        }
    }
    Ok(outcome)
}
