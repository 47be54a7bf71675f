//! Steps that can have no effect, and so would make a scenario clear of what it never tried.

use std::collections::BTreeSet;

use super::line::{Parsed, Word};
use crate::scenario::limits::{LEAST_CACHE_BYTES, MOST_CACHE_BYTES};
use crate::scenario::pattern::{Advice, Group, Operation, Part};

#[derive(Clone, Default)]
pub(super) struct Effects<'t> {
    /// The groups whose files stay open.
    pub(super) kept: BTreeSet<usize>,
    /// Advice about how a file will be used, which no step has used yet, with its group.
    waiting: Vec<(usize, Word<'t>)>,
    first_idle: Option<(Word<'t>, &'static str)>,
}

impl<'t> Effects<'t> {
    /// `is_in_loop` tells whether earlier steps on the open file come round again.
    pub(super) fn see(
        &mut self,
        verb: Word<'t>,
        place: usize,
        operation: Operation,
        is_in_loop: bool,
    ) {
        match operation {
            Operation::Sweep(..) => self.waiting.retain(|&(group, _)| group != place),
            Operation::Fadvise(advice, _) | Operation::Madvise(advice, _)
                if !matches!(advice, Advice::WillNeed | Advice::DontNeed) && !is_in_loop =>
            {
                self.waiting.push((place, verb));
            }
            _ => {}
        }
    }

    pub(super) fn see_part(&mut self, verb: Word<'t>, group: &Group, part: Part) {
        let is_empty = |cache| part.range(group, 0, cache).is_empty();
        if part.from.is_some() && is_empty(LEAST_CACHE_BYTES) && is_empty(MOST_CACHE_BYTES) {
            self.first_idle.get_or_insert((
                verb,
                "this step begins at or past the end of its files; lower `from`",
            ));
        }
    }

    /// A step or an `each` has done with the group's files.
    pub(super) fn leave(&mut self, place: usize) {
        let lost =
            self.waiting.iter().find(|&&(group, _)| group == place && !self.kept.contains(&place));
        let why = "this advice ends when the file is closed, before any step uses it; put `keep GROUP` above it, or both in an `each`";
        self.first_idle = self.first_idle.or(lost.map(|&(_, verb)| (verb, why)));
    }

    pub(super) fn check(&self) -> Parsed<()> {
        let unused = self
            .waiting
            .first()
            .map(|&(_, verb)| (verb, "no later step uses what this advises on; move it up"));
        self.first_idle.or(unused).map_or(Ok(()), |(verb, why)| verb.refuse(why))
    }
}
