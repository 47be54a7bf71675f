//! Unrolls a pattern into single calls, for the interpreter to make or the cache model to weigh.
//! `c/steps.rs` prints the same calls, and a property test holds the two together.

use std::ops::Range;

use parking_lot::Mutex;
use trial::Result;

use super::order::Dice;
use super::pattern::{Action, Advice, Call, Operation, Part, Pattern, Role, Selection, Step};

/// A file, by its group and its place in that.
#[derive(Clone, Copy)]
pub(super) struct FileId {
    pub(super) group: usize,
    pub(super) index: usize,
}

pub(super) enum Event<'a> {
    /// A counted step begins, or ends.
    Count,
    OnFile(FileId, FileEvent),
    Enter(usize),
    Reclaim(u64),
    Allocate(u64),
    Release,
    /// The visitor walks these itself, and the run goes on when all have ended.
    Parallel(Vec<Thread<'a>>),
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

type Visit<'v> = dyn FnMut(Event) -> Result<()> + 'v;

/// One step of a `parallel`.
pub(super) struct Thread<'a> {
    walk: &'a Walk<'a>,
    step: &'a Step,
    round: u64,
}

impl Thread<'_> {
    pub(super) fn walk(&self, visit: &mut Visit) -> Result<()> {
        self.walk.take(std::slice::from_ref(self.step), self.round, visit)
    }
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

struct Walk<'a> {
    pattern: &'a Pattern,
    role: Role,
    cache: u64,
    /// No two threads use one group, so none waits for a lock.
    progress: Vec<Mutex<Progress>>,
}

impl Pattern {
    /// Hands `visit` each event of one run, in that role.
    pub(super) fn walk(&self, role: Role, cache: u64, visit: &mut Visit) -> Result<()> {
        let progress = |place| {
            let dice = Dice(u64::from(self.seed) << 8 | place as u64);
            Mutex::new(Progress { turn: 0, current: 0, keeps_descriptors: false, dice })
        };
        let progress = (0..self.groups.len()).map(progress).collect();
        Walk { pattern: self, role, cache, progress }.take(&self.steps, 0, visit)
    }

    /// The same for the test, with the threads of each `parallel` one after another.
    pub(super) fn walk_in_turn(&self, cache: u64, visit: &mut Visit) -> Result<()> {
        self.walk(Role::Test, cache, &mut |event| match event {
            Event::Parallel(threads) => threads.iter().try_for_each(|thread| thread.walk(visit)),
            event => visit(event),
        })
    }
}

impl Walk<'_> {
    /// `round` is that of the nearest `repeat`.
    fn take(&self, steps: &[Step], round: u64, visit: &mut Visit) -> Result<()> {
        for step in steps.iter().filter(|step| step.is_for(self.role)) {
            if step.is_counted {
                visit(Event::Count)?;
            }
            self.act(&step.action, round, visit)?;
            if step.is_counted {
                visit(Event::Count)?;
            }
        }
        Ok(())
    }

    fn act(&self, action: &Action, round: u64, visit: &mut Visit) -> Result<()> {
        match *action {
            Action::Repeat(rounds, ref body) => {
                (0..rounds).try_for_each(|round| self.take(body, round, visit))
            }
            Action::Each(selection, ref body) => self.each(selection, body, round, visit),
            Action::Parallel(ref steps) => {
                let thread = |step| Thread { walk: self, step, round };
                visit(Event::Parallel(steps.iter().map(thread).collect()))
            }
            Action::OnFile(group, operation) => self.operate(group, operation, round, visit),
            Action::Keep(group) => {
                self.progress[group].lock().keeps_descriptors = true;
                Ok(())
            }
            Action::Reopen(group) => {
                self.progress[group].lock().keeps_descriptors = false;
                let count = self.pattern.groups[group].shape(self.cache).0 as usize;
                let close = |index| Event::OnFile(FileId { group, index }, FileEvent::Close);
                (0..count).map(close).try_for_each(visit)
            }
            Action::Enter(cgroup) => visit(Event::Enter(cgroup)),
            Action::Reclaim(amount) => visit(Event::Reclaim(amount.bytes(self.cache))),
            Action::Allocate(amount) => visit(Event::Allocate(amount.bytes(self.cache))),
            Action::Release => visit(Event::Release),
        }
    }

    fn each(
        &self,
        Selection { group, take, pick }: Selection,
        body: &[Step],
        round: u64,
        visit: &mut Visit,
    ) -> Result<()> {
        let (count, size) = self.pattern.groups[group].shape(self.cache);
        for _ in 0..take.map_or(count, |take| take.files(size, self.cache)) {
            let index = {
                let progress = &mut *self.progress[group].lock();
                progress.current = pick.pick(progress.turn, count, &mut progress.dice) as usize;
                progress.turn += 1;
                progress.current
            };
            self.take(body, round, visit)?;
            if !self.progress[group].lock().keeps_descriptors {
                visit(Event::OnFile(FileId { group, index }, FileEvent::Close))?;
            }
        }
        Ok(())
    }

    fn operate(
        &self,
        group: usize,
        operation: Operation,
        round: u64,
        visit: &mut Visit,
    ) -> Result<()> {
        let Progress { current, dice, .. } = &mut *self.progress[group].lock();
        let (file, files) = (FileId { group, index: *current }, &self.pattern.groups[group]);
        let mut visit = |event| visit(Event::OnFile(file, event));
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
