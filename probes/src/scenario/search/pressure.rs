//! Makes patterns under eviction: a hot set, and a scan or another hot set that competes with it.
//!
//! Sizes are hundredths of the cache. What is read between two uses of a hot file either fits the
//! cache well or overflows it well, since on the edge a little more cache would make all the difference.

use super::draws::Draws;
use super::generate;
use super::sketch::*;
use crate::scenario::pattern::{Advice, Call, Order};

/// What a pattern may read in all, cached or not.
pub(super) const MOST_TRAFFIC: u64 = 1000;
const HOT: usize = 0;
const OTHER: usize = 1;
const COLD_FILES: Files = Files { count: 160, size: MIB, is_far: false, is_kept: false };

pub(super) fn traffic(sketch: &Sketch) -> u64 {
    let of_step = |step: &Step| {
        step.run().map_or(0, |_| step.take.unwrap_or(sketch.groups[step.group].count))
    };
    sketch
        .phases
        .iter()
        .map(|phase| phase.rounds * phase.steps.iter().map(of_step).sum::<u64>())
        .sum()
}

pub(super) fn generate(draws: &mut Draws) -> Sketch {
    let mut sketch = if draws.chance(80) { scan(draws) } else { shift(draws) };
    if draws.chance(25) {
        advise(draws, &mut sketch);
    }
    sketch
}

/// A step that reads each file from end to end.
fn pass(draws: &mut Draws, group: usize, files: Files, call: Call) -> Step {
    let block = files.size.min(draws.weighted(&[(60, MIB), (25, 64 * KIB), (15, 16 * KIB)]));
    let calls = files.size / block;
    let run = Run { call, from: 0, advance: 0, block, stride: block, calls, order: Order::Forward };
    Step::of(group, Deed::Calls(run))
}

pub(super) fn reading_call(draws: &mut Draws) -> Call {
    draws.weighted(&[
        (40, Call::Pread),
        (17, Call::Sendfile),
        (8, Call::SendfileNonblocking),
        (35, Call::Touch),
        (5, Call::UringRead),
    ])
}

/// A hot set has enough files that one more or less changes little.
fn scan(draws: &mut Draws) -> Sketch {
    let (size, count) = draws.weighted(&[
        (20, (PAGE, 1)),
        (15, (32 * KIB, 5)),
        (30, (256 * KIB, 10)),
        (20, (256 * KIB, 20)),
        (15, (MIB, 35)),
    ]);
    let hot = Files { count, size, is_far: false, is_kept: draws.chance(50) };
    let call = reading_call(draws);
    let pick = draws.weighted(&[(80, Order::Forward), (10, Order::Backward), (10, Order::Zipf)]);
    let use_hot = Step { pick, ..pass(draws, HOT, hot, call) };
    let call = draws.weighted(&[
        (55, Call::Pread),
        (10, Call::Sendfile),
        (10, Call::Touch),
        (17, Call::Write),
        (4, Call::PreadDontcache),
        (2, Call::WriteDontcache),
        (2, Call::PreadDirect),
    ]);
    let follow_up = draws.chance(35).then(|| generate::follow_up(draws, call));
    let read_cold = Step { is_counted: false, follow_up, ..pass(draws, OTHER, COLD_FILES, call) };

    // As on a server that has been up a while, the cold files may have been evicted before.
    let mut phases = Vec::from_iter(draws.chance(20).then(|| Phase::of(2, [read_cold])));
    phases.push(Phase::of(draws.one_of(&[1, 2, 3, 5]), [use_hot]));
    let allocate = Step { is_counted: false, ..Step::of(HOT, Deed::Allocate(15)) };
    phases.extend(draws.chance(12).then(|| Phase::once(allocate)));
    let take = draws.weighted(&[(20, 15), (20, 40), (20, 75 - count), (40, COLD_FILES.count)]);
    let rounds = (draws.one_of(&[160, 240, 320]) / take).max(1);
    phases.push(Phase::of(rounds, [Step { take: Some(take), ..read_cold }, use_hot]));
    Sketch { class: Class::Eviction, groups: vec![hot, COLD_FILES], phases, file_system: None }
}

/// Each set fits the cache, and both do not.
fn shift(draws: &mut Draws) -> Sketch {
    let files = Files { count: draws.one_of(&[62, 70]), is_kept: draws.chance(40), ..COLD_FILES };
    let [old, new] = [OTHER, HOT].map(|group| {
        let call = reading_call(draws);
        let step = Step { is_counted: group == HOT, ..pass(draws, group, files, call) };
        Phase::of(2 + draws.below(5), [step])
    });
    Sketch {
        class: Class::Eviction,
        groups: vec![files; 2],
        phases: vec![old, new],
        file_system: None,
    }
}

/// Begins the pattern with advice on one group, which lasts only while its files stay open.
pub(super) fn advise(draws: &mut Draws, sketch: &mut Sketch) {
    let group = draws.one_of(&[HOT, OTHER]);
    let touches =
        |step: &Step| step.group == group && step.run().is_some_and(|run| run.call == Call::Touch);
    let is_mapped = sketch.steps().any(touches);
    let choices = [Advice::Random, Advice::Sequential, Advice::NoReuse];
    let advice = draws.one_of(&choices[..choices.len() - usize::from(is_mapped)]);
    let step = Step::of(group, Deed::Advise(Hint { is_mapped, advice, part: None }));
    sketch.groups[group].is_kept = true;
    sketch.phases.insert(0, Phase::once(Step { is_counted: false, ..step }));
}
