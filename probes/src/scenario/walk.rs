//! Unrolls a pattern into single calls, for the interpreter to make or the cache model to weigh.
//! `c/steps.rs` prints the same calls, and a property test holds the two together.

use std::ops::Range;

use trial::Result;

use super::order::Dice;
use super::pattern::{Action, Advice, Call, Operation, Part, Pattern, Role, Selection, Step};

/// A file, by its group and its place in that.
#[derive(Clone, Copy)]
pub(super) struct FileId {
    pub(super) group: usize,
    pub(super) index: usize,
}

pub(super) enum Event {
    /// A counted step begins, or ends.
    Count,
    OnFile(FileId, FileEvent),
    Enter(usize),
    Reclaim(u64),
}

/// Advice without a range is on the whole file.
pub(super) enum FileEvent {
    Call(Call, Range<u64>),
    Fadvise(Advice, Option<Range<u64>>),
    Madvise(Advice, Option<Range<u64>>),
    Evict,
    Fsync,
    Stat,
    Mincore,
    Close,
}

/// How far a walk has got with one group.
struct Progress {
    /// How many of its files have been picked.
    turn: u64,
    /// The file that the enclosing `each` is at.
    current: usize,
    keeps_descriptors: bool,
    dice: Dice,
}

struct Walk<'a, V> {
    pattern: &'a Pattern,
    role: Role,
    cache: u64,
    progress: Vec<Progress>,
    visit: V,
}

impl Pattern {
    /// Hands `visit` each event of one run, in that role.
    pub(super) fn walk(
        &self,
        role: Role,
        cache: u64,
        visit: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let progress = |place| {
            let dice = Dice(u64::from(self.seed) << 8 | place as u64);
            Progress { turn: 0, current: 0, keeps_descriptors: false, dice }
        };
        let progress = (0..self.groups.len()).map(progress).collect();
        Walk { pattern: self, role, cache, progress, visit }.take(&self.steps, 0)
    }
}

impl<V: FnMut(Event) -> Result<()>> Walk<'_, V> {
    /// `round` is that of the nearest `repeat`.
    fn take(&mut self, steps: &[Step], round: u64) -> Result<()> {
        let role = self.role;
        for step in steps.iter().filter(|step| step.is_for(role)) {
            if step.is_counted {
                (self.visit)(Event::Count)?;
            }
            self.act(&step.action, round)?;
            if step.is_counted {
                (self.visit)(Event::Count)?;
            }
        }
        Ok(())
    }

    fn act(&mut self, action: &Action, round: u64) -> Result<()> {
        match *action {
            Action::Repeat(rounds, ref body) => {
                (0..rounds).try_for_each(|round| self.take(body, round))
            }
            Action::Each(selection, ref body) => self.each(selection, body, round),
            Action::OnFile(group, operation) => self.operate(group, operation, round),
            Action::Keep(group) => {
                self.progress[group].keeps_descriptors = true;
                Ok(())
            }
            Action::Reopen(group) => {
                self.progress[group].keeps_descriptors = false;
                let count = self.pattern.groups[group].shape(self.cache).0 as usize;
                (0..count).try_for_each(|index| self.close(FileId { group, index }))
            }
            Action::Enter(cgroup) => (self.visit)(Event::Enter(cgroup)),
            Action::Reclaim(amount) => (self.visit)(Event::Reclaim(amount.bytes(self.cache))),
        }
    }

    fn close(&mut self, file: FileId) -> Result<()> {
        (self.visit)(Event::OnFile(file, FileEvent::Close))
    }

    fn each(&mut self, selection: Selection, body: &[Step], round: u64) -> Result<()> {
        let Selection { group, take, pick } = selection;
        let (count, size) = self.pattern.groups[group].shape(self.cache);
        for _ in 0..take.map_or(count, |take| take.files(size, self.cache)) {
            let progress = &mut self.progress[group];
            let index = pick.pick(progress.turn, count, &mut progress.dice) as usize;
            progress.current = index;
            progress.turn += 1;
            self.take(body, round)?;
            if !self.progress[group].keeps_descriptors {
                self.close(FileId { group, index })?;
            }
        }
        Ok(())
    }

    fn operate(&mut self, group: usize, operation: Operation, round: u64) -> Result<()> {
        let Progress { current, dice, .. } = &mut self.progress[group];
        let (file, files) = (FileId { group, index: *current }, &self.pattern.groups[group]);
        let mut visit = |event| (self.visit)(Event::OnFile(file, event));
        let range = |part: Option<Part>| part.map(|part| part.range(files, round, self.cache));
        match operation {
            Operation::Sweep(call, sweep) => {
                let places = sweep.places(files, round, self.cache);
                (0..places.calls).try_for_each(|turn| {
                    let place = sweep.order.pick(turn, places.count, dice);
                    let start = places.range.start + places.stride * place;
                    visit(FileEvent::Call(call, start..places.range.end.min(start + sweep.block)))
                })
            }
            Operation::Fadvise(advice, part) => visit(FileEvent::Fadvise(advice, range(part))),
            Operation::Madvise(advice, part) => visit(FileEvent::Madvise(advice, range(part))),
            Operation::Evict => visit(FileEvent::Evict),
            Operation::Fsync => visit(FileEvent::Fsync),
            Operation::Stat => visit(FileEvent::Stat),
            Operation::Mincore => visit(FileEvent::Mincore),
        }
    }
}
