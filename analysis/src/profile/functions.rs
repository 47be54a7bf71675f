//! Each function's own instructions on two sides.
//!
//! Between two kernels, most of the largest differences by name are functions that were renamed or
//! inlined. Such a function is called from a place that only one side calls it from, and something
//! else under the same caller makes up for it. Its instructions then go to that caller.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use trial::Profile;

use super::subsystem::{Subsystem, routine_of};

/// Every stack of both sides, with its side and its instructions.
pub(super) fn stacks(profiles: &[Profile; 2]) -> impl Iterator<Item = (usize, Vec<&str>, f64)> {
    profiles.iter().enumerate().flat_map(|(side, profile)| {
        let weight = profile.sample_weight();
        profile.stacks.iter().map(move |(stack, &samples)| {
            let mut stack = Vec::from_iter(stack.split(';'));
            // A sample that falls due while interrupts are off is taken where a lock turns them on.
            if stack.len() > 1 {
                stack.pop_if(|leaf| leaf.starts_with("_raw_") && leaf.contains("unlock_irq"));
            }
            (side, stack, weight * samples as f64)
        })
    })
}

/// The instructions of one stack's innermost function.
struct Leaf<'a> {
    function: &'a str,
    /// If the other side never makes this call, the nearest caller that both sides have.
    shared_caller: Option<&'a str>,
    subsystem: Subsystem,
    side: usize,
    instructions: f64,
}

impl Leaf<'_> {
    fn growth(&self) -> f64 {
        if self.side == 0 { -self.instructions } else { self.instructions }
    }
}

fn leaves(profiles: &[Profile; 2]) -> Vec<Leaf<'_>> {
    let (mut functions, mut calls): ([HashSet<_>; 2], [HashSet<_>; 2]) = Default::default();
    for (side, stack, _) in stacks(profiles) {
        calls[side].extend(stack.windows(2).map(|pair| (pair[0], pair[1])));
        functions[side].extend(stack);
    }
    let leaf = |(side, stack, instructions): (usize, Vec<_>, f64)| {
        let (&function, callers) = stack.split_last()?;
        let is_own_call =
            callers.last().is_some_and(|&caller| !calls[1 - side].contains(&(caller, function)));
        let shared = callers.iter().rfind(|&caller| functions[1 - side].contains(caller));
        let routine = routine_of(function).map(|(_, name)| name);
        let shared_caller = shared.copied().filter(|_| is_own_call && routine.is_none());
        Some(Leaf {
            function: routine.unwrap_or(function),
            shared_caller,
            subsystem: Subsystem::of(&stack),
            side,
            instructions,
        })
    };
    stacks(profiles).filter_map(leaf).collect()
}

/// The functions whose difference is mostly made up for under their callers.
fn moved<'a>(leaves: &[Leaf<'a>]) -> HashSet<&'a str> {
    let mut under_caller = HashMap::<&str, f64>::new();
    let mut suspects = HashMap::<&str, (f64, BTreeSet<&str>)>::new();
    for leaf in leaves {
        *under_caller.entry(leaf.shared_caller.unwrap_or(leaf.function)).or_default() +=
            leaf.growth();
        if let Some(caller) = leaf.shared_caller {
            let (growth, callers) = suspects.entry(leaf.function).or_default();
            *growth += leaf.growth();
            callers.insert(caller);
        }
    }
    suspects.retain(|_, (growth, callers)| {
        callers.iter().map(|caller| under_caller[caller]).sum::<f64>() / *growth < 0.5
    });
    suspects.into_keys().collect()
}

/// Each function's name, the subsystem of most of its samples, and its old and new instructions.
pub(super) fn costs(profiles: &[Profile; 2]) -> impl Iterator<Item = (&str, Subsystem, [f64; 2])> {
    let leaves = leaves(profiles);
    let moved = moved(&leaves);
    let mut all = BTreeMap::<&str, (BTreeMap<Subsystem, f64>, [f64; 2])>::new();
    for leaf in leaves {
        let caller = leaf.shared_caller.filter(|_| moved.contains(leaf.function));
        let (subsystems, both) = all.entry(caller.unwrap_or(leaf.function)).or_default();
        *subsystems.entry(leaf.subsystem).or_default() += leaf.instructions;
        both[leaf.side] += leaf.instructions;
    }
    all.into_iter().filter_map(|(name, (subsystems, both))| {
        Some((name, subsystems.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?.0, both))
    })
}
