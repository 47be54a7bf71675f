//! The most that a scenario may ask for. docs/scenarios.md lists these.

use trial::units::{figure, rounded_size};
use trial::{Error, Result};

use super::pattern::{Action, Operation, Pattern, Step};

pub(super) const MOST_TEXT_BYTES: u64 = 64 << 10;
pub(super) const MOST_CASES: usize = 8;
/// These hold for each case.
pub(super) const MOST_STEPS: usize = 100;
pub(super) const MOST_DEPTH: usize = 6;
pub(super) const MOST_GROUPS: usize = 16;
pub(super) const MOST_THREADS: usize = 8;
pub(super) const MOST_BLOCK_BYTES: u64 = 16 << 20;
pub(super) const MOST_HOLE_BYTES: u64 = 64 << 30;
pub(super) const MOST_ROUNDS: u64 = 1_000_000;
pub(super) const MOST_FILES: u64 = 100_000;
const MOST_FILE_BYTES: u64 = 4 << 30;
/// These hold for each run of a pattern.
const MOST_CALLS: f64 = 20e6;
const MOST_ALLOCATED_BYTES: f64 = (4_u64 << 30) as f64;
const MOST_MOVED_BYTES: f64 = (64_u64 << 30) as f64;
/// A larger cache would take minutes to turn over.
pub(super) const MOST_CACHE_BYTES: u64 = 1536 << 20;
/// A scenario must keep within its limits up to this. With more, it is only left unassessed.
pub(super) const CHECKED_CACHE_BYTES: u64 = 512 << 20;
/// In a smaller one, what the kernel and the agent take and give back swamps the counts.
pub(super) const LEAST_CACHE_BYTES: u64 = 8 << 20;

/// Floats hold any product of nested loops.
#[derive(Clone, Copy, Default)]
struct Work {
    calls: f64,
    bytes: f64,
    /// The most anonymous memory that is held at once.
    allocated: f64,
}

impl Pattern {
    fn disk_bytes(&self, cache: u64) -> u64 {
        let originals = self.groups.iter().filter(|group| group.twin_of.is_none());
        let shapes = originals.map(|group| group.shape(cache));
        shapes.fold(0, |sum, (files, bytes)| {
            sum.saturating_add(files.saturating_mul(bytes.next_multiple_of(4096)))
        })
    }

    pub(super) fn check_limits(&self, cache: u64) -> Result<()> {
        let files: u64 = self.groups.iter().map(|group| group.shape(cache).0).sum();
        let work = self.work(&self.steps, cache);
        let count: fn(f64) -> String = figure;
        let size: fn(f64) -> String = |bytes| rounded_size(bytes as u64);
        for (what, asked, most, shown) in [
            ("the files number", files as f64, MOST_FILES as f64, count),
            ("the files take", self.disk_bytes(cache) as f64, MOST_FILE_BYTES as f64, size),
            ("the calls number", work.calls, MOST_CALLS, count),
            ("the calls move", work.bytes, MOST_MOVED_BYTES, size),
            ("it allocates", work.allocated, MOST_ALLOCATED_BYTES, size),
        ] {
            if asked > most {
                let given = format!("with a cache of {}, ", rounded_size(cache));
                return Err(Error::input(format!(
                    "{}{what} {}, and the limit is {}; make the scenario smaller",
                    if self.needs_cache { &given } else { "" },
                    shown(asked),
                    shown(most)
                )));
            }
        }
        Ok(())
    }

    /// The work of all roles together, which no one run exceeds.
    fn work(&self, steps: &[Step], cache: u64) -> Work {
        let times = |rounds: u64, body: &[Step]| {
            let Work { calls, bytes, allocated } = self.work(body, cache);
            let releases =
                |step: &Step| matches!(step.action, Action::Release) && step.roles.is_empty();
            let held = if body.iter().any(releases) { 1 } else { rounds };
            Work {
                calls: rounds as f64 * calls.max(1.0),
                bytes: rounds as f64 * bytes,
                allocated: held as f64 * allocated,
            }
        };
        let of_step = |step: &Step| match &step.action {
            Action::Repeat(rounds, body) => times(*rounds, body),
            Action::Parallel(threads) => self.work(threads, cache),
            Action::Allocate(amount) => {
                let bytes = amount.bytes(cache) as f64;
                Work { calls: 1.0, bytes, allocated: bytes }
            }
            Action::Each(selection, body) => {
                let (files, bytes) = self.groups[selection.group].shape(cache);
                let taken = selection.take.map_or(files, |take| take.files(bytes, cache));
                times(taken, body)
            }
            Action::OnFile(group, Operation::Sweep(_, sweep)) => {
                let group = &self.groups[*group];
                let calls = sweep.places(group, 0, cache).calls as f64;
                let bytes = calls * sweep.block.min(group.size.bytes(cache)) as f64;
                Work { calls, bytes, allocated: 0.0 }
            }
            _ => Work { calls: 1.0, ..Work::default() },
        };
        steps.iter().map(of_step).fold(Work::default(), |sum, part| Work {
            calls: sum.calls + part.calls,
            bytes: sum.bytes + part.bytes,
            allocated: sum.allocated + part.allocated,
        })
    }
}
