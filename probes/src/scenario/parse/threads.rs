//! What the threads of a `parallel` may do. They share nothing, so each makes the same calls in every run.

use std::collections::BTreeMap;

use super::line::{Parsed, Word};
use crate::scenario::limits::MOST_THREADS;
use crate::scenario::pattern::{Action, Pattern, Step};

/// These act on the whole process, or on its count.
const NOT_FOR_THREADS: [&str; 4] = ["parallel", "enter", "release", "mincore"];

/// `around` has the verbs of the blocks that the step is in.
pub(super) fn check_step<'t>(
    verb: Word,
    is_counted: bool,
    around: impl Iterator<Item = Word<'t>> + Clone,
) -> Parsed<()> {
    let is_in = |block| around.clone().any(|word| word.text == block);
    if is_in("parallel") && is_counted {
        verb.refuse("threads are counted together; move `count` to the `parallel`")
    } else if is_in("parallel") && NOT_FOR_THREADS.contains(&verb.text) {
        verb.refuse("a thread cannot take this step; move it out of the `parallel`")
    } else if is_in("each") && verb.text == "parallel" {
        verb.refuse("threads cannot share the file of an `each`; put an `each` in a thread")
    } else {
        Ok(())
    }
}

pub(super) fn check_block(verb: Word, threads: &[Step], pattern: &Pattern) -> Parsed<()> {
    if !(2..=MOST_THREADS).contains(&threads.len()) {
        return verb.refuse(format!(
            "each step in here is a thread; give 2 to {MOST_THREADS}, and join steps with `repeat 1`"
        ));
    }
    let mut users = BTreeMap::new();
    for (number, thread) in threads.iter().enumerate() {
        for step in thread.with_inner_steps() {
            let group = match step.action {
                Action::Each(selection, _) => selection.group,
                Action::Keep(group) | Action::Reopen(group) => group,
                _ => continue,
            };
            if *users.entry(group).or_insert(number) != number {
                let name = &pattern.groups[group].name;
                return verb.refuse(format!(
                    "two threads use `{name}`; give one its own descriptors, with `files NAME same-as {name}`"
                ));
            }
        }
    }
    Ok(())
}
