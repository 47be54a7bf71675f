//! Counts transfers in batches. Finding a file misses the CPU's caches, and within a batch those
//! misses overlap, which between two lines they cannot.

use std::num::NonZeroU64;

use super::Visit;
use super::naming::Transfer;
use super::tally::Tally;
use super::viewers::Viewers;

const BATCH: usize = 128;

#[derive(Default)]
pub(super) struct Intake {
    pub(super) tally: Tally,
    pub(super) visits: Vec<Visit>,
    viewers: Viewers,
    waiting: Vec<(Transfer, Option<Option<i64>>)>,
}

impl Intake {
    /// `millisecond` is given if visits are kept, and is then `None` for a line without a time.
    pub(super) fn add(&mut self, transfer: Transfer, millisecond: Option<Option<i64>>) {
        self.waiting.push((transfer, millisecond));
        if self.waiting.len() == BATCH {
            self.settle();
        }
    }

    /// Counts those that wait.
    pub(super) fn settle(&mut self) -> &Tally {
        self.tally.fetch(self.waiting.iter().map(|(transfer, _)| transfer));
        for (transfer, millisecond) in self.waiting.drain(..) {
            let (row, bytes) = (self.tally.add(&transfer), transfer.sent_bytes);
            let Some(millisecond) = millisecond else { continue };
            let start = transfer.range.map(|range| self.viewers.start_of(range, row, bytes));
            let range = start.zip(NonZeroU64::new(bytes));
            self.visits.extend(millisecond.map(|millisecond| Visit { millisecond, row, range }));
        }
        &self.tally
    }

    pub(super) fn finish(mut self) -> (Tally, Vec<Visit>) {
        self.settle();
        (self.tally, self.visits)
    }
}
